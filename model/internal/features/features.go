// Package features is the one path from a user's events to a network's input.
// Training, evaluation, serving and the KV cache all take it:
//
//	Events ─ Spec.Readable ─► Events ─ Window ─► Sequence ─ Inputs.Fill ─► a plan's tokens
package features

import (
	"bytes"
	"slices"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model/internal/vocab"
)

// Spec says what a model reads of events.
type Spec struct {
	Vocabulary *vocab.Vocabulary
	Schema     *Schema  // nil unless the model is a ranker
	Actions    *Actions // nil unless a retrieval model reads actions
	MaxLen     int
	Slack      int  // of a full window, the most events that are skipped
	Timed      bool // whether it was trained with times
	// Described, unless nil, reports whether an item has features, which stand for it if it is untrained.
	Described func(item int32) bool
}

// Unknown stands for an item that a model lacks, and for an action or a context that is not given.
const Unknown = -1

// Events are some of a user's, oldest first, as a log's history has them.
type Events struct {
	Items   []int32 // in the model's numbers, or Unknown
	Times   []int64 // Unix seconds
	Actions []int32 // nil, or one an event
	Cells   []int32 // nil, or equally many an event
}

// Readable returns the events that the network reads, as it reads them. If that changes them, it does so in their own memory.
func (s *Spec) Readable(events Events) Events {
	if !s.Timed && slices.ContainsFunc(events.Times, func(time int64) bool { return time != 0 }) {
		clear(events.Times)
	}
	if s.ReadsAll() {
		return s.Known(events)
	}
	return events.keep(s.Reads)
}

// Known returns the events of the model's items, which a blend reads. It works in their own memory.
func (s *Spec) Known(events Events) Events {
	if !slices.Contains(events.Items, Unknown) { // the usual case, which every request pays for
		return events
	}
	return events.keep(func(item int32) bool { return item != Unknown })
}

// Reads reports whether the network reads the events of an item.
func (s *Spec) Reads(item int32) bool {
	return item != Unknown && (!s.Vocabulary.IsUntrained(item) || s.Described != nil && s.Described(item))
}

// ReadsAll reports whether it is sure to read those of every item in the vocabulary.
func (s *Spec) ReadsAll() bool { return s.Vocabulary.Untrained == nil }

// keep moves the events of some items up, and drops the others.
func (e Events) keep(wanted func(item int32) bool) Events {
	kept := 0
	for kept < len(e.Items) && wanted(e.Items[kept]) {
		kept++
	}
	if kept == len(e.Items) {
		return e
	}
	width := len(e.Cells) / len(e.Items)
	for i := kept + 1; i < len(e.Items); i++ {
		if !wanted(e.Items[i]) {
			continue
		}
		e.Items[kept], e.Times[kept] = e.Items[i], e.Times[i]
		if e.Actions != nil {
			e.Actions[kept] = e.Actions[i]
		}
		copy(e.Cells[kept*width:], e.Cells[i*width:][:width])
		kept++
	}
	return Events{e.Items[:kept], e.Times[:kept], e.Actions[:min(kept, len(e.Actions))], e.Cells[:kept*width]}
}

// Window returns what the network reads to predict what follows the first end of some
// readable events, at the time now: the newest MaxLen of them, less any slack.
func (s *Spec) Window(events Events, end int, now int64) Sequence {
	first := 0
	if end >= s.MaxLen {
		first = anchor(events, end-s.MaxLen, min(s.Slack, s.MaxLen/2))
	}
	window := Sequence{Items: events.Items[first:end], Times: events.Times[first:end]}
	if events.Actions != nil {
		window.Actions = events.Actions[first:end]
	}
	if s.Timed {
		window.Now = now
	}
	return window
}

// anchor returns the event with the least hash, of the first and so many after it. As a window slides, that stays
// the same event for about half as many steps, however much older history a caller sends.
func anchor(events Events, first, slack int) int {
	hash := func(i int) uint64 { return keyed.Mix(uint64(events.Times[i])<<32 + uint64(events.Items[i])) }
	best, least := first, hash(first)
	for i := first + 1; i <= first+slack; i++ {
		if h := hash(i); h < least {
			best, least = i, h
		}
	}
	return best
}

// Sequence is what a network reads of one user, oldest first.
type Sequence struct {
	Items []int32 // numbered from 0
	Times []int64 // Unix seconds
	Now   int64   // when the next event happens

	Actions   []int32     // of each event, or Unknown; nil in a model that reads none
	Appended  []Candidate // a ranker's: a row each, after those of the events
	AnyAction bool        // only in training: the rows predict the next event, whatever its action

	Paging
}

// Rows counts the events that are not cached, and the candidates.
func (s *Sequence) Rows() int { return len(s.Items) - s.Cached + len(s.Appended) }

// SharedPrefix counts the leading events that a network reads alike in two sequences.
func (s *Sequence) SharedPrefix(other *Sequence) int {
	same := min(commonPrefix(s.Items, other.Items), commonPrefix(s.Times, other.Times))
	if other.Actions != nil {
		same = min(same, commonPrefix(s.Actions, other.Actions))
	}
	return same
}

// CopyPrefix makes s the first events of another sequence, in memory of its own. So many of them are known to be the same already.
func (s *Sequence) CopyPrefix(from *Sequence, same, events int) {
	s.Items, s.Times = append(s.Items[:same], from.Items[same:events]...), append(s.Times[:same], from.Times[same:events]...)
	if from.Actions != nil {
		s.Actions = append(s.Actions[:same], from.Actions[same:events]...)
	}
}

func commonPrefix[E int32 | int64](a, b []E) (same int) {
	const stretch = 64 // which is compared in vectors
	most := min(len(a), len(b))
	for same+stretch <= most && bytes.Equal(number.View[byte](a[same:][:stretch]), number.View[byte](b[same:][:stretch])) {
		same += stretch
	}
	for same < most && a[same] == b[same] {
		same++
	}
	return same
}
