package storetest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/serve/store"
)

// Secret is in every item of the user whom [DeleteSecrets] deletes.
const Secret = "secret"

// DeleteSecrets stores a user's events among those of others, in every way, and then deletes the user.
func DeleteSecrets(t *testing.T, s store.Store) *Expected {
	want := &Expected{deleted: map[string]int64{}}
	for call := range 6 {
		var events []store.Event
		for i := range 1 + call*call*30 {
			event := store.Event{ID: fmt.Sprint(call, i), User: []string{"gone", "a", "z"}[i%3], Item: "plain", Time: time.Unix(int64(1.7e9+1000*call+i), 0)}
			if event.User == "gone" {
				event.Item = fmt.Sprint(Secret, i%5)
			}
			events = append(events, event)
		}
		testkit.Must([]func(context.Context, []store.Event) (int, error){s.Append, s.Merge}[call%2](t.Context(), events))(t)
		want.append(events)
	}
	testkit.Check(t, s.Delete(t.Context(), "gone"))
	want.delete("gone")
	return want
}

func deletion(t *testing.T, open func() store.Store) {
	s := open()
	want := DeleteSecrets(t, s)
	want.Check(t, s)

	// A retry does not bring an event back, and the user can.
	retried, later := store.Event{ID: "0 0", User: "gone", Item: Secret, Time: time.Unix(1.7e9, 0)}, store.Event{ID: "0 0", User: "gone", Item: "later", Time: time.Unix(time.Now().Unix(), 0)}
	if added := testkit.Must(s.Append(t.Context(), []store.Event{retried, later, later}))(t); added != 1 {
		t.Errorf("%d events were added", added)
	}
	want.append([]store.Event{later})
	want.Check(t, s)

	// Whatever shares a commit with a deletion, the journal has just the events that the histories have.
	var callers sync.WaitGroup
	for caller := range 6 {
		callers.Go(func() {
			for i := range 15 {
				_, err := s.Append(t.Context(), []store.Event{{User: fmt.Sprint("racer", i%2), Item: "raced", Time: retried.Time}})
				if caller == 0 && i < 10 && err == nil {
					err = s.Delete(t.Context(), "racer0")
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	stored := 0
	for _, user := range []string{"racer0", "racer1"} {
		_, total, err := s.History(t.Context(), user, 0)
		testkit.Check(t, err)
		stored += total
	}
	if raced := slices.DeleteFunc(journal(t, s, store.Cursor{}), func(c store.Change) bool { return c.Item != "raced" }); len(raced) != stored {
		t.Errorf("the journal has %d events, and the histories %d", len(raced), stored)
	}
}

func expiry(t *testing.T, open func() store.Store) {
	s := open()
	want, expirer := Fill(t, s, 30, 200), s.(store.Expirer)
	var many []store.Event
	for user := range 300 {
		many = append(many, store.Event{ID: "e", User: fmt.Sprint("old", user), Item: "i", Time: time.Unix(9, 0)})
	}
	testkit.Must(s.Append(t.Context(), many))(t)
	want.append(many)
	testkit.Check(t, expirer.TrimJournal(t.Context(), time.Now().Add(-time.Hour)))
	want.Check(t, s)

	time.Sleep(2 * time.Millisecond)
	cut, newest := time.Now(), []store.Event{{User: "u", Item: "newest", Time: time.Unix(1e9, 0)}}
	testkit.Must(s.Append(t.Context(), newest))(t)
	testkit.Check(t, expirer.TrimJournal(t.Context(), cut))
	want.changes = nil
	want.append(newest)
	want.Check(t, s)

	old := 0
	for user, events := range want.histories {
		want.histories[user] = slices.DeleteFunc(events, func(e store.Event) bool { return e.Time.Unix() < 1e9 })
		old += len(events) - len(want.histories[user])
	}
	for _, wanted := range []int{old, 0} {
		if removed := testkit.Must(expirer.Expire(t.Context(), time.Unix(1e9, 5)))(t); removed != wanted {
			t.Errorf("%d events were removed, want %d", removed, wanted)
		}
		want.Check(t, s)
	}
	// The IDs went with a user's last event, and a history that was cut can grow and be deleted.
	again := append(many[:1:1], slices.Repeat(newest, 70)...)
	if added := testkit.Must(s.Append(t.Context(), again))(t); added != want.append(again) {
		t.Errorf("%d events were added", added)
	}
	want.Check(t, s)
	testkit.Check(t, s.Delete(t.Context(), "u"))
	want.delete("u")
	want.Check(t, s)
}
