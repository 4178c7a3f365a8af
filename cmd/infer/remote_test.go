package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/cmd/infer/internal/s3/s3test"
	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
)

func TestObjectStorage(t *testing.T) {
	server := s3test.Start(t)
	for name, test := range map[string]func(*testing.T, *s3test.Server){
		"the night's job": testNightInS3, "a log that changes": testChangingLog, "two runs": testTwoRuns, "a server": testWatchingS3,
	} {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

// inEmptyFolders gives the test a working folder and a temporary one, and returns what counts their files.
func inEmptyFolders(t *testing.T) (files func() int) {
	working, temporary := t.TempDir(), t.TempDir()
	t.Chdir(working)
	t.Setenv("TMPDIR", temporary)
	return func() int {
		return len(testkit.Must(os.ReadDir(working))(t)) + len(testkit.Must(os.ReadDir(temporary))(t))
	}
}

func dayOfOrders(t *testing.T, day, rows int) (csv, table string) {
	type order struct{ User, Item string }
	text, orders := []byte("user,item\n"), make([]order, rows)
	for i := range orders {
		orders[i] = order{fmt.Sprint("u", i*7919%(rows/4)), fmt.Sprint("i", (i*i+day)%23)}
		text = fmt.Appendf(text, "%s,%s\n", orders[i].User, orders[i].Item)
	}
	var file bytes.Buffer
	testkit.Check(t, parquet.Write(&file, orders))
	return string(text), file.String()
}

func testNightInS3(t *testing.T, server *s3test.Server) {
	local := t.TempDir()
	_, first := dayOfOrders(t, 1, 200)
	second, _ := dayOfOrders(t, 2, 200)
	for name, content := range map[string]string{
		"orders/date=2025-01-01/part-0.parquet": first, "orders/date=2025-01-02/part 0.csv": second, "orders/_SUCCESS": "",
		"items.csv": "item,name,price\ni1,Mug,5\ni2,Pan,30\ni3,Pot,7\n", "allow": "i1\ni2\n", "requests": `{"history":["i1"]}`,
	} {
		server.Put(name, content)
		testkit.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(local, name)), 0o700))
		testkit.Check(t, os.WriteFile(filepath.Join(local, name), []byte(content), 0o600))
	}
	files := inEmptyFolders(t)
	for _, command := range []string{
		"train --device cpu --dim 8 --blocks 1 --epochs 1 --max-len 8 --holdout none --catalogue @items.csv --labels @items.csv --out @m @orders/",
		"train --device cpu --from @m --out @m --epochs 0 --resume @orders",
		"catalogue --model @m --out @m @items.csv",
		"convert --model @m --out @m16 --dtype bf16 --json",
		"inspect --json @m16",
		"histories --model @m @orders",
		"recommend --device cpu --model @m --allow @allow @requests",
		"recommend --device cpu --model @m --where-item price<20 --logs @orders --out @tonight.parquet",
		"recommend --device cpu --model @m --logs @orders --out @tonight.parquet",
		"embed --items --model @m",
	} {
		in := func(place string) string {
			return call(t, exitSuccess, "", strings.Fields(strings.ReplaceAll(command, "@", place))...).out
		}
		if got, want := in("s3://shop/"), in(local+"/"); got != want {
			t.Errorf("%s:\n got %.600s\nwant %.600s", command, got, want)
		}
	}
	for _, name := range []string{"m", "m16", "tonight.parquet"} {
		if server.Get(name) != readFile(t, filepath.Join(local, name)) {
			t.Errorf("%s differs", name)
		}
	}
	contains(t, call(t, exitSuccess, "", "histories", "s3://shop/orders/*/*.csv").err, "200 events")
	for want, args := range map[string]string{
		"is not a model":                     "convert --model s3://shop/m --out s3://shop/items.csv",
		"is a folder":                        "convert --model s3://shop/m --out s3://shop/orders",
		"NoSuchBucket":                       "convert --model s3://shop/m --out s3://absent/m",
		"s3://shop/absent: file does not":    "histories s3://shop/orders s3://shop/absent",
		"s3://shop/items.csv: this is not a": "inspect s3://shop/items.csv",
	} {
		contains(t, call(t, exitFailure, "", strings.Fields(args)...).err, want)
	}
	contains(t, call(t, exitWrongCall, "", "train", "--out", "s3://shop/m", "--checkpoint", "s3://shop/c", "s3://shop/orders").err, "on this machine")
	if files() > 0 {
		t.Error("files were left on this machine")
	}
	t.Setenv("TMPDIR", filepath.Join(local, "absent"))
	contains(t, call(t, exitFailure, "", "convert", "--model", "s3://shop/m", "--out", "s3://shop/m").err, "the temporary folder")
}

func testChangingLog(t *testing.T, server *s3test.Server) {
	csv, table := dayOfOrders(t, 1, 60_000)
	for _, content := range []string{csv, table} {
		log := server.Put("changing", content)
		want := call(t, exitSuccess, "", "histories", writeFile(t, "log", content)).out
		var downloads atomic.Int32
		server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
			if s3test.IsDownload(r) {
				s3test.Cut(w, r, origin, 50_000, func() {})
			}
			origin.ServeHTTP(w, r)
		})
		if call(t, exitSuccess, "", "histories", log).out != want {
			t.Error("dropped connections changed the log")
		}
		server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
			if s3test.IsDownload(r) && downloads.Add(1) == 2 {
				server.Put("changing", content+"\n")
			}
			origin.ServeHTTP(w, r)
		})
		contains(t, call(t, exitFailure, "", "histories", log).err, "infer: s3://shop/changing: the object was replaced or deleted while it was being read")
	}
}

func testTwoRuns(t *testing.T, server *s3test.Server) {
	out, log, other := server.Put("live.model", readFile(t, shopModel)), server.Put("shop.csv", readFile(t, shopLog)), readFile(t, shopModelFP8)
	server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
		if strings.HasSuffix(r.URL.Path, "shop.csv") {
			server.Put("live.model", other)
		}
		origin.ServeHTTP(w, r)
	})
	inEmptyFolders(t)
	got := call(t, exitFailure, "", "train", "--device", "cpu", "--dim", "8", "--blocks", "1", "--epochs", "1", "--max-len", "4", "--holdout", "none", "--out", out, log)
	if contains(t, got.err, "another command has written", "the new model is kept in"); server.Get("live.model") != other {
		t.Error("the other run's model was replaced")
	}
	call(t, exitSuccess, "", "convert", "--model", testkit.Must(filepath.Glob("*-live.model"))(t)[0], "--out", out)
}

func testWatchingS3(t *testing.T, server *s3test.Server) {
	path := server.Put("day=1/served.model", readFile(t, shopModel))
	s := startServingPath(t, path)
	next := testkit.Must(model.Read(shopModelFP8))(t).Describe().ID
	refusing := func(refuses func(*http.Request) bool) {
		server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
			if refuses(r) {
				w.WriteHeader(http.StatusForbidden)
			} else {
				origin.ServeHTTP(w, r)
			}
		})
	}
	// Each failure is logged once, and a download that failed is tried again although the object is the same.
	refusing(func(*http.Request) bool { return true })
	contains(t, s.await("error: "), "a new one would not be seen", "AccessDenied")
	server.Put("day=1/served.model", readFile(t, shopModelFP8))
	time.Sleep(50 * time.Millisecond)
	refusing(s3test.IsDownload)
	contains(t, s.await("error: "), "the new file cannot be loaded")
	time.Sleep(50 * time.Millisecond)
	refusing(func(*http.Request) bool { return false })
	s.await("now serving model " + next)
}
