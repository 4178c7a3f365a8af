package model_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
)

const pageEvents = 64

// cachePair is one model with a cache and without.
type cachePair struct {
	subject
	plain *model.Model
}

func withCache(t *testing.T, snapshot *model.Snapshot, device kernels.Device, pages int) cachePair {
	load := func(bytes int) *model.Model {
		m := testkit.Must(snapshot.Open(model.Options{Backend: device, CacheBytes: bytes}))(t)
		testkit.CloseLater(t, m)
		return m
	}
	probe := load(1 << 20)
	testkit.Must(probe.Score(t.Context(), model.Request{User: "u", History: randomHistory(0, 2)}, []string{"i1"}))(t)
	return cachePair{subject{load(pages * int(probe.Stats().CacheBytes)), t, device}, load(0)}
}

// agree scores a batch both ways, and returns how many events came from the cache.
func (p cachePair) agree(requests ...model.Request) (reused int) {
	p.t.Helper()
	requests = slices.Clone(requests)
	for i := range requests {
		for _, event := range randomHistory(uint64(i), 5+i) {
			requests[i].Candidates = append(requests[i].Candidates, event.Item)
		}
	}
	before := p.Stats().CachedEvents
	got := testkit.Must(p.ScoreBatch(p.t.Context(), requests))(p.t)
	for i, want := range testkit.Must(p.plain.ScoreBatch(p.t.Context(), requests))(p.t) {
		testkit.Check(p.t, got[i].Err)
		p.same(got[i], want)
	}
	return int(p.Stats().CachedEvents - before)
}

// change returns a history after something that happens to one.
func change(random *rand.Rand, history []model.Event) []model.Event {
	history, at := slices.Clone(history), random.IntN(len(history))
	switch random.IntN(10) {
	case 0:
		history[at].Item = itemID(random.IntN(catalogue))
	case 1:
		history[at].Time = history[max(at-1, 0)].Time
	case 2:
		history[at].Action = actions[random.IntN(len(actions))]
	case 3:
		history = history[:at+1]
	case 4:
		history = slices.Delete(history, min(at, 1), at)
	case 5: // asked again as it is
	default:
		for range 1 + random.IntN(40) {
			when := history[len(history)-1].Time.Add(time.Second << random.IntN(18))
			history = append(history, model.Event{Item: itemID(random.IntN(catalogue)), Time: when, Action: actions[random.IntN(len(actions))]})
		}
	}
	return history
}

func cachedModels(t *testing.T) map[string]*model.Snapshot {
	models := map[string]*model.Snapshot{}
	for _, architecture := range []string{"hstu", "sasrec", "transformer", "stu", "transformer+hstu"} {
		config := smallConfig(t)
		config.Architecture, config.MaxLen = architecture, 150
		models[architecture] = trained(t, config, true)
	}
	ranker := smallConfig(t)
	ranker.Architecture, ranker.MaxLen, ranker.Negatives, ranker.Tasks = "ranker", 150, 0, "bought=buy"
	models["ranker"] = trained(t, ranker, true)
	var err error
	models["fp8"], _, err = models["hstu"].Convert(model.ConvertOptions{DType: "fp8", ForceFP8: true})
	testkit.Check(t, err)
	return models
}

func TestTheCacheNeverChangesAnAnswer(t *testing.T) {
	for name, snapshot := range cachedModels(t) {
		t.Run(name, func(t *testing.T) {
			testenv.Devices(t, func(t *testing.T, device kernels.Device) {
				const users, pages, rounds = 5, 6, 40
				m, random := withCache(t, snapshot, device, pages), rand.New(rand.NewPCG(1, 2))
				var histories [users][]model.Event
				for user := range histories {
					histories[user] = randomHistory(uint64(user), 1+32*user)
				}
				for range rounds {
					requests := make([]model.Request, 1+random.IntN(4)) // often with one user twice
					for i := range requests {
						user := random.IntN(users)
						histories[user] = change(random, histories[user])
						last := histories[user][len(histories[user])-1].Time
						requests[i] = model.Request{User: fmt.Sprint(user), History: histories[user], Now: last.Add(time.Second << random.IntN(20))}
					}
					m.agree(requests...)
				}
				if stats := m.Stats(); stats.CachedEvents < 500 || stats.Evictions < 5 {
					t.Errorf("the cache was hardly tried: %+v", stats)
				}
			})
		})
	}
}

// On a GPU only a large batch drops rows before its last block's attention.
func TestALargeBatchWithACacheAnswersAsSingleRequests(t *testing.T) {
	for name, snapshot := range cachedModels(t) {
		t.Run(name, func(t *testing.T) {
			testenv.Devices(t, func(t *testing.T, device kernels.Device) {
				m, requests := withCache(t, snapshot, device, 30), make([]model.Request, 10)
				for i := range requests {
					requests[i] = model.Request{User: fmt.Sprint(i), History: randomHistory(uint64(i), 150-i), Candidates: []string{"i1", itemID(i)}}
				}
				m.agree(model.Request{User: "9", History: requests[9].History[:139]}, model.Request{User: "1", History: requests[1].History[:9]})
				replies := testkit.Must(m.ScoreBatch(t.Context(), requests))(t)
				for _, i := range []int{1, 4, 9} {
					m.same(replies[i], testkit.Must(m.plain.Score(t.Context(), requests[i], nil))(t))
				}
			})
		})
	}
}

