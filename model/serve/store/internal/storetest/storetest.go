// Package storetest is the one test suite of every store.
package storetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/serve/store"
)

// Run tests a kind of store. create makes an empty one, and returns what opens it, again and again.
func Run(t *testing.T, create func(*testing.T) func() store.Store) {
	for name, test := range map[string]func(*testing.T, func() store.Store){
		"random calls": randomCalls, "bad batch": badBatch, "racing retries": racingRetries, "load": load, "deletion": deletion, "expiry": expiry,
	} {
		t.Run(name, func(t *testing.T) { test(t, create(t)) })
	}
}

// Expected is what a store should hold, kept in the plainest way.
type Expected struct {
	histories map[string][]store.Event
	changes   []change
	// deleted has the second of each deletion. The kept files were filled before that barred any event, so for them it is nil.
	deleted map[string]int64
}

type change struct {
	store.Change
	user string // of an event
}

func (e *Expected) append(events []store.Event) (added int) {
	if e.histories == nil {
		e.histories = map[string][]store.Event{}
	}
	for _, event := range events {
		if at, found := e.deleted[event.User]; found && event.ID != "" && event.Time.Unix() < at {
			continue
		}
		if event.ID == "" || !slices.ContainsFunc(e.histories[event.User], func(old store.Event) bool { return old.ID == event.ID }) {
			e.histories[event.User], added = append(e.histories[event.User], event), added+1
			e.changes = append(e.changes, change{store.Change{
				Item: event.Item, Action: event.Action, Time: event.Time.Unix(), Key: learnt.Identity(event.User, event.Item, event.Time.Unix()),
			}, event.User})
		}
	}
	return added
}

func (e *Expected) delete(user string) {
	delete(e.histories, user)
	e.changes = append(slices.DeleteFunc(e.changes, func(c change) bool { return c.user == user }), change{Change: store.Change{Key: keyed.Hash(user)}})
	if e.deleted != nil {
		e.deleted[user] = time.Now().Unix()
	}
}

func (e *Expected) checkHistory(t *testing.T, s store.Store, user string, limit int) {
	t.Helper()
	var want []model.Event
	for _, event := range e.histories[user] {
		want = append(want, model.Event{Item: event.Item, Time: event.Time, Action: event.Action})
	}
	got, total, err := s.History(t.Context(), user, limit)
	if err != nil || total != len(want) || !slices.Equal(got, want[max(len(want)-limit, 0):]) {
		t.Fatalf("user %.20q has %d events, and the last %d are %.300s (%v); want %d", user, total, limit, fmt.Sprint(got), err, len(want))
	}
}

