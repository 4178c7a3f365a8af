package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
)

func TestServe(t *testing.T) {
	path, token := writeFile(t, "shop.model", readFile(t, shopModel)), writeFile(t, "token", "\ufeffsesame\r\n")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	notes, stderr := io.Pipe()
	status := make(chan int, 1)
	go func() {
		args := []string{"serve", "--device", "cpu", "--model", path, "--listen", "127.0.0.1:0", "--token-file", token, "--watch", "5ms", "--cache", "1MB"}
		status <- run(ctx, args, &console{out: io.Discard, err: stderr})
		_ = stderr.Close()
	}()
	lines := bufio.NewScanner(notes)
	await := func(prefix string) []string {
		t.Helper()
		if !lines.Scan() || !strings.HasPrefix(lines.Text(), prefix) {
			t.Fatalf("got the note %q, want %q", lines.Text(), prefix)
		}
		return strings.Fields(lines.Text())
	}
	url, client := await("serving model")[4], &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	line, _, _ := strings.Cut(readFile(t, shopRequests), "\n")
	ask := func(token string) string {
		request := testkit.Must(http.NewRequest(http.MethodPost, url+"/v1/recommend", strings.NewReader(line)))(t)
		request.Header.Set("Authorization", "Bearer "+token)
		response := testkit.Must(client.Do(request))(t)
		testkit.CloseLater(t, response.Body)
		return string(testkit.Must(io.ReadAll(response.Body))(t))
	}
	contains(t, ask("barley"), "unauthorized")
	sameAnswers(t, decodeLines[reply](t, ask("sesame")), recommend(t, shopModel, line))
	testkit.Check(t, os.Rename(writeFile(t, "new.model", readFile(t, shopModelFP8)), path))
	await("now serving")
	contains(t, ask("sesame"), recommend(t, shopModelFP8, line)[0].Model)
	testkit.Check(t, os.Rename(writeFile(t, "new-token", "barley"), token))
	await("requests now need the new token")
	contains(t, ask("sesame"), "unauthorized")
	contains(t, ask("barley"), "items")
	stop()
	if await("stopping"); <-status != exitSuccess {
		t.Error("stopping is a failure")
	}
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
	serve(exitWrongCall, "--token-file or --token, or --allow-anonymous", "--listen", ":8080")
	serve(exitFailure, "absent.model", "--listen", ":8080", "--allow-anonymous")
	serve(exitFailure, "absent.model", "--listen", ":8080", "--token", "sesame")
	serve(exitFailure, "absent.model")
	contains(t, call(t, exitWrongCall, "", "serve", "--model", "").err, "--model is empty")
	t.Setenv("INFER_TOKEN", "")
	serve(exitFailure, "INFER_TOKEN")
}
