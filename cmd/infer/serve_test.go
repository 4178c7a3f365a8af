package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/serve"
)

// served is infer serve, running in this process on a copy of the shop's model.
type served struct {
	t         *testing.T
	path, url string
	before    string // the notes until it listened
	notes     chan string
}

func startServing(t *testing.T, flags ...string) *served {
	return startServingCopy(t, shopModel, flags...)
}

func startServingCopy(t *testing.T, original string, flags ...string) *served {
	return startServingPath(t, writeFile(t, "shop.model", readFile(t, original)), flags...)
}

func startServingPath(t *testing.T, path string, flags ...string) *served {
	notes, stderr := io.Pipe()
	s, status := &served{t: t, path: path, notes: make(chan string, 100)}, make(chan int, 1)
	go func() {
		args := append([]string{"serve", "--device", "cpu", "--model", s.path, "--listen", "127.0.0.1:0", "--watch", "5ms"}, flags...)
		status <- run(t.Context(), args, &console{out: io.Discard, err: stderr})
		_ = stderr.Close()
	}()
	go func() {
		defer close(s.notes)
		for lines := bufio.NewScanner(notes); lines.Scan(); {
			s.notes <- lines.Text()
		}
	}()
	for s.url == "" {
		if note := s.await(""); strings.HasPrefix(note, "serving model") {
			s.url = note[strings.LastIndex(note, " ")+1:]
		} else {
			s.before += note + "\n"
		}
	}
	t.Cleanup(func() {
		if exit, next := <-status, <-s.notes; exit != exitSuccess || !strings.HasPrefix(next, "stopping") {
			t.Errorf("stopping gives the status %d and the note %q", exit, next)
		}
	})
	return s
}

func (s *served) await(prefix string) string {
	s.t.Helper()
	var note string
	select {
	case note = <-s.notes:
	case <-time.After(time.Minute):
	}
	if note == "" || !strings.HasPrefix(note, prefix) {
		s.t.Fatalf("got the note %q, want %q", note, prefix)
	}
	return note
}

func (s *served) ask(method, path, token, body string) string {
	request := testkit.Must(http.NewRequest(method, s.url+path, strings.NewReader(body)))(s.t)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true
	response := testkit.Must(http.DefaultClient.Do(request))(s.t)
	testkit.CloseLater(s.t, response.Body)
	return string(testkit.Must(io.ReadAll(response.Body))(s.t))
}

func TestServe(t *testing.T) {
	token := writeFile(t, "token", "\ufeffsesame\r\n")
	s := startServing(t, "--token-file", token, "--cache", "1MB")
	line, _, _ := strings.Cut(readFile(t, shopRequests), "\n")
	ask := func(token string) string { return s.ask(http.MethodPost, "/v1/recommend", token, line) }
	contains(t, ask("barley"), "unauthorized")
	sameAnswers(t, decodeLines[reply](t, ask("sesame")), recommend(t, shopModel, line))
	testkit.Check(t, os.Rename(writeFile(t, "new.model", readFile(t, shopModelFP8)), s.path))
	s.await("now serving")
	contains(t, ask("sesame"), recommend(t, shopModelFP8, line)[0].Model)
	testkit.Check(t, os.Rename(writeFile(t, "new-token", "barley"), token))
	s.await("requests now need the new token")
	contains(t, ask("sesame"), "unauthorized")
	contains(t, ask("barley"), "items")
}

func TestAReloadKeepsEveryRoute(t *testing.T) {
	s := startServing(t)
	before := s.ask(http.MethodGet, "/v1/model", "", "")
	contains(t, before, `"calls":["recommend","score","embed","similar"]`)
	var rows strings.Builder
	for event := range 200 {
		fmt.Fprintf(&rows, "u%d,i%d,%d,%d\n", event%20, event*7%23, 1e9+60*int64(event), 1+event%3)
	}
	log := writeFile(t, "ratings.csv", "user,item,time,stars\n"+rows.String())
	call(t, exitSuccess, "", "train", "--preset", "ranker", "--dim", "16", "--epochs", "1", "--action", "stars", "--task", "liked=3", "--device", "cpu", "--out", s.path, log)
	contains(t, s.await("error: "), "goes on serving", "recommend")
	contains(t, s.ask(http.MethodGet, "/v1/model", "", ""), before)
	contains(t, s.ask(http.MethodPost, "/v1/recommend", "", `{"history":[{"item":"0101","time":1751360400}]}`), `"score"`)
}