// Check compares every view of a store.
func (e *Expected) Check(t *testing.T, s store.Store) {
	t.Helper()
	got, want := map[string][]store.Event{}, map[string][]store.Event{}
	testkit.Check(t, s.Each(t.Context(), func(event store.Event) error {
		got[event.User] = append(got[event.User], event)
		return nil
	}))
	for user, events := range e.histories {
		e.checkHistory(t, s, user, 1<<20)
		for _, event := range events {
			event.ID = ""
			want[user] = append(want[user], event)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("Each gives other events, of %d users in place of %d", len(got), len(want))
	}
	counts := map[store.Change]int{}
	for _, change := range e.changes {
		counts[change.Change]++
	}
	for _, change := range journal(t, s, store.Cursor{}) {
		change.Stored = 0
		counts[change]--
	}
	for change, count := range counts {
		if count != 0 {
			t.Fatalf("the journal lacks %d of %.200s", count, fmt.Sprint(change))
		}
	}
}

func journal(t *testing.T, s store.Store, after store.Cursor) (all []store.Change) {
	for {
		changes, next, err := s.Changes(t.Context(), after)
		if testkit.Check(t, err); len(changes) == 0 {
			return all
		}
		all, after = append(all, changes...), next
	}
}

// awkward are ids that could be taken for each other, or for a part of a key or a pattern.
var awkward = []string{"u", "u1", "u\x00", "u\x00\x00\x00\x00\x01", "0108775", "108775", "*", "a b/c:{d}", "Zoë", strings.Repeat("x", store.MaxText)}

// Fill makes seeded random calls to a store.
func Fill(t *testing.T, s store.Store, calls, most int) *Expected {
	return fill(t, s, &Expected{deleted: map[string]int64{}}, calls, most)
}

// fill only works out the calls' result if the store is nil. The kept files were written by it, so it must not change.
func fill(t *testing.T, s store.Store, want *Expected, calls, most int) *Expected {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(texts []string) string { return texts[random.Uint64()%uint64(len(texts))] }
	for call := range calls {
		user, events := pick(awkward), make([]store.Event, random.Uint64()%uint64(most))
		for i := range events {
			bits := random.Uint64()
			events[i] = store.Event{
				User: pick([]string{user, user, pick(awkward)}), Item: pick(awkward[:9]), Action: pick([]string{"", "click", "4.5"}),
				ID: pick([]string{"", fmt.Sprint(bits % 200)}), Time: time.Unix(int64(bits>>33)-1e8, int64(bits>>8&1*(bits%1e9))),
			}
		}
		deleting, added := call%7 == 6, want.append(events)
		if deleting {
			want.delete(user)
		}
		if s == nil {
			continue
		}
		if got := testkit.Must(s.Append(t.Context(), events))(t); got != added {
			t.Fatalf("call %d added %d events, want %d", call, got, added)
		}
		if deleting {
			testkit.Check(t, s.Delete(t.Context(), user))
		}
		for _, limit := range []int{0, 1, 63, 64, 65, 1000} {
			want.checkHistory(t, s, user, limit)
		}
	}
	return want
}

func randomCalls(t *testing.T, open func() store.Store) {
	s, started := open(), time.Now()
	want := Fill(t, s, 60, 300)
	want.checkHistory(t, s, "nobody", 10)
	want.checkHistory(t, s, strings.Repeat("u", 1<<16+1), 10)
	testkit.Check(t, s.Close())
	if _, _, err := s.History(t.Context(), "u", 1); err == nil {
		t.Error("a closed store gives a history")
	}
	s = open()
	want.Check(t, s)
	if changes := journal(t, s, store.Cursor{Millis: started.UnixMilli() - 1}); len(changes) != len(want.changes) || changes[0].Stored < started.Unix() {
		t.Errorf("%d changes were made since the start, want %d", len(changes), len(want.changes))
	}
	if changes := journal(t, s, store.Cursor{Millis: time.Now().Add(time.Minute).UnixMilli()}); changes != nil {
		t.Errorf("%d changes lie in the future", len(changes))
	}
	enough := errors.New("enough")
	if err := s.Each(t.Context(), func(store.Event) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("a visitor's error became %v", err)
	}
}

func badBatch(t *testing.T, open func() store.Store) {
	s, good := open(), store.Event{User: "u", Item: "i", Time: time.Unix(5, 0)}
	for _, bad := range []store.Event{
		{Item: "i", Time: good.Time}, {User: "u", Time: good.Time}, {User: "u", Item: "i"},
		{User: "u", Item: "i", Time: time.Unix(1<<40, 0)}, {User: "u", Item: strings.Repeat("i", store.MaxText+1), Time: good.Time},
	} {
		_, err := s.Append(t.Context(), []store.Event{good, bad})
		testkit.Fails(t, err, "events[1]")
	}
	new(Expected).Check(t, s)
}

func racingRetries(t *testing.T, open func() store.Store) {
	s, want := open(), &Expected{}
	var events []store.Event
	for i := range 20 {
		events = append(events, store.Event{ID: fmt.Sprint(i), User: "u", Item: fmt.Sprint(i), Time: time.Unix(int64(i), 0)})
	}
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for batch := range slices.Chunk(events, 1+caller%3) {
				if _, err := s.Append(t.Context(), batch); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	want.append(events)
	want.Check(t, s)
}

func load(t *testing.T, open func() store.Store) {
	s, want := open(), &Expected{}
	var log []store.Event
	for i := range 9000 { // equal events come in pairs, and one lies across the end of a batch
		log = append(log, store.Event{User: fmt.Sprint("u", min((i+1)/3000, 2)), Item: fmt.Sprint(i/2%7, strings.Repeat("i", 40)), Time: time.Unix(int64(1.7e9)+int64(i+1)/6, 0)})
	}
	loads := func(added int) {
		t.Helper()
		if got := testkit.Must(store.Load(t.Context(), s, slices.Values(log)))(t); got != added {
			t.Fatalf("loading added %d events, want %d", got, added)
		}
		want.Check(t, s)
	}
	posted := log[0]
	posted.ID, posted.Action, posted.Time = "e", strings.Repeat("a", 200), posted.Time.Add(time.Millisecond)
	testkit.Must(s.Append(t.Context(), []store.Event{posted}))(t)
	want.append(append([]store.Event{posted}, log[1:]...))
	loads(len(log) - 1)
	loads(0)

	testkit.Check(t, s.Delete(t.Context(), "u2"))
	want.delete("u2")
	loads(0)
	log = append(log, store.Event{User: "u2", Item: "later", Time: time.Unix(time.Now().Unix()+60, 0)})
	loads(want.append(log[len(log)-1:]))
}

// CheckKept checks one of the stores that earlier releases wrote, and that it still knows its IDs and deleted users and can delete others.
func CheckKept(t *testing.T, s store.Store) {
	want := fill(t, nil, &Expected{}, 14, 100)
	want.Check(t, s)
	var again, deleted []store.Event
	for _, user := range awkward {
		again = append(again, slices.DeleteFunc(slices.Clone(want.histories[user]), func(e store.Event) bool { return e.ID == "" })...)
		if slices.Contains(want.changes, change{Change: store.Change{Key: keyed.Hash(user)}}) {
			deleted = append(deleted, store.Event{User: user, Item: "old", Time: time.Unix(1e9, 0)})
		}
	}
	added := testkit.Must(s.Append(t.Context(), again))(t) + testkit.Must(s.Merge(t.Context(), deleted))(t)
	if added != 0 || len(again) == 0 || len(deleted) == 0 {
		t.Errorf("%d were added of %d repeats and %d deleted events", added, len(again), len(deleted))
	}
	for _, user := range awkward {
		testkit.Check(t, s.Delete(t.Context(), user))
		want.delete(user)
		want.Check(t, s)
	}
}
