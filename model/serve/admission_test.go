package serve

import (
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func (r *running) untilIdle() {
	r.t.Helper()
	r.until(func() bool { return r.admission.requests.Load() == 0 })
	if held := r.admission.bytes.Load(); held != 0 {
		r.t.Errorf("%d bytes were never given back", held)
	}
}

func TestAnOversizedRequestIsCheap(t *testing.T) {
	r, body := start(t, Options{}), ones("history", 2_000_000)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r.post("/v1/recommend", body, 413, `"field":"history"`, "2000000 events")
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 8*uint64(len(body)) {
		t.Errorf("refusing %d bytes allocated %d", len(body), allocated)
	}
	r.untilIdle()
}

// With the device held, every request that is admitted stays in memory.
func TestLargeRequestsShareTheirMemory(t *testing.T) {
	const clients, memory = 40, 16 << 20
	r := start(t, Options{MaxMemory: memory, Timeout: time.Minute})
	for path, list := range map[string]string{"/v1/embed": ones("history", 20_000), "/v1/recommend": ones("exclude", 50_000), "/v1/score": ones("candidates", 10_000)} {
		body := strings.Replace(list, "[1,", `["0101",`, 1)
		if path != "/v1/embed" {
			body = strings.Replace(strings.Replace(body, "{", `{"history":["0101"],`, 1), "1]", `"0102"]`, 1)
		}
		before := liveBytes()
		r.device.Lock()
		var sent sync.WaitGroup
		var refused, answered atomic.Int64
		for range clients {
			sent.Go(func() {
				response, err := r.client.Post("http://"+r.address+path, "application/json", strings.NewReader(body))
				if err != nil {
					t.Error(err)
				} else if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
					answered.Add(1)
					return
				} else if response.StatusCode != http.StatusTooManyRequests || response.Header.Get("Retry-After") == "" {
					t.Errorf("%s gives %s", path, response.Status)
				}
				refused.Add(1)
			})
		}
		r.until(func() bool { return refused.Load()+r.model.Stats().Calls == clients })
		held, admitted := liveBytes()-before, r.model.Stats().Calls
		sent.Go(func() { r.post("/v1/recommend", r.request, 200) }) // an ordinary one still gets in
		r.until(func() bool { return r.model.Stats().Calls > admitted })
		r.device.Unlock()
		sent.Wait()
		if held > memory || answered.Load() == 0 || answered.Load() > clients/4 {
			t.Errorf("%s: %d of %d requests were answered, and held %d bytes", path, answered.Load(), clients, held)
		}
		r.untilIdle()
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestALegalRequestFitsAnyMemory(t *testing.T) {
	r := start(t, Options{MaxMemory: 1})
	r.post("/v1/recommend", ones("exclude", 200_000), 200)
	r.untilIdle()
}

func TestASlowClientHoldsOnlyWhatItHasSent(t *testing.T) {
	r := start(t, Options{MaxMemory: 1 << 20, Timeout: time.Minute})
	large := ones("exclude", 2_000_000)
	r.begin(len(large), "{")
	r.until(func() bool { return r.admission.requests.Load() == 1 })
	r.post("/v1/recommend", ones("exclude", 100_000), 200)
	r.begin(len(large), large[:1<<20])
	r.until(func() bool { return r.admission.bytes.Load() == 1<<20-ownBytes })
	// A client that sends all before it reads gets its reply too, and keeps its connection.
	if r.receive(r.begin(len(large), large), 429) {
		t.Error("a refused client must connect again")
	}
	r.post("/v1/recommend", r.request, 200)
	r.get("/metrics", 200, "transducer_requests_in_progress 2", "transducer_request_memory_bytes 917504")
}

func TestSlowClientsLoseTheirMemoryInAnyServer(t *testing.T) {
	r := open(t, Options{Timeout: 2 * time.Second, MaxBody: 32 << 20}).mount()
	sender := r.begin(2<<20, strings.Repeat(" ", 1<<20))
	echoed := `{"user":"` + strings.Repeat("u", 16<<20) + `"}` // more than the sockets hold, and it is never read
	r.begin(len(echoed), echoed)
	r.receive(sender, 408)
	r.untilIdle()
}

func TestASlowAnswerIsGivenUp(t *testing.T) {
	r := start(t, Options{Timeout: 500 * time.Millisecond})
	r.device.Lock()
	defer r.device.Unlock()
	r.post("/v1/recommend", r.request, 504, `"code":"timeout"`)
}
