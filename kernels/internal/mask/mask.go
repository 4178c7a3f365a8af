// Package mask turns a checked [kernels.Batch] into what a back end needs: where each
// sequence lies, and each query's keys as a few spans. No kernel knows the rules of masks.
package mask

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/kernels"
)

// Far stands for an open side of a band. It is beyond any position, and its sum with one fits an int32.
const Far = 1 << 30

// Slot is one sequence's rows of a tensor: those from Start up to Used, then unused ones up to End.
type Slot struct {
	Start, Used, End int
}

// Len is the number of used rows.
func (s Slot) Len() int { return s.Used - s.Start }

func (s *Slot) set(slots *kernels.Slots, index int) {
	s.Start, s.End = int(slots.Offsets[index]), int(slots.Offsets[index+1])
	if s.Used = s.End; slots.Lengths != nil {
		s.Used = s.Start + int(slots.Lengths[index])
	}
}

// Sequence is one sequence of a batch.
type Sequence struct {
	Queries, Keys Slot
	Cached        int // keys that come before those of Keys
	Pages         []int32

	batch             *kernels.Batch
	contexts, targets int
}

// Count is the number of sequences in a batch.
func Count(batch *kernels.Batch) int { return max(len(batch.Queries.Offsets)-1, 0) }

// Of returns a sequence of a batch.
func Of(batch *kernels.Batch, index int) (s Sequence) {
	s.batch = batch
	s.Move(index)
	return s
}

// Move makes s another sequence of its batch. Copying what Of has just written would stall the processor.
func (s *Sequence) Move(index int) {
	batch, keys := s.batch, &s.batch.Queries
	if batch.Keys.Offsets != nil {
		keys = &batch.Keys
	}
	s.Queries.set(&batch.Queries, index)
	s.Keys.set(keys, index)
	if pages := &batch.Pages; pages.Offsets != nil {
		s.Cached, s.Pages = int(pages.Lengths[index]), pages.IDs[pages.Offsets[index]:pages.Offsets[index+1]]
	}
	if batch.Mask.Contexts != nil {
		s.contexts = int(batch.Mask.Contexts[index])
	}
	if batch.Mask.Targets != nil {
		s.targets = int(batch.Mask.Targets[index])
	}
}

// KeyCount is Lk.
func (s *Sequence) KeyCount() int { return s.Cached + s.Keys.Len() }

// Position is that of the sequence's query-th query.
func (s *Sequence) Position(query int) int {
	if s.batch.Mask.TopLeft {
		return query
	}
	return query + s.KeyCount() - s.Queries.Len()
}

// Band returns the part of a mask that shows position r the keys from r − before to r + after.
func Band(m *kernels.Mask) (before, after int) {
	before, after = Far, Far
	if m.Window != nil && m.Window.Before != kernels.Unbounded {
		before = min(m.Window.Before, Far)
	}
	if m.Window != nil && m.Window.After != kernels.Unbounded {
		after = min(m.Window.After, Far)
	}
	if m.Causal {
		after = 0
	}
	return before, after
}

// SpansPerQuery is the most spans that AppendVisible appends, or 0 if the Band is the whole mask.
func SpansPerQuery(batch *kernels.Batch) int {
	m := &batch.Mask
	switch {
	case len(m.Spans) > 0:
		return len(m.Spans) / int(batch.Queries.Offsets[Count(batch)])
	case m.Contexts != nil || m.Targets != nil || m.Lookback != nil:
		return 2
	}
	return 0
}

// AppendVisible appends the keys that the sequence's query-th query sees, as rising
// spans that are neither empty nor adjacent.
func (s *Sequence) AppendVisible(dst []kernels.Span, query int) []kernels.Span {
	m, first := &s.batch.Mask, len(dst)
	add := func(start, end int) {
		if start, end = max(start, 0), min(end, s.KeyCount()); start < end {
			dst = append(dst, kernels.Span{Start: int32(start), End: int32(end)})
		}
	}
	r, history := s.Position(query), s.KeyCount()-s.targets
	before, after := Band(m)
	start, end := r-before, r+after+1
	switch {
	case m.Lookback != nil:
		s.lookBack(r, add)
	case len(m.Spans) > 0:
		each := SpansPerQuery(s.batch)
		for _, span := range m.Spans[(s.Queries.Start+query)*each:][:each] {
			add(max(start, int(span.Start)), min(end, int(span.End)))
		}
	case r < s.contexts && s.contexts > 0:
		add(0, history)
		add(start, end)
	case r >= history:
		add(start, min(end, history))
		add(max(start, r-(r-history)%max(m.TargetGroup, 1)), end)
	default:
		add(start, end)
	}
	return dst[:first+Merge(dst[first:])]
}

// RankedAfter returns the length of the history if the mask is a ranker's plainest, and otherwise 0.
// Each position then sees itself, and the history up to itself.
func (s *Sequence) RankedAfter() (history int) {
	m := &s.batch.Mask
	if !m.Causal || m.Window != nil || m.Lookback != nil || len(m.Spans) > 0 || m.TopLeft || m.TargetGroup > 1 || s.contexts > 0 || s.Position(0) < 0 {
		return 0
	}
	return s.KeyCount() - s.targets
}

// lookBack adds the keys of position r under a [kernels.Lookback].
func (s *Sequence) lookBack(r int, add func(start, end int)) {
	if r < 0 {
		return
	}
	m, shift := &s.batch.Mask, max(s.contexts-1, 0)
	top := s.KeyCount() - shift - s.targets
	firstKeyOf := func(step int) int {
		switch {
		case step <= 0:
			return 0
		case step > top:
			return s.KeyCount()
		}
		return step + shift
	}
	step, reach := min(max(r-shift, 0), top), min(m.Lookback.Steps, Far)
	if reach == 0 || m.Lookback.FullRows > 0 && step >= top-m.Lookback.FullRows {
		reach = Far
	}
	if s.contexts > 0 && step == 0 {
		add(0, firstKeyOf(top))
	}
	add(firstKeyOf(step-reach), firstKeyOf(step))
	add(r, r+1)
	if !m.Causal {
		add(firstKeyOf(step+1), firstKeyOf(step+reach+1))
	}
}

// Merge sorts spans and joins those that touch. It returns how many are left.
func Merge(spans []kernels.Span) int {
	if len(spans) > 2 || len(spans) == 2 && spans[1].Start < spans[0].Start { // each query of a batch comes here, mostly with two in order
		slices.SortFunc(spans, func(a, b kernels.Span) int { return cmp.Compare(a.Start, b.Start) })
	}
	kept := 0
	for _, span := range spans {
		if kept > 0 && span.Start <= spans[kept-1].End {
			spans[kept-1].End = max(spans[kept-1].End, span.End)
		} else {
			spans[kept] = span
			kept++
		}
	}
	return kept
}
