// Package learnt records which events a model has learnt, so that each is learnt once, whenever it arrives.
package learnt

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model/internal/byuser"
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

func (s *summary) join(other summary) {
	if other.count > 0 && (s.count == 0 || other.last > s.last) {
		s.last = other.last
	}
	s.count, s.digest = s.count+other.count, s.digest+other.digest
}

// dayOf returns the first second of a time's day.
func dayOf(time int64) int64 {
	const daySeconds = 24 * 60 * 60
	if time < 0 {
		time -= daySeconds - 1
	}
	return time / daySeconds * daySeconds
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

// States has the state of each event of each user.
type States = byuser.Marks[State]

// Find reads the log on all cores.
func (r *Record) Find(log Log) *States {
	if r == nil {
		return byuser.Mark(len(log.Users), func(_ *struct{}, user int, states []State) []State {
			_, times := log.History(user)
			return append(states, make([]State, len(times))...)
		})
	}
	return r.find(log.hashed())
}

// comparison is of a recorded day with the log's.
type comparison struct {
	recorded *day    // nil if there is none
	logged   summary // of the events that are no newer than the recorded ones
	ready    bool
}

func (r *Record) find(log *hashedLog) *States {
	type core struct {
		printer
		days byuser.Days[comparison]
	}
	days := make(map[int64]comparison, len(r.days))
	for i := range r.days {
		days[dayOf(r.days[i].last)] = comparison{recorded: &r.days[i]}
	}
	// compared returns nil for an event that is newer than all that are recorded on its day.
	compared := func(own *core, time int64) *comparison {
		c := own.days.At(dayOf(time))
		if !c.ready {
			*c = days[dayOf(time)]
			c.ready = true
		}
		if c.recorded == nil || time > c.recorded.last {
			return nil
		}
		return c
	}
	for _, own := range byuser.Each(len(log.Users), nil, func(own *core, user int) {
		items, times := log.History(user)
		for event, print := range own.of(log, user, items, times) {
			if c := compared(own, times[event]); c != nil {
				c.logged.add(times[event], print)
			}
		}
	}) {
		for start, c := range own.days.All {
			sum := days[start]
			sum.logged.join(c.logged)
			days[start] = sum
		}
	}
	return byuser.Mark(len(log.Users), func(own *core, user int, states []State) []State {
		items, times := log.History(user)
		var prints []uint32
		for event, time := range times {
			state := Absent
			switch c := compared(own, time); {
			case c == nil:
			case c.logged == c.recorded.summary:
				state = Present
			case c.recorded.prints != nil:
				if prints == nil {
					prints = own.of(log, user, items, times)
				}
				if _, found := slices.BinarySearch(c.recorded.prints, prints[event]); found {
					state = Present
				}
			case c.logged.count > c.recorded.count:
				state = PerhapsAbsent
			default:
				state = PerhapsPresent
			}
			states = append(states, state)
		}
		return states
	})
}

// Equal reports whether two records hold the same events.
func (r *Record) Equal(other *Record) bool {
	return r != nil && other != nil && slices.EqualFunc(r.days, other.days, func(a, b day) bool { return a.summary == b.summary })
}

// HasDay reports whether any event of a time's day is recorded.
func (r *Record) HasDay(time int64) bool { return r.dayAt(time) != nil }

// Chance is how likely an event of a time that the record lacks is to have the fingerprint of one that it has.
func (r *Record) Chance(time int64) float64 {
	if d := r.dayAt(time); d != nil && time <= d.last {
		return float64(len(d.prints)) / (1 << 32)
	}
	return 0
}

func (r *Record) dayAt(time int64) *day {
	if r == nil {
		return nil
	}
	if i, found := slices.BinarySearchFunc(r.days, dayOf(time), func(d day, start int64) int { return cmp.Compare(dayOf(d.last), start) }); found {
		return &r.days[i]
	}
	return nil
}
