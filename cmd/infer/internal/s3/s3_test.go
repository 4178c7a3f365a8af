package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/transducer/transducer/cmd/infer/internal/s3/s3test"
	"github.com/transducer/transducer/internal/testkit"
)

func noise(seed byte, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return string(content)
}

func set[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

func TestAgainstAServer(t *testing.T) {
	server := s3test.Start(t)
	set(t, &attempts, 3)
	for name, test := range map[string]func(*testing.T, *s3test.Server){
		"folders": testFolders, "a long listing": testLongListing, "reads at any offset": testReadAt, "broken downloads": testBrokenDownloads,
		"reading ahead": testReadingAhead, "a changing object": testChangingObject, "refusals": testRefusals, "two writers": testTwoWriters, "a lost answer": testLostAnswer,
	} {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

// walk gives the objects below a folder.
func walk(f *FS, folder string) (names []string, err error) {
	entries, err := f.ReadDir(folder)
	for _, entry := range entries {
		below := []string{folder + "/" + entry.Name()}
		if entry.IsDir() && err == nil {
			below, err = walk(f, below[0])
		}
		names = append(names, below...)
	}
	return names, err
}

func testFolders(t *testing.T, server *s3test.Server) {
	want := []string{"shop/f/.hidden", "shop/f/a [1]+é%20?.csv", "shop/f/day=1/x", "shop/f/day=2/y/z"}
	for _, name := range want {
		server.Put(strings.TrimPrefix(name, "shop/"), name)
	}
	for _, other := range []string{"f/empty/", "f/day=1_$folder$", "f-backup/x"} {
		server.Put(other, "")
	}
	f := Pinned(t.Context())
	if got := testkit.Must(walk(f, "shop/f"))(t); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for _, name := range want {
		if got := testkit.Must(fs.ReadFile(f, name))(t); string(got) != name {
			t.Errorf("%s holds %q", name, got)
		}
	}
	for name, folder := range map[string]bool{"shop": true, "shop/f": true, "shop/f/empty": true, "shop/f-backup/x": false} {
		if testkit.Must(Live(t.Context()).Stat(name))(t).IsDir() != folder {
			t.Errorf("%s is of the wrong kind", name)
		}
	}
	if _, err := f.Stat("shop/f/day="); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("half a name gives %v", err)
	}
	for pattern, want := range map[string]string{
		"shop/f/*": want[1] + " shop/f/day=1 shop/f/day=2", "shop/f/*/": "shop/f/day=1 shop/f/day=2", "shop/f/day=?/x": want[2], "shop/f/a [1]*": want[1],
	} {
		if got := strings.Join(testkit.Must(f.Expand(pattern))(t), " "); got != want {
			t.Errorf("%s gives %s", pattern, got)
		}
	}
	_, err := f.Expand("shop/f/*.parquet")
	fails(t, err, "no object matches")

	// S3 has such keys, and MinIO has not.
	listing := func(keys ...string) {
		server.Inject(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, _ = fmt.Fprintf(w, "<ListBucketResult><Contents><Size>1</Size><Key>%s</Key></Contents></ListBucketResult>",
				strings.Join(keys, "</Key></Contents><Contents><Size>1</Size><Key>"))
		})
	}
	listing("g//a", "g/b//c")
	if got := testkit.Must(walk(f, "shop/g"))(t); !slices.Equal(got, []string{"shop/g//a", "shop/g/b//c"}) {
		t.Errorf("got %q", got)
	}
	listing("h/a", "h/a/b")
	_, err = f.ReadDir("shop/h")
	fails(t, err, "both an object and a folder")
}

func testLongListing(t *testing.T, server *s3test.Server) {
	const objects = 1004
	var writers sync.WaitGroup
	for first := range 4 {
		writers.Go(func() {
			for i := first; i < objects; i += 4 {
				server.Put(fmt.Sprintf("many/%d/%d", i%3, i), "x")
			}
		})
	}
	writers.Wait()
	if got := testkit.Must(walk(Pinned(t.Context()), "shop/many"))(t); len(got) != objects {
		t.Errorf("%d objects", len(got))
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := Live(ctx).list("shop/many/", 0, func(string, minio.ObjectInfo) bool { cancel(); return true }); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted listing gives %v", err)
	}
	server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
		if r.URL.Query().Has("continuation-token") {
			s3test.Cut(w, r, origin, 400, func() {})
		}
		origin.ServeHTTP(w, r)
	})
	_, err := Pinned(t.Context()).ReadDir("shop/many")
	fails(t, err, "listing it failed")
}

