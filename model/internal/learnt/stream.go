package learnt

import (
	"slices"

	"github.com/transducer/transducer/internal/keyed"
)

// Identity is what the fingerprints of equal events are made from. Event stores keep it, so it must never change.
func Identity(user, item string, time int64) uint64 {
	return keyed.Mix(keyed.Mix(keyed.Hash(user)+uint64(time)) + keyed.Hash(item))
}

// Matcher looks up events that come one at a time, in any order. A recorded event matches only once.
type Matcher struct {
	days map[int64]*matchedDay
}

type matchedDay struct {
	*day
	taken []bool // for each of prints
}

// Matcher starts with no event matched.
func (r *Record) Matcher() *Matcher {
	m := &Matcher{days: map[int64]*matchedDay{}}
	if r != nil {
		for i := range r.days {
			m.days[dayOf(r.days[i].last)] = &matchedDay{day: &r.days[i]}
		}
	}
	return m
}

// Match reports whether the record has an event. A day that is only summarised is taken to have every event up to its newest.
func (m *Matcher) Match(identity uint64, time int64) bool {
	d := m.days[dayOf(time)]
	switch {
	case d == nil || time > d.last:
		return false
	case d.prints == nil:
		return true
	case d.taken == nil:
		d.taken = make([]bool, len(d.prints))
	}
	for equal := uint64(0); ; equal++ {
		print := uint32(keyed.Mix(identity + equal))
		place, found := slices.BinarySearch(d.prints, print)
		if !found {
			return false
		}
		for ; place < len(d.prints) && d.prints[place] == print; place++ { // two events can share a fingerprint
			if !d.taken[place] {
				d.taken[place] = true
				return true
			}
		}
	}
}
