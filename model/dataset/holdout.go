package dataset

import (
	"errors"
	"fmt"
	"slices"
)

// Holdout is a rule for keeping events out of training, to evaluate on.
type Holdout string

const (
	// HoldoutLast holds out each user's last event, as the HSTU paper does.
	HoldoutLast Holdout = "last"
	// HoldoutLastTime holds out all events at each user's last time.
	HoldoutLastTime Holdout = "last-time"
	// HoldoutNone trains on everything.
	HoldoutNone Holdout = "none"
)

// ParseHoldout checks a hold-out's name. The empty string means [HoldoutLast].
func ParseHoldout(text string) (Holdout, error) {
	switch holdout := Holdout(text); holdout {
	case "":
		return HoldoutLast, nil
	case HoldoutLast, HoldoutLastTime, HoldoutNone:
		return holdout, nil
	}
	return "", fmt.Errorf("unknown hold-out %q: it must be last, last-time or none", text)
}

// Split is a log divided into events to train on and cases to evaluate.
type Split struct {
	Log     *Log
	Holdout Holdout
	Cases   []Case // a user with nothing before the held-out events has none
	// Tied counts the cases whose target shares its time with the event before
	// it. Part of the target's basket is then in the history, which flatters a model.
	Tied int
	// Through is the newest time among the events to train on.
	Through int64

	trainEvents []int // for each user
}

// Case asks for Targets, given History, at the time Now.
type Case struct {
	User    int
	History History // every earlier event; at least one
	Now     int64
	Targets []int32 // distinct
}

// Train returns the events of a user that may be trained on. There may be none.
func (s *Split) Train(user int) History {
	return s.Log.History(user).slice(0, s.trainEvents[user])
}

// Split divides the log. It shares the log's memory.
func (l *Log) Split(holdout Holdout) (*Split, error) {
	holdout, err := ParseHoldout(string(holdout))
	if err != nil {
		return nil, err
	}
	if holdout == HoldoutLastTime && !l.Timed {
		return nil, errors.New("the hold-out last-time needs times, and this log has none")
	}
	split := &Split{Log: l, Holdout: holdout, Through: l.Summary.First, trainEvents: make([]int, len(l.Users))}
	for user := range l.Users {
		history := l.History(user)
		cut := holdout.firstHeldOut(history.Times)
		split.trainEvents[user] = cut
		if cut == 0 {
			continue
		}
		split.Through = max(split.Through, history.Times[cut-1])
		if cut == len(history.Items) {
			continue
		}
		if l.Timed && history.Times[cut] == history.Times[cut-1] {
			split.Tied++
		}
		split.Cases = append(split.Cases, Case{
			User:    user,
			History: history.slice(0, cut),
			Now:     history.Times[cut],
			Targets: distinct(history.Items[cut:]),
		})
	}
	return split, nil
}

func (h Holdout) firstHeldOut(times []int64) int {
	switch h {
	case HoldoutLast:
		return len(times) - 1
	case HoldoutLastTime:
		first, _ := slices.BinarySearch(times, times[len(times)-1])
		return first
	}
	return len(times)
}

func distinct(items []int32) []int32 {
	if len(items) == 1 {
		return items
	}
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
