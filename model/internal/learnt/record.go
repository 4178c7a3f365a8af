// Package learnt records which events a model has learnt, so that each is learnt once, whenever it arrives.
package learnt

import (
	"cmp"
	"maps"
	"slices"

	"github.com/transducer/transducer/internal/keyed"
)

// exactEvents bounds a record's size: only the newest days that hold so many events keep a fingerprint of each.
const exactEvents = 1 << 22

// Record is a set of events, by UTC day. It never changes. A nil Record is empty.
type Record struct {
	days []day // the oldest first
}

// day describes the recorded events of one day.
type day struct {
	summary
	prints []uint32 // rising; nil if the day is only summarised
}

// summary tells whether two sets of a day's events are the same.
type summary struct {
	last   int64 // the newest time
	count  int64
	digest uint64
}

func (s *summary) add(time int64, print uint32) {
	if s.count == 0 || time > s.last {
		s.last = time
	}
	s.count++
	s.digest += keyed.Mix(uint64(print))
}

func dayOf(time int64) int64 {
	const seconds = 24 * 60 * 60
	return (time - (time%seconds+seconds)%seconds) / seconds
}

// State says what a record knows of an event.
type State uint8

// A summarised day whose events differ from the log's cannot say which of them it has.
const (
	Absent         State = iota
	PerhapsAbsent        // the log has more events on its day than the record
	PerhapsPresent       // it has no more
	Present
)

// Has takes the likelier side.
func (s State) Has() bool { return s >= PerhapsPresent }

// Find returns the state of each event of each user.
func (r *Record) Find(log Log) [][]State {
	states := perEvent[State](log)
	if r == nil {
		return states
	}
	type comparison struct {
		recorded *day
		logged   summary // of the events that are no newer than the recorded ones
	}
	days := make(map[int64]*comparison, len(r.days))
	for i := range r.days {
		days[dayOf(r.days[i].last)] = &comparison{recorded: &r.days[i]}
	}
	log.each(func(_, _ int, time int64, print uint32) {
		if c := days[dayOf(time)]; c != nil && time <= c.recorded.last {
			c.logged.add(time, print)
		}
	})
	log.each(func(user, event int, time int64, print uint32) {
		switch c, state := days[dayOf(time)], &states[user][event]; {
		case c == nil || time > c.recorded.last:
		case c.logged == c.recorded.summary:
			*state = Present
		case c.recorded.prints != nil:
			if _, found := slices.BinarySearch(c.recorded.prints, print); found {
				*state = Present
			}
		case c.logged.count > c.recorded.count:
			*state = PerhapsAbsent
		default:
			*state = PerhapsPresent
		}
	})
	return states
}

// With returns a record that also has the chosen events of a log. They may include some that it has.
func (r *Record) With(log Log, chosen func(user, event int) bool) *Record {
	return r.with(log, chosen, exactEvents)
}

func (r *Record) with(log Log, chosen func(user, event int) bool, exact int64) *Record {
	type change struct {
		day         // as it will be
		all summary // of the events that are chosen or recorded
	}
	changes, states := map[int64]*change{}, r.Find(log)
	if r != nil {
		for _, d := range r.days {
			d.prints = slices.Clip(d.prints)
			changes[dayOf(d.last)] = &change{day: d}
		}
	}
	isNew := func(user, event int) bool { return states[user][event] == Absent && chosen(user, event) }
	log.each(func(user, event int, time int64, print uint32) {
		if !states[user][event].Has() && !chosen(user, event) {
			return
		}
		c := changes[dayOf(time)]
		if c == nil {
			c = &change{day: day{prints: []uint32{}}}
			changes[dayOf(time)] = c
		}
		if c.all.add(time, print); isNew(user, event) {
			c.add(time, print)
		}
	})
	numbers := slices.Sorted(maps.Keys(changes))
	for _, number := range slices.Backward(numbers) {
		c := changes[number]
		if c.prints == nil && c.all.count > c.count {
			c.summary = c.all
		}
		if exact -= c.count; exact < 0 {
			c.prints = nil
		}
	}
	log.each(func(user, event int, time int64, print uint32) {
		if c := changes[dayOf(time)]; isNew(user, event) && c.prints != nil {
			c.prints = append(c.prints, print)
		}
	})
	grown := &Record{}
	for _, number := range numbers {
		d := changes[number].day
		if !slices.IsSorted(d.prints) {
			slices.Sort(d.prints)
		}
		grown.days = append(grown.days, d)
	}
	return grown
}

// Equal reports whether two records hold the same events.
func (r *Record) Equal(other *Record) bool {
	return r != nil && other != nil && slices.EqualFunc(r.days, other.days, func(a, b day) bool { return a.summary == b.summary })
}

// HasDay reports whether any event of a time's day is recorded.
func (r *Record) HasDay(time int64) bool {
	if r == nil {
		return false
	}
	_, found := slices.BinarySearchFunc(r.days, dayOf(time), func(d day, number int64) int { return cmp.Compare(dayOf(d.last), number) })
	return found
}