func testReadAt(t *testing.T, server *s3test.Server) {
	want := noise(1, 4<<20+17)
	server.Put("at", want)
	var requests atomic.Int32
	server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
		requests.Add(1)
		origin.ServeHTTP(w, r)
	})
	file := testkit.Must(Live(t.Context()).Open("shop/at"))(t)
	var readers sync.WaitGroup
	for part := range int64(4) {
		readers.Go(func() {
			if got, err := io.ReadAll(io.NewSectionReader(file.(io.ReaderAt), part<<20, 1<<20)); err != nil || string(got) != want[part<<20:][:1<<20] {
				t.Errorf("part %d differs: %v", part, err)
			}
		})
	}
	if readers.Wait(); requests.Load() > 16 {
		t.Errorf("four readers that go forward made %d requests", requests.Load())
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		offset, size := int64(len(want)+3-random.IntN(1<<random.IntN(23))), random.IntN(1<<random.IntN(20))+1
		got, expected := make([]byte, size), make([]byte, size)
		n, err := file.(io.ReaderAt).ReadAt(got, offset)
		if m, end := strings.NewReader(want).ReadAt(expected, offset); n != m || !errors.Is(err, end) || !bytes.Equal(got, expected) {
			t.Fatalf("%d bytes at %d: got %d, %v", size, offset, n, err)
		}
	}
	testkit.Check(t, file.Close())
}

func testReadingAhead(t *testing.T, server *s3test.Server) {
	want := noise(6, 10*blockBytes+5)
	server.Put("ahead", want)
	read := func() (string, error) {
		file := testkit.Must(Live(t.Context()).Open("shop/ahead"))(t)
		defer func() { _ = file.Close() }()
		var got strings.Builder
		_, err := io.CopyBuffer(&got, file, make([]byte, 100_000))
		return got.String(), err
	}
	if got, err := read(); got != want || err != nil {
		t.Errorf("got %d bytes, and %v", len(got), err)
	}
	server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
		if strings.HasSuffix(r.Header.Get("Range"), fmt.Sprint(len(want)-1)) {
			server.Put("ahead", "another")
		}
		origin.ServeHTTP(w, r)
	})
	if got, err := read(); !strings.HasPrefix(want, got) || !errors.Is(err, errChanged) {
		t.Errorf("got %d bytes, and %v", len(got), err)
	}
}

func testBrokenDownloads(t *testing.T, server *s3test.Server) {
	want := noise(2, 600_000)
	server.Put("broken", want)
	read := func(fault s3test.Fault) error {
		server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
			if s3test.IsDownload(r) {
				fault(w, r, origin)
			} else {
				origin.ServeHTTP(w, r)
			}
		})
		got, err := fs.ReadFile(Live(t.Context()), "shop/broken")
		if err == nil && string(got) != want || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %d bytes, and %v", len(got), err)
		}
		return err
	}
	testkit.Check(t, read(func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
		s3test.Cut(w, r, origin, 70_000, func() {})
	}))
	fails(t, read(func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
		s3test.Cut(w, r, origin, 0, func() {})
	}), "the connection was lost 3 times")
	fails(t, read(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }), "s3://shop/broken")
	fails(t, read(func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
		answer := httptest.NewRecorder()
		origin.ServeHTTP(answer, r)
		w.Header()["Etag"], w.Header()["Last-Modified"] = answer.Header()["Etag"], answer.Header()["Last-Modified"]
		s3test.Cut(w, r, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, want) }), 1000, func() {})
	}), "does not send the range")
	set(t, &silence, time.Second)
	var stalled atomic.Bool
	testkit.Check(t, read(func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
		if !stalled.Swap(true) {
			s3test.Cut(w, r, origin, 1000, func() { <-r.Context().Done() })
		}
		origin.ServeHTTP(w, r)
	}))
}

