package learnt

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/weights"
)

type event struct {
	user, item int32
	time       int64
}

// logOf returns a log of events, and the event at each place in it.
func logOf(events []event) (Log, [][]event) {
	byUser := make([][]event, 20)
	for _, e := range slices.SortedStableFunc(slices.Values(events), func(a, b event) int { return cmp.Compare(a.time, b.time) }) {
		byUser[e.user] = append(byUser[e.user], e)
	}
	log := Log{History: func(user int) (items []int32, times []int64) {
		for _, e := range byUser[user] {
			items, times = append(items, e.item), append(times, e.time)
		}
		return items, times
	}}
	for i := range byUser {
		log.Users, log.Items = append(log.Users, fmt.Sprint("u", i)), append(log.Items, fmt.Sprint(i))
	}
	return log, byUser
}

// randomEvents lie on ten days around 1970, and many are equal.
func randomEvents(random *rand.Rand, count int) (events []event) {
	for range count {
		events = append(events, event{random.Int32N(20), random.Int32N(3), (random.Int64N(20) - 10) * 43200})
	}
	return events
}

func allOf(log Log) Choice {
	return func(chosen []bool, user int) []bool {
		items, _ := log.History(user)
		return append(chosen, slices.Repeat([]bool{true}, len(items))...)
	}
}

func lacking(r *Record, events []event) map[event]int {
	log, placed := logOf(events)
	counts := map[event]int{}
	states := r.Find(log)
	for user, events := range placed {
		for i, e := range events {
			if !states.At(user, i).Has() {
				counts[e]++
			}
		}
	}
	return counts
}

func TestEachEventIsNewOnceWheneverItArrives(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var record *Record
		var events []event
		for range 5 {
			arrived, want := randomEvents(random, random.IntN(200)), map[event]int{}
			for _, e := range arrived {
				want[e]++
			}
			events = append(events, arrived...)
			if got := lacking(record, events); !maps.Equal(got, want) {
				t.Fatalf("the record lacks %v, want %v", got, want)
			}
			log, _ := logOf(events)
			tensors := map[string]weights.Tensor{}
			record.With(log, allOf(log)).Store(tensors, "r")
			record = testkit.Must(Load(tensors, "r"))(t)
			if got := lacking(record, events[len(events)/2:]); len(got) > 0 {
				t.Fatalf("of a part of its log, the record lacks %v", got)
			}
		}
	}
}

func TestASummarisedDayThatGrowsIsLearntAgain(t *testing.T) {
	events := randomEvents(rand.New(rand.NewPCG(3, 4)), 500)
	log, _ := logOf(events)
	record := (*Record)(nil).with(log.hashed(), allOf(log), 120)
	if record.days[0].prints != nil || record.days[9].prints == nil || len(lacking(record, events)) > 0 {
		t.Fatalf("the record is %+v", record)
	}
	late, later := event{1, 7, -10 * 43200}, event{1, 7, -6*43200 - 1}
	events = append(events, late, later)
	got := lacking(record, events)
	for _, e := range events {
		if want := dayOf(e.time) == dayOf(late.time) || e == later; (got[e] > 0) != want {
			t.Errorf("%v is new %d times", e, got[e])
		}
	}
	log, _ = logOf(events)
	if got := lacking(record.with(log.hashed(), allOf(log), 120), events); len(got) > 0 {
		t.Errorf("the record still lacks %v", got)
	}
}

func TestDamagedRecordsAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		days   []int64
		prints []byte
	}{
		"a ragged table":     {[]int64{0, 1, 0}, nil},
		"a count too large":  {[]int64{0, 1 << 40, 0, 1}, []byte{1}},
		"a day twice":        {[]int64{0, 1, 0, 0, 1, 1, 0, 0}, nil},
		"a cut fingerprint":  {[]int64{0, 1, 0, 1}, []byte{0x80}},
		"a sum past 32 bits": {[]int64{0, 2, 0, 1}, []byte{0xFF, 0xFF, 0xFF, 0xFF, 0x0F, 1}},
		"spare fingerprints": {[]int64{0, 1, 0, 1}, []byte{1, 1}},
	} {
		if _, err := Load(map[string]weights.Tensor{"r.days": weights.FromInt64(c.days), "r.fingerprints": weights.FromBytes(c.prints)}, "r"); err == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}

func TestFingerprintsCountEqualEventsInMomentsOfAnySize(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, count := range []int{1000, 12_000} {
		log, placed := logOf(randomEvents(random, count))
		var p printer
		for user, events := range placed {
			items, times := log.History(user)
			before := map[event]uint64{}
			for i, got := range p.of(log.hashed(), user, items, times) {
				e := events[i]
				if want := uint32(keyed.Mix(Identity(log.Users[user], log.Items[e.item], e.time) + before[e])); got != want {
					t.Fatalf("event %d of user %d has the fingerprint %x, want %x", i, user, got, want)
				}
				before[e]++
			}
		}
	}
}
