package eval

import (
	"encoding/json"
	"strconv"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/internal/modelfile"
)

func TestFingerprintsThatMatchByChanceAreNoLeak(t *testing.T) {
	const users, each = 80_000, 3
	events := make([]dataset.Event, users*each)
	for i := range events {
		events[i] = dataset.Event{User: strconv.Itoa(i / each), Item: strconv.Itoa(i % 1000)}
	}
	log := testkit.Must(dataset.FromEvents(events, dataset.Options{}))(t)
	split := testkit.Must(log.Split(dataset.HoldoutLast))(t)
	provenance := model.Provenance{Holdout: "last", Log: testkit.Must(json.Marshal(log.Options))(t)}
	for _, leaked := range []int{0, 30} {
		record := (*learnt.Record)(nil).With(EventsOf(log), func(chosen []bool, user int) []bool { return append(chosen, true, true, user < leaked) })
		states, matches := record.Find(EventsOf(log)), 0
		for user := range users {
			if states.At(user, each-1) == learnt.Present {
				matches++
			}
		}
		if matches == leaked {
			t.Fatal("no fingerprint matches by chance, so the log is too small")
		}
		if got, want := FindLeak(provenance, &modelfile.Contents{Learnt: record}, split).Targets, matches*min(leaked, 1); got != want {
			t.Errorf("with %d targets learnt, %d leak, want %d", leaked, got, want)
		}
	}
}
