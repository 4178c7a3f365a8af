package dataset

import (
	"maps"
	"slices"
	"time"

	"github.com/transducer/transducer/model/internal/byuser"
)

// The newest days are held out until they are some and have enough cases, or a fair share of the events and some cases.
const (
	enoughCases = 2500
	someCases   = 200
	someDays    = 4 // since days differ more than users do
	fairShare   = 0.06
	// They stop short of mostShare or, while they have too few cases, of half.
	mostShare = 0.25
	// MinCases is the fewest that are worth measuring on.
	MinCases = 30
)

// Newest divides the training events once more, as a service meets them: it holds out the fewest newest days
// on which enough users come back. Where there are none, as in a log of one day or without times, it holds out each
// user's last time or else last event. If even that gives fewer than [MinCases], it holds out nothing.
func (s *Split) Newest() *Split {
	rules := []Holdout{HoldoutLast, HoldoutNone}
	if s.Log.Timed {
		rules = []Holdout{s.returningDays(), HoldoutLastTime, HoldoutLast, HoldoutNone}
	}
	var inner *Split
	for _, rule := range rules {
		inner = &Split{Log: s.Log, Holdout: s.Holdout, Validation: rule, isInner: true}
		if inner.divide(rule, s.Train); len(inner.Cases) >= MinCases {
			break
		}
	}
	return inner
}

// dayTally counts a day's events to train on, and the cases that they would make.
type dayTally struct{ events, cases int }

// tallyDays has each day by its first second, and counts all events.
func (s *Split) tallyDays() (on map[int64]dayTally, events int) {
	type core struct {
		days calendar
		on   byuser.Days[dayTally]
	}
	on = map[int64]dayTally{}
	for _, own := range byuser.Each(len(s.Log.Users), func() core { return core{days: calendar{zone: s.Log.zone}} }, func(own *core, user int) {
		var today *dayTally
		var end int64
		history, returned := s.Train(user), false // on a day that is not yet a case
		for i, moment := range history.Times {
			if i == 0 || moment >= end {
				var start int64
				start, end = own.days.around(moment)
				today, returned = own.on.At(start), i > 0
			}
			if returned && s.Log.IsTarget(history, i) {
				today.cases, returned = today.cases+1, false
			}
			today.events++
		}
	}) {
		for start, day := range own.on.All {
			on[start], events = dayTally{on[start].events + day.events, on[start].cases + day.cases}, events+day.events
		}
	}
	return on, events
}

// returningDays returns the first of the days to hold out, or HoldoutNone.
func (s *Split) returningDays() Holdout {
	on, total := s.tallyDays()
	rule, held, heldDays := HoldoutNone, dayTally{}, 0
	for _, start := range slices.Backward(slices.Sorted(maps.Keys(on))) {
		share := float64(held.events+on[start].events) / float64(total)
		if share > 0.5 || share > mostShare && held.cases >= MinCases {
			break
		}
		held = dayTally{held.events + on[start].events, held.cases + on[start].cases}
		rule = Holdout(time.Unix(start, 0).In(s.Log.zone).Format(time.DateOnly))
		if heldDays++; heldDays >= someDays && (held.cases >= enoughCases || share >= fairShare && held.cases >= someCases) {
			break
		}
	}
	return rule
}