func TestOnlyNewEventsAreComputed(t *testing.T) {
	other := smallConfig(t)
	other.Seed, other.Dim = 1, 12
	snapshot, swapped := trained(t, smallConfig(t), true), trained(t, other, true)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		m, history := withCache(t, snapshot, device, 5), randomHistory(1, 210)
		edited := slices.Clone(history[:108])
		edited[70].Item = history[209].Item
		expect := func(what, user string, history []model.Event, reused int) {
			t.Helper()
			if got := m.agree(model.Request{User: user, History: history}); got != reused {
				t.Errorf("%s: %d events came from the cache, want %d", what, got, reused)
			}
		}
		retimed := []model.Event{history[0], history[1], {Item: history[2].Item, Time: history[1].Time.Add(1000 * time.Hour)}}
		expect("three events", "a", history[:3], 0)
		expect("a new time, which the row before reads", "a", retimed, 1)
		expect("a longer history", "a", history[:100], 1)
		expect("eight more events", "a", history[:108], 99)
		expect("the same again", "a", history[:108], 107)
		expect("no user", "", history[:108], 0)
		expect("another user", "b", history[:108], 0)
		expect("an edit", "a", edited, 69)
		expect("a third user, for whom b is evicted", "c", history[:2*pageEvents], 0)
		expect("the one used more lately", "a", edited, 107)
		expect("the evicted one", "b", history[:200], 0)
		expect("a full window", "b", history[:200], 199)
		expect("a window that has moved", "b", history[:201], 0)
		if stats := m.Stats(); stats.CacheUsers != 1 || stats.Evictions != 3 {
			t.Errorf("got %+v", stats)
		}
		request := model.Request{User: "b", History: history[:201]}
		m.same(m.ask(request), testkit.Must(m.plain.Recommend(t.Context(), request))(t))

		testkit.Check(t, m.Replace(swapped))
		testkit.Check(t, m.plain.Replace(swapped))
		expect("a swapped model", "b", history[:201], 0)
		expect("and its own rows", "b", history[:201], 199)

		small := withCache(t, snapshot, device, 1)
		if small.agree(request); small.agree(request) != pageEvents {
			t.Errorf("a history longer than the cache: %+v", small.Stats())
		}
	})
}

func TestSlackKeepsTheCacheUsefulPastMaxLen(t *testing.T) {
	const maxLen, slack, steps = 60, 20, 100
	for _, architecture := range []string{"hstu", "transformer", "ranker"} {
		config := smallConfig(t)
		if config.Architecture, config.MaxLen, config.WindowSlack = architecture, maxLen, slack; architecture == "ranker" {
			config.Negatives, config.Tasks = 0, "bought=buy"
		}
		snapshot, history := trained(t, config, true), randomHistory(7, maxLen+steps)
		testenv.Devices(t, func(t *testing.T, device kernels.Device) {
			m, hits := withCache(t, snapshot, device, 2), 0
			for end := maxLen; end < len(history); end++ {
				before := m.plain.Stats().Events
				if m.agree(model.Request{User: "u", History: history[:end]}) >= maxLen-slack-2 {
					hits++
				}
				if read := m.plain.Stats().Events - before; read < maxLen-slack {
					t.Errorf("%s read only %d of %d events", architecture, read, end)
				}
			}
			// A jump is expected every 11 events.
			if hits < steps*4/5 {
				t.Errorf("the cache served %d of %d requests of %s", hits, steps, architecture)
			}
			score := func(history []model.Event) model.Reply {
				return testkit.Must(m.plain.Score(t.Context(), model.Request{History: history}, []string{"i1", "i2"}))(t)
			}
			m.same(score(history[steps:]), score(history))
		})
	}
}

func TestTheCacheUnderConcurrentCallsAndReloads(t *testing.T) {
	snapshot, device := trained(t, smallConfig(t), true), &gated{Device: cpu.New(), gate: make(chan struct{})}
	close(device.gate)
	testkit.CloseLater(t, device)
	m, plain := withCache(t, snapshot, device, 4), testkit.Must(snapshot.Open(model.Options{Device: "cpu"}))(t)
	testkit.CloseLater(t, plain)
	var callers sync.WaitGroup
	for caller := range 6 {
		callers.Go(func() {
			user, random := caller/2, rand.New(rand.NewPCG(uint64(caller), 0))
			request := model.Request{User: fmt.Sprint(user), History: randomHistory(uint64(user), 70)}
			for round := range 15 {
				request.History = change(random, request.History)
				got, _ := m.Recommend(t.Context(), request)
				want, _ := plain.Recommend(t.Context(), request)
				if m.same(got, want); len(got.Items) == 0 || caller == 0 && round%5 == 4 && m.Replace(snapshot) != nil {
					t.Error("a call failed")
				}
			}
		})
	}
	callers.Wait()
}

func TestAFailedBatchLeavesNothingInTheCache(t *testing.T) {
	snapshot := trained(t, smallConfig(t), true)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		spy, request := &kerneltest.Spy{Device: device}, model.Request{User: "u", History: randomHistory(1, 100)}
		m := withCache(t, snapshot, spy, 4)
		spy.Limit = device.Allocated()
		if _, err := m.Recommend(t.Context(), request); err == nil {
			t.Fatal("a plan was made without memory")
		}
		spy.Limit = 0
		m.agree(request)

		held := device.Allocated()
		_, err := snapshot.Open(model.Options{Backend: device, CacheBytes: 100})
		if refusedField(t, err, "cache", "this model needs"); device.Allocated() != held {
			t.Errorf("%d bytes stay", device.Allocated()-held)
		}
	})
}
