// Package eval measures models on held-out events. It asks them through their serving path, so that it measures what is served.
package eval

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/invalid"
)

// ErrNoTargets is the error of an evaluation that has nothing to measure.
var ErrNoTargets = errors.New("there is nothing to evaluate")

// Protocol says how targets are ranked.
type Protocol struct {
	Seen model.Seen
	// SeenWindow, if not 0, drops only the items of so many newest events, as the HSTU paper does.
	SeenWindow int
	// Listed is how much of each list coverage looks at; 0 leaves it out.
	Listed int
	// Actions are the model's. They say which events make an item seen, for the baselines too.
	Actions *features.Actions
}

// Set is an evaluation set: the targets of a split's cases, numbered in order.
type Set struct {
	Protocol
	Split    *dataset.Split
	Users    int
	Repeated []bool // whether the user had each target before

	first []int // case i has the targets first[i] to first[i+1]
}

// NewSet numbers a split's targets.
func NewSet(split *dataset.Split, protocol Protocol) *Set {
	s := &Set{Protocol: protocol, Split: split, first: make([]int, len(split.Cases)+1)}
	for i := range split.Cases {
		if i == 0 || split.Cases[i].User != split.Cases[i-1].User {
			s.Users++
		}
		s.first[i+1] = s.first[i] + len(split.Cases[i].Targets)
	}
	s.Repeated = make([]bool, s.first[len(split.Cases)])
	spread.Ranges(len(split.Cases), time.Duration(len(split.Cases))*200*time.Nanosecond, func(first, end int) {
		for i := first; i < end; i++ {
			markAmong(s.Repeated[s.first[i]:], split.Cases[i].Targets, split.Cases[i].History.Items)
		}
	})
	return s
}

// markAmong says of each target whether it is among some items.
func markAmong(marks []bool, targets, items []int32) {
	const few = 32
	if len(targets) <= few {
		for i, target := range targets {
			marks[i] = slices.Contains(items, target)
		}
		return
	}
	items = slices.Sorted(slices.Values(items))
	for i, target := range targets {
		_, marks[i] = slices.BinarySearch(items, target)
	}
}

// newOutcome has a place for each of a model's items, of which the catalogue can be recommended.
func (s *Set) newOutcome(items, catalogue int) *Outcome {
	o := &Outcome{Ranks: make([]int32, len(s.Repeated)), catalogue: catalogue}
	if s.Listed > 0 {
		o.bestPlaces = make([]int32, items)
	}
	return o
}

// ByRepetition divides ranks into those of targets that are new to the user, and the others.
func (s *Set) ByRepetition(o *Outcome) (fresh, repeated []int32) {
	fresh = make([]int32, 0, len(o.Ranks))
	for target, rank := range o.Ranks {
		if s.Repeated[target] {
			repeated = append(repeated, rank)
		} else {
			fresh = append(fresh, rank)
		}
	}
	return fresh, repeated
}

// day is the cases that are asked of one state of the counts.
type day struct {
	start int64 // 0 unless the hold-out is by date
	cases []int
}

func daysOf(split *dataset.Split) (days []day) {
	counts, places := map[int64]int{}, map[int64]int{}
	for i := range split.Cases {
		counts[split.Cases[i].Day]++
	}
	for place, start := range slices.Sorted(maps.Keys(counts)) {
		days, places[start] = append(days, day{start, make([]int, 0, counts[start])}), place
	}
	for i := range split.Cases {
		day := &days[places[split.Cases[i].Day]]
		day.cases = append(day.cases, i)
	}
	return days
}

// Request is what a service would ask about a case's user, with the newest so many events that the model knows, or all if that is 0.
func Request(log *dataset.Log, c *dataset.Case, known func(logItem int32) bool, newest int) model.Request {
	return requestIn(nil, log, c, known, newest)
}

// requestIn keeps the history in an empty slice, if that has room.
func requestIn(events []model.Event, log *dataset.Log, c *dataset.Case, known func(logItem int32) bool, newest int) model.Request {
	history, first := c.History, 0
	if newest > 0 {
		for first = len(history.Items); first > 0 && newest > 0; first-- {
			if known(history.Items[first-1]) {
				newest--
			}
		}
	}
	request := model.Request{History: slices.Grow(events, len(history.Items)-first), Now: momentOf(log, c.Now)}
	for i := first; i < len(history.Items); i++ {
		if item := history.Items[i]; known(item) {
			event := model.Event{Item: log.Items[item], Time: momentOf(log, history.Times[i])}
			if history.Actions != nil {
				event.Action = log.Actions[history.Actions[i]]
			}
			request.History = append(request.History, event)
		}
	}
	return request
}

func momentOf(log *dataset.Log, seconds int64) (moment time.Time) {
	if log.Timed {
		moment = time.Unix(seconds, 0)
	}
	return moment
}

// noKnownTarget is the error of a log whose ids are not the model's.
func noKnownTarget(split *dataset.Split, knownID string) error {
	return invalid.Errorf("%w: the model knows none of the log's targets; the log has ids such as %q, and the model such as %q",
		ErrNoTargets, split.Log.Items[split.Cases[0].Targets[0]], knownID)
}
