package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/internal/valkeytest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/embedded"
	"github.com/transducer/transducer/model/serve/store/valkey"
)

func inFolder(t *testing.T) store.Store {
	s := testkit.Must(embedded.Open(t.TempDir()))(t)
	testkit.CloseLater(t, s)
	return s
}

func inValkey(t *testing.T, server *valkeytest.Server) store.Store {
	s := testkit.Must(valkey.Open(t.Context(), server.URL, nil))(t)
	testkit.CloseLater(t, s)
	return s
}

func onBothStores(t *testing.T, test func(*testing.T, store.Store)) {
	t.Run("embedded", func(t *testing.T) { test(t, inFolder(t)) })
	t.Run("valkey", func(t *testing.T) { test(t, inValkey(t, valkeytest.Start(t))) })
}

func batchOf(list string, entries ...string) string {
	return fmt.Sprintf(`{"%s":[%s]}`, list, strings.Join(entries, ","))
}

func TestByUserEqualsByHistory(t *testing.T) {
	onBothStores(t, func(t *testing.T, events store.Store) {
		const limit = shortHistory + 100
		r, random := startWith(t, Options{Store: events, MaxHistory: limit, Refresh: -1}, shopBlend), rand.New(rand.NewPCG(3, 4))
		var history []string
		for _, more := range []int{0, 1, 1, 70, shortHistory - 72, 1, 300} {
			var posted []string
			for range more { // out of order, with ties, fractions and unknown items
				event := fmt.Sprintf(`{"item":"%02d%02d","time":%d.%d`, 1+random.IntN(11), 1+random.IntN(9), 1751300000+3600*random.IntN(200), 5*random.IntN(2))
				history, posted = append(history, event+"}"), append(posted, event+`,"user":"u 1"}`)
			}
			r.post("/v1/events", batchOf("events", posted...), 200, fmt.Sprintf(`{"stored":%d,"duplicates":0}`, more))
			whole := `,"history":[` + strings.Join(history[max(len(history)-limit, 0):], ",") + "]}"
			for path, request := range map[string]string{
				"/v1/recommend": `{"user":"u 1","explain":true`, "/v1/score": `{"user":"u 1","candidates":["0101","0203"]`, "/v1/embed": `{"user":"u 1"`,
			} {
				if more > 0 || path == "/v1/recommend" {
					r.post(path, request+"}", 200, r.post(path, request+whole, 200))
				}
			}
		}
		r.post("/v1/recommend", `{"user":"u 1","history":[]}`, 200, `"fallback"`)
		r.post("/v1/recommend", `{"user":"u"}`, 200, `"fallback"`)
	})
}

func TestABadBatchStoresNothing(t *testing.T) {
	r, good := start(t, Options{Store: inFolder(t), MaxEvents: 3}), `{"user":"u","item":"0101"}`
	for bad, says := range map[string]string{
		`{"item":"0101"}`: `"events[1].user"`, `{"user":"u","item":""}`: `"events[1].item"`, `"0101"`: `"events[1]"`, `null`: `"events[1]"`,
		`{"user":"a\nb","item":1}`: "line break", `{"user":"u","item":"1 "}`: "with a space", `{"user":"\\N","item":1}`: "missing",
		`{"user":["u"],"item":1}`: `"events[1].user"`, `{"user":"u","item":1,"time":"soon"}`: `"events[1].time"`,
		`{"user":"u","item":1,"time":1751300000000}`: "milliseconds", `{"user":"u","item":1,"time":"2999-01-01T00:00:00Z"}`: "a day from now",
		`{"user":"u","item":1,"id":"` + strings.Repeat("x", 1025) + `"}`: "limit is 1024", `{"user"`: "not valid JSON", strings.Repeat("[", 999): "deep",
	} {
		r.post("/v1/events", batchOf("events", good, bad), 400, says)
	}
	r.post("/v1/events", batchOf("events", good, good, good, good), 413, `"field":"events"`, "limit is 3")
	r.post("/v1/events", good, 400, `"field":"events"`, "missing")
	r.post("/v1/events", `{"events":[],"events":[]}`, 400, "twice")
	if log := r.get("/v1/events", 200); log != "" {
		t.Errorf("the store holds %s", log)
	}
	r.get("/v1/users/u", 405, "takes DELETE")
	start(t, Options{}).post("/v1/events", batchOf("events", good), 404, "without a store")
}

func TestTheExportIsALog(t *testing.T) {
	r, before := start(t, Options{Store: inFolder(t), Timeout: time.Minute}), time.Now().Unix()
	odd := "a/b \"c\"\t=é"
	events := batchOf("events", `{"id":1,"user":7,"item":"not yet known","time":"2025-07-01T01:00:00+01:00","action":"click","price":3}`,
		fmt.Sprintf(`{"id":1,"user":%q,"item":"0101"}`, odd), `{"id":"1","user":"7","item":"0102"}`)
	r.post("/v1/events", events, 200, `{"stored":2,"duplicates":1,"ignored":["events.price"]}`)
	r.post("/v1/events", "\ufeff"+events, 200, `{"stored":0,"duplicates":3`)
	first := `{"user":"7","item":"not yet known","time":"2025-07-01T00:00:00Z","action":"click"}` + "\n"
	path := filepath.Join(t.TempDir(), "events")
	testkit.Check(t, os.WriteFile(path, []byte(r.get("/v1/events", 200, first)), 0o600))
	log := testkit.Must(dataset.Read(t.Context(), []string{path}, dataset.Options{Until: "2999-01-01"}))(t)
	if log.Events() != 2 || log.Users[1] != odd || log.History(0).Times[0] != 1751328000 || log.History(1).Times[0] < before {
		t.Errorf("the log has the users %q, and %v", log.Users, log.Summary)
	}
	for since, lines := range map[string]int{"2025-07-01": 2, "1751328000": 2, "1751328001": 1, "2025-07-01T01:00:01+01:00": 1, "2999-01-01": 0} {
		if got := r.get("/v1/events?since="+since, 200); strings.Count(got, "\n") != lines {
			t.Errorf("since %s there are:\n%s", since, got)
		}
	}
	r.get("/v1/events?since=1751328000000", 400, "milliseconds")
	r.get("/v1/events?since=", 400, `"field":"since"`)
	r.get("/v1/events?from=1", 400, "since=TIME")
	r.expect("DELETE /v1/users/"+url.PathEscape(odd), nil, "", 200, `"deleted"`)
	if got := r.get("/v1/events", 200); got != first {
		t.Errorf("after the deletion there are:\n%s", got)
	}
	r.get("/metrics", 200, `events_total{result="stored"} 2`, `events_total{result="duplicate"} 4`, "store_up 1")
}