// testServedChain is given the models of another test, since they take a while to train.
func testServedChain(t *testing.T, retriever, ranker, log, request string) {
	contains(t, call(t, exitFailure, "", "serve", "--device", "cpu", "--model", retriever, "--ranker", retriever).err, "is no ranker")
	alone := startServingCopy(t, ranker, "--store", t.TempDir())
	alone.ask(http.MethodPost, "/v1/events", "", `{"events":[{"user":"u","item":"i1","time":1e9,"action":"shrug"}]}`)
	score := func(history string) string {
		return alone.ask(http.MethodPost, "/v1/score", "", `{"user":"u","candidates":["i2"]`+history+"}")
	}
	contains(t, score(""), `"tasks"`, score(`,"history":[{"item":"i1","time":1e9}]`))

	served := writeFile(t, "ranker.model", readFile(t, ranker))
	s := startServingCopy(t, retriever, "--ranker", served, "--cache", "1MB", "--store", t.TempDir(), "--load", log, "--action", "stars", "--refresh", "0")
	ask := func(body string) string { return s.ask(http.MethodPost, "/v1/recommend", "", body) }
	contains(t, ask(request), call(t, exitSuccess, request, "recommend", "--device", "cpu", "--model", retriever, "--ranker", ranker).out)
	s.await("warning: the model was trained with times")
	var whole historyRequest
	first, _, _ := strings.Cut(call(t, exitSuccess, "", "histories", "--action", "stars", log).out, "\n")
	testkit.Check(t, json.Unmarshal([]byte(first), &whole))
	byUser := fmt.Sprintf(`{"user":%q,"now":%d}`, whole.User, *whole.Now)
	sameAnswers(t, decodeLines[reply](t, ask(byUser)), decodeLines[reply](t, ask(first)))
	contains(t, s.ask(http.MethodPost, "/v1/recommend/batch", "", `{"requests":[`+byUser+"]}"), `"ranker":"`)

	testkit.Check(t, os.Rename(writeFile(t, "wrong.model", readFile(t, retriever)), served))
	contains(t, s.await("error: "), "goes on serving", "holds no ranker")
	call(t, exitSuccess, "", "convert", "--model", ranker, "--dtype", "bf16", "--out", served)
	version := strings.TrimSuffix(strings.Fields(s.await("now serving"))[3], ",")
	contains(t, ask(byUser), `"ranker":"`+version)
	contains(t, s.ask(http.MethodGet, "/metrics", "", ""), `ranker_suits{ranker="`+version+`"} 1`)

	testkit.Check(t, os.Rename(writeFile(t, "other.model", readFile(t, shopModel)), s.path))
	s.await("now serving")
	s.await("error: replace the ranker")
	contains(t, s.ask(http.MethodGet, "/metrics", "", ""), `ranker_suits{ranker="`+version+`"} 0`)
}

func TestServeNamedModels(t *testing.T) {
	partitioned := filepath.Join(t.TempDir(), "day=1")
	testkit.Check(t, os.WriteFile(partitioned, nil, 0o600))
	t.Chdir(filepath.Dir(partitioned))
	for flags, want := range map[string][]serve.ModelFile{
		"day=1|":                           {{Path: "day=1"}},
		"a=day=1 b-2=x.model|a=90% b-2=10": {{Name: "a", Path: "day=1", Share: 90}, {Name: "b-2", Path: "x.model", Share: 10}},
	} {
		models, split, _ := strings.Cut(flags, "|")
		command := serveCommand{Model: strings.Fields(models), Split: strings.Fields(split)}
		if got := testkit.Must(command.modelFiles())(t); !slices.Equal(got, want) {
			t.Errorf("%s gives %v", flags, got)
		}
	}
}

