package synthetic

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/model/dataset"
)

func TestASeedFixesALogInOrderOfTime(t *testing.T) {
	for _, kind := range Kinds {
		for _, users := range []int{3, 100} {
			events := kind.Generate(1, users)
			if !reflect.DeepEqual(events, kind.Generate(1, users)) || reflect.DeepEqual(events, kind.Generate(2, users)) {
				t.Errorf("%s does not follow its seed", kind.Name)
			}
			if !slices.IsSortedFunc(events, func(a, b dataset.Event) int { return a.Time.Compare(b.Time) }) || !events[len(events)-1].Time.Before(End) {
				t.Errorf("%s is out of order", kind.Name)
			}
			if _, err := dataset.FromEvents(events, dataset.Options{}); err != nil {
				t.Errorf("%s: %v", kind.Name, err)
			}
		}
	}
}

// statistics returns shares of the events, but for "events a user" and the two shares of users.
func statistics(events []dataset.Event) map[string]float64 {
	const day = 24 * time.Hour
	s, share := map[string]float64{}, 1/float64(len(events))
	tally := func(name string, is bool) {
		if is {
			s[name] += share
		}
	}
	histories, counts, first := map[string][]dataset.Event{}, map[string]int{}, map[string]time.Time{}
	for _, e := range events {
		if counts[e.Item]++; counts[e.Item] == 1 {
			first[e.Item] = e.Time
		}
		past := histories[e.User]
		same := func(p dataset.Event) bool { return p.Item == e.Item }
		tally("repeats", slices.ContainsFunc(past, same))
		tally("among the last 5", slices.ContainsFunc(past[max(0, len(past)-5):], same))
		tally("item under a day old", e.Time.Sub(first[e.Item]) < day)
		if len(past) > 0 {
			gap := e.Time.Sub(past[len(past)-1].Time)
			tally("tied", gap == 0)
			tally("in a burst", gap > 0 && gap < 15*time.Minute)
		}
		histories[e.User] = append(past, e)
	}
	var lengths []int
	users, middle := float64(len(histories)), events[len(events)/2].Time
	for _, history := range histories {
		lengths = append(lengths, len(history))
		if history[len(history)-1].Time.Sub(history[0].Time) > day/2 {
			s["users who return"] += 1 / users
		}
		if history[0].Time.After(middle) {
			s["users who join late"] += 1 / users
		}
	}
	topTenth := func(sizes []int) (sum float64) {
		slices.Sort(sizes)
		for _, n := range sizes[len(sizes)*9/10:] {
			sum += float64(n) * share
		}
		return sum
	}
	s["events a user"] = float64(len(events)) / users
	s["top tenth of users"], s["top tenth of items"] = topTenth(lengths), topTenth(slices.Collect(maps.Values(counts)))
	for _, e := range events[len(events)/2:] {
		if counts[e.Item] >= 20 && first[e.Item].After(middle) {
			s["late hits"] += share
		}
	}
	return s
}

func TestEachKindHasItsStatistics(t *testing.T) {
	type ranges map[string][2]float64
	wants := map[string]ranges{
		"groceries": {"events a user": {50, 75}, "repeats": {0.3, 0.55}, "tied": {0.8, 0.95}},
		"checkins":  {"events a user": {40, 60}, "repeats": {0.55, 0.8}, "among the last 5": {0.35, 0.65}, "tied": {0, 0.01}},
		"news":      {"events a user": {14, 21}, "repeats": {0, 0}, "item under a day old": {0.8, 1}, "in a burst": {0.45, 0.75}},
		"sessions":  {"events a user": {4, 6}, "repeats": {0.1, 0.3}, "users who return": {0.08, 0.22}, "in a burst": {0.65, 0.85}},
		"films":     {"events a user": {10, 15}, "repeats": {0, 0}, "late hits": {0.03, 0.25}},
		"noise":     {"events a user": {11, 19}, "repeats": {0.01, 0.2}, "late hits": {0, 0}, "in a burst": {0, 0.05}},
	}
	for _, kind := range Kinds {
		want := ranges{"top tenth of users": {0.25, 0.6}, "top tenth of items": {0.3, 0.8}, "users who join late": {0.1, 0.6}}
		maps.Copy(want, wants[kind.Name])
		for seed := range uint64(2) {
			got := statistics(kind.Generate(seed, 800))
			for name, bounds := range want {
				if got[name] < bounds[0] || got[name] > bounds[1] {
					t.Errorf("%s, seed %d: %s is %.3f, want %v", kind.Name, seed, name, got[name], bounds)
				}
			}
		}
	}
}
