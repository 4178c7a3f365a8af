//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/internal/valkeytest"
)

// startWithStore starts infer serve as a process, and returns once it listens.
func startWithStore(t *testing.T, store string) (url string, kill func()) {
	process := exec.CommandContext(t.Context(), testkit.Must(os.Executable())(t), "-test.run=^TestAsAProcess$")
	args := []string{"serve", "--device", "cpu", "--model", shopModel, "--listen", "127.0.0.1:0", "--store", store}
	process.Env = append(os.Environ(), argsVariable+"="+strings.Join(args, "\n"))
	notes := testkit.Must(process.StderrPipe())(t)
	testkit.Check(t, process.Start())
	first, _ := bufio.NewReader(notes).ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, notes) }()
	if !strings.HasPrefix(first, "serving") {
		t.Fatalf("the server says %q", first)
	}
	return strings.Fields(first)[4], func() {
		testkit.Check(t, process.Process.Kill())
		_ = process.Wait() // it reports the signal
	}
}

// eventWriter posts numbered batches, and sends each again until it is acknowledged.
type eventWriter struct{ name, acknowledged int }

const eventsPerBatch = 5

func (w *eventWriter) post(client *http.Client, url string) bool {
	var events []string
	for i := range eventsPerBatch {
		events = append(events, fmt.Sprintf(`{"id":"%d-%d-%d","user":"u%d","item":"%[1]d-%[2]d-%[3]d"}`, w.name, w.acknowledged, i, (w.acknowledged+i)%9))
	}
	response, err := client.Post(url+"/v1/events", "application/json", strings.NewReader(`{"events":[`+strings.Join(events, ",")+"]}"))
	if err != nil {
		return false
	}
	_, _ = io.Copy(io.Discard, response.Body)
	if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
		w.acknowledged++
	}
	return response.StatusCode == http.StatusOK
}

// surviveKills checks that every acknowledged batch is there once, and that any other is there whole or not at all.
func surviveKills(t *testing.T, kills int, start func() (url string, kill func())) {
	writers, random := []eventWriter{{name: 0}, {name: 1}, {name: 2}, {name: 3}}, rand.New(rand.NewPCG(5, 6))
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: len(writers)}}
	defer client.CloseIdleConnections()
	for range kills {
		url, kill := start()
		var writing sync.WaitGroup
		busy := make(chan struct{})
		working := sync.OnceFunc(func() { close(busy) })
		for i := range writers {
			writing.Go(func() {
				for writers[i].post(client, url) {
					working()
				}
				working()
			})
		}
		<-busy
		time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
		kill()
		writing.Wait()
	}
	url, kill := start()
	defer kill()
	stored, acknowledged := map[string]int{}, 0
	for _, event := range decodeLines[struct{ User, Item, Time string }](t, (&served{t: t, url: url}).ask(http.MethodGet, "/v1/events", "", "")) {
		stored[event.Item]++
	}
	for _, w := range writers {
		for batch := range w.acknowledged + 1 {
			want := 1
			if batch == w.acknowledged {
				want = min(stored[fmt.Sprintf("%d-%d-0", w.name, batch)], 1)
			}
			for i := range eventsPerBatch {
				if item := fmt.Sprintf("%d-%d-%d", w.name, batch, i); stored[item] != want {
					t.Fatalf("event %s is there %d times, want %d", item, stored[item], want)
				}
			}
		}
		acknowledged += w.acknowledged
	}
	if t.Logf("%d batches were acknowledged across %d kills", acknowledged, kills); acknowledged < kills {
		t.Error("some runs stored nothing")
	}
}

func TestNoEventIsLostOrDoubledWhenTheServerIsKilled(t *testing.T) {
	folder := t.TempDir()
	surviveKills(t, 50, func() (string, func()) { return startWithStore(t, folder) })
}

func TestNoEventIsLostOrDoubledWhenValkeyIsKilled(t *testing.T) {
	valkey := valkeytest.Start(t)
	url, kill := startWithStore(t, valkey.URL)
	defer kill()
	surviveKills(t, 50, func() (string, func()) {
		valkey.Restart()
		return url, valkey.Kill
	})
}