func TestServeLoadsLogsOnce(t *testing.T) {
	folder := t.TempDir()
	second := writeFile(t, "more.csv", "customer;product;time\nnew one;0101;2025-07-01 10:00\nnew one;0102;2025-07-01 09:00\n")
	for _, says := range []string{"stored 6230 events", "stored 0 events, and left out 6230"} {
		t.Run(says, func(t *testing.T) {
			s := startServing(t, "--store", folder, "--load", shopLog, second)
			contains(t, s.before, says)
			asked := `{"user":"new one","history":[{"item":"0102","time":"2025-07-01T09:00:00Z"},{"item":"0101","time":"2025-07-01T10:00:00Z"}]}`
			contains(t, s.ask(http.MethodPost, "/v1/recommend", "", `{"user":"new one"}`), s.ask(http.MethodPost, "/v1/recommend", "", asked), `"score"`)
		})
	}
	t.Run("with an expiry", func(t *testing.T) {
		recent := writeFile(t, "recent.csv", "customer,product,time\nc1,0101,"+time.Now().AddDate(0, 0, -2).Format(time.RFC3339)+"\nc1,0102,"+time.Now().AddDate(0, 0, -4).Format(time.RFC3339))
		contains(t, startServing(t, "--store", t.TempDir(), "--keep-days", "3", "--load", recent).before, "stored 1 events", "older than --keep-days")
	})
	untimed := writeFile(t, "untimed.csv", "customer,product\nc1,0101\n")
	contains(t, call(t, exitFailure, "", "serve", "--model", shopModel, "--store", folder, "--load", untimed, "--time", "none").err, "trained with times")
}

func TestServeRefusesBadSettings(t *testing.T) {
	serve := func(status int, says string, flags ...string) {
		t.Helper()
		contains(t, call(t, status, "", append([]string{"serve", "--model", "absent.model"}, flags...)...).err, says)
	}
	serve(exitWrongCall, "--listen", "--listen", "8080")
	serve(exitWrongCall, "512MiB", "--max-body", "lots")
	serve(exitWrongCall, "above 0", "--max-queue", "0")
	serve(exitFailure, "one token", "--token-file", writeFile(t, "token", "\n"))
	serve(exitWrongCall, "--model is given 2 times", "--model", shopModel)
	serve(exitWrongCall, "--load needs --store", "--load", shopLog)
	serve(exitWrongCall, "--keep-days needs --store", "--keep-days", "30")
	serve(exitWrongCall, "from 0 to", "--journal-days=-1")
	serve(exitWrongCall, "need --load", "--where", "price>0")
	serve(exitWrongCall, "unexpected argument", shopLog)
	serve(exitWrongCall, "is empty", "--store", "")
	serve(exitWrongCall, "--tls-key", "--tls-cert", "cert.pem")
	serve(exitWrongCall, `no --model is called "next"`, "--split", "next=10")
	serve(exitWrongCall, "--ranker NAME=r.model", "--ranker", "next=r.model")
	serve(exitWrongCall, "given twice", "--ranker", "a", "--ranker", "b")
	serve(exitWrongCall, "such as live=90", "--split", "90")
	serve(exitFailure, "INFER_ADMIN_TOKEN", "--admin-token", "")
	serve(exitFailure, `"level":"ERROR","msg":"infer: `, "--log-format", "json")
	serve(exitWrongCall, "--token-file or --token, or --allow-anonymous", "--listen", ":8080")
	serve(exitFailure, "absent.model", "--listen", ":8080", "--allow-anonymous")
	serve(exitFailure, "absent.model", "--listen", ":8080", "--token", "sesame")
	serve(exitFailure, "absent.model")
	contains(t, call(t, exitFailure, "", "serve", "--model", shopModel, "--where-item", "price < 5").err, "--where-item", "catalogue")
	contains(t, call(t, exitWrongCall, "", "serve", "--model", "").err, "--model is empty")
	t.Setenv("INFER_TOKEN", "")
	serve(exitFailure, "INFER_TOKEN")
}
