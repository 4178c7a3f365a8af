// Package synthetic invents logs of the kinds that recommenders are run on, for tests. A seed and a number
// of users fix a log; the catalogue grows with the users, and the period does not. Every log has
// heavy-tailed activity and users who join late, is in order of time, and ends before End.
package synthetic

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/transducer/transducer/model/dataset"
)

// Kinds lists the generators.
var Kinds = []struct {
	Name     string
	Generate func(seed uint64, users int) []dataset.Event
}{
	{"groceries", Groceries},
	{"checkins", CheckIns},
	{"news", News},
	{"sessions", Sessions},
	{"films", Films},
	{"noise", Noise},
}

// End is the midnight at which every log stops.
var End = time.Date(2025, time.July, 1, 0, 0, 0, 0, time.UTC)

// Times within the package are days since the log's first midnight.
const (
	hour   = 1.0 / 24
	minute = hour / 60
	second = minute / 60
)

type row struct {
	user, item int
	at         float64
	action     string
}

// world is a log in the making.
type world struct {
	*rand.Rand
	days float64
	rows []row
}

func newWorld(seed uint64, days float64) *world {
	return &world{Rand: rand.New(rand.NewPCG(seed, uint64(days))), days: days}
}

func (w *world) add(user, item int, at float64) { w.act(user, item, at, "") }

func (w *world) act(user, item int, at float64, action string) {
	if at >= 0 && at < w.days {
		w.rows = append(w.rows, row{user, item, at, action})
	}
}

func (w *world) events(users, items int) []dataset.Event {
	events, _ := w.named(users, items)
	return events
}

// named returns the events and each item's id. It shuffles the ids, so that their order says nothing of popularity or age.
func (w *world) named(users, items int) ([]dataset.Event, []string) {
	names := func(prefix string, n int) []string {
		names := make([]string, n)
		for i, id := range w.Perm(n) {
			names[i] = prefix + strconv.Itoa(id+1)
		}
		return names
	}
	userNames, itemNames := names("u", users), names("i", items)
	// Ties are broken by id, so that a basket's order does not show why each item is in it.
	slices.SortFunc(w.rows, func(a, b row) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Or(cmp.Compare(a.user, b.user), cmp.Compare(itemNames[a.item], itemNames[b.item]))
	})
	start := End.AddDate(0, 0, -int(w.days))
	events := make([]dataset.Event, len(w.rows))
	for i, r := range w.rows {
		events[i] = dataset.Event{User: userNames[r.user], Item: itemNames[r.item], Action: r.action, Time: start.Add(time.Duration(r.at/second) * time.Second)}
	}
	return events, itemNames
}

// stay returns when a user joins and leaves. Half are there from the start, and a quarter drift away.
func (w *world) stay() (from, until float64) {
	until = w.days
	if w.chance(0.5) {
		from = w.Float64() * w.days
	}
	if w.chance(0.25) {
		until = min(until, from+w.ExpFloat64()*w.days/3)
	}
	return from, until
}

// visits returns the times, in order, of a user who comes every gap days on average, and at least once.
func (w *world) visits(gap float64) []float64 {
	from, until := w.stay()
	var times []float64
	for at := from + w.Float64()*min(gap, until-from); at < until; at += w.ExpFloat64() * gap {
		times = append(times, w.daytime(at))
	}
	slices.Sort(times)
	return times
}

// daytime returns a waking hour on the day of at.
func (w *world) daytime(at float64) float64 {
	return math.Floor(at) + (6+9*(w.Float64()+w.Float64()))*hour
}

// grown returns a catalogue's size, which grows more slowly than its audience.
func grown(users int, scale, power float64) int {
	return int(scale * math.Pow(float64(max(users, 10)), power))
}