func testChangingObject(t *testing.T, server *s3test.Server) {
	for name, change := range map[string]func(){
		"replaced":  func() { server.Put("changing", noise(4, 2*firstRange)) },
		"shortened": func() { server.Put("changing", "short") },
		"deleted": func() {
			testkit.Check(t, server.Client.RemoveObject(t.Context(), "shop", "changing", minio.RemoveObjectOptions{}))
		},
	} {
		server.Put("changing", noise(3, 2*firstRange))
		f := Pinned(t.Context())
		file := testkit.Must(f.Open("shop/changing"))(t)
		testkit.Must(file.Read(make([]byte, firstRange)))(t)
		change()
		_, rest := io.ReadAll(file)
		_, again := fs.ReadFile(f, "shop/changing")
		for _, err := range []error{rest, again, file.Close()} {
			if !errors.Is(err, errChanged) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func testRefusals(t *testing.T, server *s3test.Server) {
	server.Put("private", "x")
	stat := func(name string) error { _, err := Live(t.Context()).Stat(name); return err }
	fails(t, stat("absent/private"), "NoSuchBucket")
	t.Setenv("AWS_REGION", "us-east-1")
	fails(t, stat("absent/private"), "NoSuchBucket")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	fails(t, stat("shop/private"), "SignatureDoesNotMatch")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	fails(t, stat("shop/private"), "no keys were found")

	const readable = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"s3:GetObject","Resource":"arn:aws:s3:::shop/public"}]}`
	server.Put("public", "x")
	testkit.Check(t, server.Client.SetBucketPolicy(t.Context(), "shop", readable))
	testkit.Must(fs.ReadFile(Live(t.Context()), "shop/public"))(t)
	_, err := Live(t.Context()).Claim("shop/public")
	fails(t, err, "refuses access")
}

func put(t *testing.T, claim *Claim, content string) error {
	return claim.Put(t.Context(), io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
}

func testTwoWriters(t *testing.T, server *s3test.Server) {
	set(t, &largestPut, 100)
	for key, content := range map[string]string{"small": "ours", "in parts": noise(5, 17<<20)} {
		for round := range 2 { // at first there is no object
			theirs := fmt.Sprint("theirs ", round)
			claim := testkit.Must(Live(t.Context()).Claim("shop/" + key))(t)
			// The other writer comes at the last moment, so only the store can tell.
			server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
				if query := r.URL.Query(); r.Method == http.MethodPut && len(query) == 0 || r.Method == http.MethodPost && query.Has("uploadId") {
					server.Put(key, theirs)
				}
				origin.ServeHTTP(w, r)
			})
			if err := put(t, claim, content[:min(len(content), 200)]); !errors.Is(err, ErrConflict) || server.Get(key) != theirs {
				t.Errorf("%s, round %d: %v", key, round, err)
			}
		}
		server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) { origin.ServeHTTP(w, r) })
		early, late := testkit.Must(Live(t.Context()).Claim("shop/"+key))(t), testkit.Must(Live(t.Context()).Claim("shop/"+key))(t)
		testkit.Check(t, put(t, early, content))
		if err := put(t, late, "late"); !errors.Is(err, ErrConflict) || server.Get(key) != content {
			t.Errorf("%s: %v", key, err)
		}
		for upload := range server.Client.ListIncompleteUploads(t.Context(), "shop", key, true) {
			t.Errorf("an upload remains: %+v", upload)
		}
	}
}

func testLostAnswer(t *testing.T, server *s3test.Server) {
	claim := testkit.Must(Live(t.Context()).Claim("shop/lost"))(t)
	var lost atomic.Bool
	server.Inject(t, func(w http.ResponseWriter, r *http.Request, origin http.Handler) {
		if r.Method == http.MethodPut && !lost.Swap(true) {
			origin.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		origin.ServeHTTP(w, r)
	})
	if err := put(t, claim, "ours"); err != nil || !lost.Load() || server.Get("lost") != "ours" {
		t.Error(err)
	}
}
