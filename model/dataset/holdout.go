package dataset

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
	"github.com/transducer/transducer/model/internal/byuser"
)

// Holdout is a rule for keeping events out of training, to evaluate on: one of
// the constants, or a date such as "2011-12-01". A date holds out each distinct
// user, day and item from that day on, to be ranked from earlier days. Days are
// those of the log's time zone.
type Holdout string

const (
	// HoldoutAuto holds out the newest days, as [Split.Newest] chooses them. Training reports on them, and then learns them too.
	HoldoutAuto Holdout = "auto"
	// HoldoutLast holds out each user's last event, as the HSTU paper does.
	HoldoutLast Holdout = "last"
	// HoldoutLastTime holds out all events at each user's last time.
	HoldoutLastTime Holdout = "last-time"
	// HoldoutNone trains on everything.
	HoldoutNone Holdout = "none"
)

// ParseHoldout checks a hold-out, and spells a date as 2011-12-01. The empty string means [HoldoutLast].
func ParseHoldout(text string) (Holdout, error) {
	switch holdout := Holdout(text); holdout {
	case "":
		return HoldoutLast, nil
	case HoldoutAuto, HoldoutLast, HoldoutLastTime, HoldoutNone:
		return holdout, nil
	}
	day, err := Options{}.ParseTime(text)
	if err != nil || !timeparse.IsWholeDay(text) {
		return "", fmt.Errorf("unknown hold-out %q: it must be auto, last, last-time, none or a date such as 2024-01-31", text)
	}
	return Holdout(day.Format(time.DateOnly)), nil
}

// IsDate reports whether the hold-out is a date.
func (h Holdout) IsDate() bool { return h != "" && scan.IsDigit(h[0]) }

// Split is a log divided into events to train on and cases to evaluate.
type Split struct {
	Log     *Log
	Holdout Holdout
	// Cases are in the order of users, then of time. Held-out events with nothing before them make none.
	Cases []Case
	// Tied counts the cases whose target shares its time with the event before
	// it. Part of the target's basket is then in the history, which flatters a model.
	Tied int
	// Through is the newest time among the events to train on.
	Through int64
	// Rule is the one that chose the cases: Holdout, unless that is HoldoutAuto or the split was divided again.
	Rule Holdout
	// Validation is empty, or the rule by which [Split.Validate] chose the cases.
	Validation Holdout

	trainEvents []int32 // for each user
	isInner     bool    // whether it divides the training events of another
}

// Case asks for Targets, given History, at the time Now.
type Case struct {
	User    int
	History History // every earlier event; at least one
	Held    History // the events that follow it and are asked for
	Now     int64   // the time of the first of them
	Day     int64   // under a date, the first second of their day; else 0
	Targets []int32 // their distinct items; after Split.Targeting, of those that are targets
}

// Train returns the events of a user that may be trained on. There may be none.
func (s *Split) Train(user int) History {
	return s.Log.History(user).Slice(0, int(s.trainEvents[user]))
}

// Split divides the log. It shares the log's memory.
func (l *Log) Split(holdout Holdout) (*Split, error) {
	holdout, err := ParseHoldout(string(holdout))
	if err != nil {
		return nil, err
	}
	if !l.Timed && (holdout == HoldoutLastTime || holdout.IsDate()) {
		return nil, fmt.Errorf("the hold-out %s needs times, and this log has none", holdout)
	}
	split := &Split{Log: l, Holdout: holdout}
	if holdout == HoldoutAuto {
		split.divide(HoldoutNone, l.History)
		split = split.Newest()
		split.Validation, split.isInner = "", false
		return split, nil
	}
	split.divide(holdout, l.History)
	if holdout.IsDate() && len(split.Cases) == 0 {
		return nil, fmt.Errorf("the hold-out %s leaves nothing to evaluate: no user has events both before that day and from it on; the log runs from %s to %s UTC",
			holdout, dateTime(l.Summary.First), dateTime(l.Summary.Last))
	}
	return split, nil
}

