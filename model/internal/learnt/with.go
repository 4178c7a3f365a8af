package learnt

import (
	"maps"
	"math"
	"runtime"
	"slices"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model/internal/byuser"
)

// Choice appends to chosen whether each of a user's first events is chosen; the others are not. It is called on several goroutines.
type Choice func(chosen []bool, user int) []bool

// With returns a record that also has the chosen events of a log. They may include some that it has.
func (r *Record) With(log Log, choice Choice) *Record {
	return r.with(log.hashed(), choice, exactEvents)
}

// change is what a log does to a day.
type change struct {
	day         // as it will be
	all summary // of the events that are chosen or recorded
}

// adder looks at a log's events on one core.
type adder struct {
	printer
	days   byuser.Days[change]
	chosen []bool
	states []State
}

// choose fills in chosen and states for each of a user's events.
func (a *adder) choose(user, events int, choice Choice, states *States) {
	a.chosen = choice(a.chosen[:0], user)
	if a.chosen = append(a.chosen, make([]bool, events-len(a.chosen))...); states != nil {
		a.states = states.Append(a.states[:0], user, events)
	} else {
		a.states = append(a.states[:0], make([]State, events)...)
	}
}

func (a *adder) isNew(event int) bool { return a.chosen[event] && a.states[event] == Absent }

func (r *Record) with(log *hashedLog, choice Choice, exact int64) *Record {
	var states *States
	changes := map[int64]*change{}
	if r != nil {
		states = r.find(log)
		for _, d := range r.days {
			d.prints = slices.Clip(d.prints)
			changes[dayOf(d.last)] = &change{day: d}
		}
	}
	for _, a := range byuser.Each(len(log.Users), nil, func(a *adder, user int) {
		items, times := log.History(user)
		a.choose(user, len(times), choice, states)
		for event, print := range a.of(log, user, items, times) {
			if a.chosen[event] || a.states[event].Has() {
				c := a.days.At(dayOf(times[event]))
				if c.all.add(times[event], print); a.isNew(event) {
					c.add(times[event], print)
				}
			}
		}
	}) {
		for start, own := range a.days.All {
			if changes[start] == nil {
				changes[start] = &change{day: day{prints: []uint32{}}}
			}
			changes[start].join(own.summary)
			changes[start].all.join(own.all)
		}
	}
	starts, firstExact := slices.Sorted(maps.Keys(changes)), int64(math.MaxInt64)
	for _, start := range slices.Backward(starts) {
		c := changes[start]
		if c.prints == nil && c.all.count > c.count {
			c.summary = c.all
		}
		if exact -= c.count; exact < 0 {
			c.prints = nil
		} else if int64(len(c.prints)) < c.count && c.prints != nil {
			c.prints, firstExact = slices.Grow(c.prints, int(c.count)-len(c.prints)), start
		}
	}
	addPrints(changes, log, firstExact, choice, states)
	grown := &Record{days: make([]day, len(starts))}
	spread.Each(runtime.GOMAXPROCS(0), len(starts), func(_, i int) {
		if grown.days[i] = changes[starts[i]].day; !slices.IsSorted(grown.days[i].prints) {
			slices.Sort(grown.days[i].prints)
		}
	})
	return grown
}

// addPrints gives the days that keep fingerprints those of their new events, none of which is before a time.
func addPrints(changes map[int64]*change, log *hashedLog, from int64, choice Choice, states *States) {
	for _, a := range byuser.Each(len(log.Users), nil, func(a *adder, user int) {
		items, times := log.History(user)
		if len(times) == 0 || times[len(times)-1] < from {
			return
		}
		first, _ := slices.BinarySearch(times, from)
		a.choose(user, len(times), choice, states)
		for i, print := range a.of(log, user, items[first:], times[first:]) {
			if a.isNew(first + i) {
				c := a.days.At(dayOf(times[first+i]))
				c.prints = append(c.prints, print)
			}
		}
	}) {
		for start, own := range a.days.All {
			if c := changes[start]; c.prints != nil {
				c.prints = append(c.prints, own.prints...)
			}
		}
	}
}
