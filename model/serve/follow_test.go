package serve

import (
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/internal/valkeytest"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/train"
)

var onCPU = model.Options{Device: "cpu"}

// counting returns the shop's model as training leaves it once it has counted some more events.
func counting(t *testing.T, events []store.Event) *model.Snapshot {
	var rows []dataset.Event
	for _, event := range events {
		rows = append(rows, dataset.Event{User: event.User, Item: event.Item, Time: event.Time})
	}
	parent, log := testkit.Must(model.Read(shopBlend))(t), testkit.Must(dataset.FromEvents(rows, dataset.Options{Until: "2999-01-01"}))(t)
	config := train.FineTuneConfig(parent)
	config.Epochs = 0
	trainer := testkit.Must(train.FineTune(parent, config, testkit.Must(log.Split(dataset.HoldoutNone))(t), train.Tuning{}, train.Options{Options: onCPU}))(t)
	defer func() { testkit.Check(t, trainer.Close()) }()
	return testkit.Must(trainer.Snapshot())(t)
}

// sameTrends compares every item's score and terms, and the order of the fallback.
func sameTrends(t *testing.T, got *model.Model, snapshot *model.Snapshot) {
	t.Helper()
	want := testkit.Must(snapshot.Open(model.Options{Beside: got}))(t)
	defer func() { testkit.Check(t, want.Close()) }()
	history := []model.Event{{Item: "0101", Time: time.Unix(1751000000, 0)}, {Item: "0305", Time: time.Unix(1751100000, 0)}}
	for _, request := range []model.Request{{History: history, Seen: model.SeenKeep}, {History: history, Seen: model.SeenDrop}, {}} {
		request.Top, request.Explain = 1000, true
		a, b := testkit.Must(got.Recommend(t.Context(), request))(t), testkit.Must(want.Recommend(t.Context(), request))(t)
		if len(a.Items) != len(b.Items) || a.Items[0].Item != b.Items[0].Item {
			t.Fatalf("got %d items from %v, want %d from %v", len(a.Items), a.Items[0], len(b.Items), b.Items[0])
		}
		for i, item := range a.Items {
			if other := b.Items[i]; math.Abs(float64(item.Score-other.Score)) > 1e-4 || item.Terms != nil && item.Item == other.Item && math.Abs(float64(item.Terms.Trend-other.Terms.Trend)) > 1e-4 {
				t.Fatalf("place %d has %v with %v, want %v with %v", i, item, item.Terms, other, other.Terms)
			}
		}
	}
}

// rush is purchases of three items over some hours from a time, among them equal ones.
func rush(from int64, users string) (events []store.Event) {
	for i := range 60 {
		events = append(events, store.Event{User: fmt.Sprint(users, i/2%7), Item: []string{"0305", "0305", "0702", "0101"}[i/2%4], Time: time.Unix(from+int64(i/2)*600, 0)})
	}
	return events
}

func countedThrough(t *testing.T) int64 {
	return testkit.Must(model.Read(shopBlend))(t).Describe().Blend.CountedThrough
}

func TestEventsMoveTheCountsOnce(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		path, events, through := t.TempDir()+"/live.model", inFolder(t), countedThrough(t)
		replace(t, path, contentOf(t, shopBlend))
		open := func() *Server {
			s := testkit.Must(Open(t.Context(), path, model.Options{Backend: device}, Options{Store: events, Watch: -1, Refresh: time.Millisecond}))(t)
			testkit.CloseLater(t, s)
			return s
		}
		s, all := open(), []store.Event{}
		post := func(events []store.Event) {
			testkit.Must(s.AddEvents(t.Context(), append(slices.Clip(events), store.Event{User: "u", Item: "new", Time: time.Unix(through, 0)})))(t)
			all = append(all, events...)
			(&running{t: t}).until(func() bool {
				s.models[0].counts.Lock()
				defer s.models[0].counts.Unlock()
				return s.models[0].counts.served >= len(events) && s.models[0].counts.served == s.models[0].counts.added && len(journalAfter(t, s)) == 0
			})
			sameTrends(t, s.model, counting(t, all))
		}
		post(rush(through+3600, "a"))
		trained := slices.Clone(all)
		post(rush(through+7200, "late")) // these are not in the next file, though it is counted past most of them
		post(trained[:3])                // and these are once more than it has
		testkit.Check(t, counting(t, trained).Save(t.Context(), path, model.SaveOptions{}))
		testkit.Check(t, s.Reload())
		sameTrends(t, s.model, counting(t, all))
		post(rush(through+40*24*3600, "a"))
		testkit.Check(t, s.Close())
		sameTrends(t, open().model, counting(t, all))
	})
}

func journalAfter(t *testing.T, s *Server) []store.Change {
	changes, _, err := s.options.Store.Changes(t.Context(), s.models[0].counts.cursor)
	testkit.Check(t, err)
	return changes
}