// Validate divides the training events once more, for choosing settings and for
// stopping early. The result trains on less, and its cases and their histories
// hold nothing that s holds out. The rule is that of s applied again; for a
// date, the newest days before it; for none, last-time (without times, last).
func (s *Split) Validate() (*Split, error) {
	rule := s.Rule
	switch {
	case rule.IsDate():
		rule = s.newestDays()
	case rule == HoldoutNone && s.Log.Timed:
		rule = HoldoutLastTime
	case rule == HoldoutNone:
		rule = HoldoutLast
	}
	inner := &Split{Log: s.Log, Holdout: s.Holdout, Validation: rule, isInner: true}
	inner.divide(rule, s.Train)
	if len(inner.Cases) == 0 {
		return nil, errors.New("there is nothing to validate on: no user has enough events besides the held-out ones")
	}
	return inner, nil
}

// newestDays is the first of the fewest days that hold a fiftieth of the training
// events: enough to measure on, while a model still learns what sells now.
func (s *Split) newestDays() Holdout {
	const share = 50
	on, total := s.tallyDays()
	var first int64
	held := 0
	for _, first = range slices.Backward(slices.Sorted(maps.Keys(on))) {
		if held += on[first].events; held*share >= total {
			break
		}
	}
	return Holdout(time.Unix(first, 0).In(s.Log.zone).Format(time.DateOnly))
}

// Divide holds out more of the training events: each user's from the index that firstHeldOut returns.
// In a log with times they make a case for each day, as under a date.
func (s *Split) Divide(firstHeldOut func(user int, events History) int) *Split {
	inner := &Split{Log: s.Log, Holdout: s.Holdout, Rule: s.Holdout, isInner: true}
	inner.cut(s.Train, firstHeldOut, s.Log.Timed)
	return inner
}

// divide applies a rule to the given events of each user.
func (s *Split) divide(rule Holdout, events func(user int) History) {
	firstHeldOut := rule.cutter(s.Log.zone)
	s.Rule = rule
	s.cut(events, func(_ int, history History) int {
		if rule != HoldoutLast && rule != HoldoutLastTime {
			return firstHeldOut(history.Times)
		} else if last := s.Log.lastTarget(history); last >= 0 {
			return firstHeldOut(history.Times[:last+1])
		}
		return len(history.Times)
	}, rule.IsDate())
}

func (s *Split) cut(events func(user int) History, firstHeldOut func(user int, events History) int, byDay bool) {
	s.Through, s.trainEvents = s.Log.Summary.First, make([]int32, len(s.Log.Users))
	for user := range s.Log.Users {
		if history := events(user); len(history.Times) > 0 {
			s.trainEvents[user] = int32(firstHeldOut(user, history))
		}
	}
	for _, through := range byuser.Each(len(s.Log.Users), func() int64 { return s.Through }, func(through *int64, user int) {
		if times := s.Train(user).Times; len(times) > 0 {
			*through = max(*through, times[len(times)-1])
		}
	}) {
		s.Through = max(s.Through, *through)
	}
	s.setCases(len(s.Log.Users), func(user int, days *calendar, yield func(span)) {
		times := events(user).Times
		for cut := int(s.trainEvents[user]); cut < len(times); {
			end, day := len(times), int64(0)
			if byDay {
				var nextDay int64
				day, nextDay = days.around(times[cut])
				end, _ = slices.BinarySearch(times, nextDay)
			}
			if cut > 0 {
				yield(span{user, cut, end, day})
			}
			cut = end
		}
	})
}

// cutter returns a function that finds the first held-out event of a history.
func (h Holdout) cutter(zone *time.Location) func(times []int64) int {
	from := func(times []int64, moment int64) int {
		first, _ := slices.BinarySearch(times, moment)
		return first
	}
	switch h {
	case HoldoutLast:
		return func(times []int64) int { return len(times) - 1 }
	case HoldoutLastTime:
		return func(times []int64) int { return from(times, times[len(times)-1]) }
	case HoldoutNone:
		return func(times []int64) int { return len(times) }
	}
	day, _ := time.Parse(time.DateOnly, string(h)) // ParseHoldout spelled it
	start := startOfDay(day.Year(), day.Month(), day.Day(), zone)
	return func(times []int64) int { return from(times, start) }
}
