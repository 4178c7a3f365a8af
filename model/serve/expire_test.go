package serve

import (
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve/store"
)

func changesIn(t *testing.T, events store.Store) int {
	changes, _, err := events.Changes(t.Context(), store.Cursor{})
	testkit.Check(t, err)
	return len(changes)
}

func TestTheJournalKeepsWhatAModelHasNotCounted(t *testing.T) {
	events := inFolder(t)
	testkit.Must(events.Append(t.Context(), rush(countedThrough(t)+60, "a")))(t)
	time.Sleep(5 * time.Millisecond)
	r := startWith(t, Options{Store: events, KeepJournal: time.Millisecond}, shopBlend)
	testkit.Check(t, r.trimJournal(t.Context(), events.(store.Expirer)))
	if changes := changesIn(t, events); changes != 60 {
		t.Fatalf("the journal has %d changes", changes)
	}
	newer := counting(t, []store.Event{{User: "u", Item: "0305", Time: time.Now().Add(2 * maxAhead)}})
	testkit.Check(t, newer.Save(t.Context(), r.path, model.SaveOptions{}))
	testkit.Check(t, r.Reload())
	r.until(func() bool { return changesIn(t, events) == 0 })
	if _, total, err := events.History(t.Context(), "a0", 0); total == 0 {
		t.Errorf("a history went with the journal: %v", err)
	}
}

func TestOldEventsExpireOnlyIfAsked(t *testing.T) {
	events := inFolder(t)
	testkit.Must(events.Append(t.Context(), []store.Event{{User: "u", Item: "0101", Time: time.Unix(5, 0)}, {User: "u", Item: "0305", Time: time.Now()}}))(t)
	startWith(t, Options{Store: events}, shopBlend).get("/v1/events", 200, "0101", "0305")
	r := startWith(t, Options{Store: events, KeepEvents: time.Hour}, shopBlend)
	r.awaitMetric("expired_events_total 1")
	if history, _, err := events.History(t.Context(), "u", 9); len(history) != 1 || history[0].Item != "0305" {
		t.Errorf("the history is %v, %v", history, err)
	}
	_, err := New(r.model, Options{KeepEvents: time.Hour})
	testkit.Fails(t, err, "Options.Store")
}
