package dataset

import (
	"time"

	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/model/internal/byuser"
)

// Log holds every user's history. Users and items are numbered from 0 in the
// order of their ids, so the numbers do not depend on the order of rows or files.
// A Log must not be changed, and is safe for concurrent use.
type Log struct {
	Users   []string
	Items   []string   // those that occur in a history
	Labels  []string   // the newest label of each item; nil if there are none
	Actions []string   // the distinct actions, sorted; nil without an action column
	Columns [][]string // the distinct texts of each of Options.Columns, sorted; an empty cell is ""
	Timed   bool       // without times, every time is 0 and the order is the file's
	Options Options    // reads another log in the same way
	Summary Summary

	offsets []int // user u has events offsets[u] to offsets[u+1]
	events  History
	zone    *time.Location

	memory           int64
	space, caseSpace *spill.Space // nil for events on the heap

	targetActions []string // nil until Split.Targeting
	targets       []bool   // whether each of Actions is one; nil for all
}

// History is a run of one user's events, oldest first. Events at one time are
// in the order of Options.Order, and then of the file.
type History struct {
	Items   []int32 // indices into Log.Items
	Times   []int64 // Unix seconds
	Actions []int32 // indices into Log.Actions; nil if there are none
	Cells   []int32 // for each event, an index into each of Log.Columns; nil if there are none
}

// Slice returns the events from one index up to another, without copying them.
func (h History) Slice(from, to int) History {
	part := History{Items: h.Items[from:to:to], Times: h.Times[from:to:to]}
	if h.Actions != nil {
		part.Actions = h.Actions[from:to:to]
	}
	if len(h.Cells) > 0 {
		width := len(h.Cells) / len(h.Items)
		part.Cells = h.Cells[from*width : to*width : to*width]
	}
	return part
}

// Events is the number of events in all histories.
func (l *Log) Events() int {
	if l.offsets == nil {
		return 0
	}
	return l.offsets[len(l.offsets)-1]
}

// History returns a user's events without copying them, to be read only. There is at least one.
func (l *Log) History(user int) History {
	return l.events.Slice(l.offsets[user], l.offsets[user+1])
}

// RepeatShare is the share of events whose item the same user had before. After [Split.Targeting] it looks only at targets.
func (l *Log) RepeatShare() float64 {
	type tally struct {
		had             byuser.Items[bool]
		repeats, events int
	}
	repeats, events := 0, 0
	for _, own := range byuser.Each(len(l.Users), nil, func(own *tally, user int) {
		history := l.History(user)
		own.had.Reset(len(history.Items))
		for event, item := range history.Items {
			if !l.IsTarget(history, event) {
				continue
			}
			had := own.had.At(item)
			if own.events++; *had {
				own.repeats++
			}
			*had = true
		}
	}) {
		repeats, events = repeats+own.repeats, events+own.events
	}
	return float64(repeats) / float64(max(events, 1))
}