func TestALogWithTimesOfItsOwnIsNotCountedTwice(t *testing.T) {
	r := startWith(t, Options{Store: inFolder(t)}, shopBlend)
	testkit.Must(r.AddEvents(t.Context(), []store.Event{{User: "u", Item: "0305"}}))(t)
	warehouse := counting(t, []store.Event{{User: "u", Item: "0305", Time: time.Now().Add(2 * time.Second)}})
	testkit.Check(t, warehouse.Save(t.Context(), r.path, model.SaveOptions{}))
	testkit.Check(t, r.Reload())
	sameTrends(t, r.model, warehouse)
}

func TestAReplyHasOneEditionOfTheCounts(t *testing.T) {
	r, through := startWith(t, Options{Store: inFolder(t), Refresh: time.Millisecond}, shopBlend), countedThrough(t)
	request := model.Request{History: []model.Event{{Item: "0101", Time: time.Unix(through, 0)}}, Now: time.Unix(through, 0), Top: 3, Explain: true}
	sequence := map[string]float32{}
	for _, item := range testkit.Must(r.model.Recommend(t.Context(), model.Request{History: request.History, Now: request.Now, Top: 1000, Explain: true}))(t).Items {
		sequence[item.Item] = item.Terms.Sequence
	}
	var callers sync.WaitGroup
	done := make(chan struct{})
	for range 4 {
		callers.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
				}
				// The device adds its biases and the host takes its own away, so any mix of two editions shows in the rest.
				reply, err := r.model.Recommend(t.Context(), request)
				if err != nil || slices.ContainsFunc(reply.Items, func(s model.Scored) bool { return math.Abs(float64(s.Terms.Sequence-sequence[s.Item])) > 1e-3 }) {
					t.Errorf("got %v and %v", reply.Items, err)
					return
				}
			}
		})
	}
	for day := range int64(10) {
		testkit.Must(r.AddEvents(t.Context(), rush(through+day*24*3600, "a")))(t)
		testkit.Check(t, r.recount(t.Context(), r.models[0]))
	}
	close(done)
	callers.Wait()
}

func TestTwoReplicasThroughARestartOfValkey(t *testing.T) {
	server, through := valkeytest.Start(t), countedThrough(t)
	var replicas [2]*running
	for i := range replicas {
		r := openWith(t, Options{Store: inValkey(t, server), Refresh: 5 * time.Millisecond}, 1<<20, ModelFile{Path: shopBlend})
		r.serve(testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t))
		t.Cleanup(func() { testkit.Check(t, r.ended()) })
		replicas[i] = r
	}
	a, b, first := replicas[0], replicas[1], rush(through+3600, "a")
	both := func(metric string) {
		t.Helper()
		for _, r := range replicas {
			r.awaitMetric(metric)
		}
	}
	event := batchOf("events", fmt.Sprintf(`{"id":"e","user":"u","item":"0702","time":%d}`, through+60), fmt.Sprintf(`{"id":"f","user":"u","item":"0101","time":%d}`, through+90))
	a.post("/v1/events", event, 200, `"stored":2`)
	b.post("/v1/embed", `{"user":"u"}`, 200, a.post("/v1/embed", `{"user":"u"}`, 200, `"vector"`))
	testkit.Must(b.AddEvents(t.Context(), first))(t)
	both("counted_events 62")
	answer := a.post("/v1/recommend", `{"user":"u"}`, 200)

	server.Kill()
	both("store_up 0")
	b.post("/v1/recommend", `{"user":"u"}`, 503, `"user":"u"`, `"code":"unavailable"`)
	b.post("/v1/recommend/batch", batchOf("requests", `{"user":"u"}`), 503)
	b.post("/v1/events", event, 503)
	b.get("/v1/events", 503)
	b.expect("DELETE /v1/users/v", nil, "", 503)
	b.post("/v1/recommend", `{"history":["0101"]}`, 200)
	b.get("/readyz", 200)

	server.Restart()
	both("store_up 1")
	b.post("/v1/events", event, 200, `"duplicates":2`)
	b.post("/v1/recommend", `{"user":"u"}`, 200, answer)
	second := rush(through+90000, "b")
	testkit.Must(a.AddEvents(t.Context(), second))(t)
	both("counted_events 122")
	all := slices.Concat(first, second, []store.Event{{User: "u", Item: "0702", Time: time.Unix(through+60, 0)}, {User: "u", Item: "0101", Time: time.Unix(through+90, 0)}})
	sameTrends(t, b.model, counting(t, all))

	both("cache_users 1")
	a.expect("DELETE /v1/users/u", nil, "", 200)
	a.get("/metrics", 200, "cache_users 0")
	b.post("/v1/recommend", `{"user":"u"}`, 200, `"fallback"`)
	both("cache_users 0")
	both("counted_events 120")
	for _, r := range replicas {
		sameTrends(t, r.model, counting(t, all[:120]))
	}
	b.post("/v1/events", event, 200, `"duplicates":2`)
}