// failingScan is a store whose scan fails after so many events.
type failingScan struct {
	store.Store
	after int
}

func (s *failingScan) Each(_ context.Context, visit func(store.Event) error) error {
	for range s.after {
		if err := visit(store.Event{User: "u", Item: "i", Time: time.Unix(1, 0)}); err != nil {
			return err
		}
	}
	return errors.New("the disk at /secret has failed")
}

func TestAnExportThatFailsDoesNotLookWhole(t *testing.T) {
	if reply := start(t, Options{Store: &failingScan{inFolder(t), 1}}).get("/v1/events", 503, `"unavailable"`); strings.Contains(reply, "secret") {
		t.Errorf("a client is told %s", reply)
	}
	r := start(t, Options{Store: &failingScan{inFolder(t), 2 * exportEvents}})
	response := testkit.Must(r.client.Get("http://" + r.address + "/v1/events"))(t)
	testkit.CloseLater(t, response.Body)
	if _, err := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %s and %v", response.Status, err)
	}
	r.get("/metrics", 200, `store_errors_total{operation="export"} 1`, `{code="503",route="/v1/events"} 1`, "requests_in_progress 0")
}

// hanging is a store that never answers.
type hanging struct{ store.Store }

func (hanging) History(ctx context.Context, _ string, _ int) ([]model.Event, int, error) {
	<-ctx.Done()
	return nil, 0, ctx.Err()
}

func (h hanging) Delete(ctx context.Context, user string) error {
	_, _, err := h.History(ctx, user, 0)
	return err
}

func TestAStoreThatHangsLeavesRoomForOtherRequests(t *testing.T) {
	r := open(t, Options{Store: hanging{inFolder(t)}, MaxQueue: 4, Timeout: time.Minute})
	ctx, release := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	for range 3 {
		waiting.Go(func() {
			r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/embed", strings.NewReader(`{"user":"u"}`)))
		})
	}
	r.mount().until(func() bool { return r.admission.atStore.Load() == 3 })
	for path, body := range map[string]string{"/v1/recommend": `{"user":"u"}`, "/v1/recommend/batch": batchOf("requests", `{"user":"u"}`), "/v1/events": batchOf("events")} {
		r.post(path, body, 503)
		r.post("/v1/recommend", `{"user":"u","history":["0101"]}`, 200)
	}
	release()
	waiting.Wait()

	r = start(t, Options{Store: hanging{inFolder(t)}, Timeout: 300 * time.Millisecond})
	r.post("/v1/recommend", `{"user":"u"}`, 503, `"unavailable"`)
	r.expect("DELETE /v1/users/u", nil, "", 503, `"unavailable"`)
}

func TestStoredHistoriesReserveMemory(t *testing.T) {
	r := start(t, Options{Store: inFolder(t), MaxMemory: 1})
	r.post("/v1/events", batchOf("events", strings.Repeat(`{"user":"long","item":"0101"},`, 2*shortHistory)+`{"user":"short","item":"0101"}`), 200)
	r.post("/v1/recommend", `{"user":"long"}`, 200)
	other := r.admission.enter()
	defer other.leave()
	testkit.Check(t, other.reserve(2*ownBytes))
	r.post("/v1/recommend", `{"user":"long"}`, 429)
	r.post("/v1/recommend/batch", batchOf("requests", `{"user":"long"}`), 429)
	r.post("/v1/recommend", `{"user":"short"}`, 200)
}

func TestBatches(t *testing.T) {
	r := start(t, Options{Store: inFolder(t), MaxBatch: 4, MaxHistory: 9})
	r.post("/v1/events", batchOf("events", `{"user":"u","item":"0101"}`), 200)
	var replies []string
	requests := []string{`{"user":"u","top":2}`, `{"user":"v","top":0}`, `{"top":1,"colour":"<red>"}`, `{"history":[{"item":1,"time":5},2]}`}
	for i, request := range requests {
		replies = append(replies, strings.TrimSpace(r.post("/v1/recommend", request, []int{200, 400}[i%2])))
	}
	r.post("/v1/recommend/batch", batchOf("requests", requests...), 200, batchOf("replies", replies...))
	r.post("/v1/recommend/batch", batchOf("requests"), 200, batchOf("replies"))
	r.post("/v1/recommend/batch", batchOf("requests", "7"), 200, "expected an object")
	r.post("/v1/recommend/batch", batchOf("requests", append(requests, "{}")...), 413, `"field":"requests"`)
	r.post("/v1/recommend/batch", batchOf("requests", "{}", ones("history", 10)), 413, `"field":"requests[1].history"`)
	r.post("/v1/recommend/batch", `{"user":"u"}`, 400, `"field":"requests"`)
	start(t, Options{}).post("/v1/recommend/batch", batchOf("requests", strings.Repeat(`{"top":10000},`, 99)+"{}"), 413, "in parts")
}
