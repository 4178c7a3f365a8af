package reference

import "github.com/transducer/transducer/kernels"

// Sequence is one sequence of a [kernels.Batch].
type Sequence struct {
	Index                int
	FirstQuery, FirstKey int // rows of Q, and of K and V
	Queries, Keys        int // Lq and Lk
	Cached               int // how many of the keys lie in Pages
	Pages                []int32

	mask              *kernels.Mask
	contexts, targets int
	spansPerRow       int
	topLeft           bool
}

// Sequences lists those of a consistent batch.
func Sequences(batch kernels.Batch) []Sequence {
	queries, keys := batch.Queries, batch.Keys
	if keys.Offsets == nil {
		keys = queries
	}
	sequences := make([]Sequence, max(len(queries.Offsets)-1, 0))
	for b := range sequences {
		s := Sequence{
			Index: b, FirstQuery: int(queries.Offsets[b]), FirstKey: int(keys.Offsets[b]), Queries: usedRows(queries, b),
			Cached: countOf(batch.Pages.Lengths, b), mask: &batch.Mask, topLeft: batch.Mask.TopLeft,
			contexts: countOf(batch.Mask.Contexts, b), targets: countOf(batch.Mask.Targets, b),
			spansPerRow: len(batch.Mask.Spans) / max(int(queries.Offsets[len(sequences)]), 1),
		}
		s.Keys = s.Cached + usedRows(keys, b)
		if pages := batch.Pages; pages.Offsets != nil {
			s.Pages = pages.IDs[pages.Offsets[b]:pages.Offsets[b+1]]
		}
		sequences[b] = s
	}
	return sequences
}

func usedRows(slots kernels.Slots, b int) int {
	if slots.Lengths != nil {
		return int(slots.Lengths[b])
	}
	return int(slots.Offsets[b+1] - slots.Offsets[b])
}

func countOf(optional []int32, b int) int {
	if optional == nil {
		return 0
	}
	return int(optional[b])
}

// Position is that of one of the sequence's queries, counted from its first.
func (s *Sequence) Position(query int) int {
	if s.topLeft {
		return query
	}
	return query + s.Keys - s.Queries
}

// Sees applies the rules of [kernels.Mask] to one query and the key at position c.
func (s *Sequence) Sees(query, c int) bool {
	m, r, h := s.mask, s.Position(query), s.Keys-s.targets
	group := max(m.TargetGroup, 1)
	switch w := m.Window; {
	case m.Lookback != nil:
		return s.looksBackAt(r, c)
	case s.contexts > 0 && r < s.contexts && c < h:
		return true
	case m.Causal && c > r,
		w != nil && w.Before != kernels.Unbounded && r-c > w.Before,
		w != nil && w.After != kernels.Unbounded && c-r > w.After,
		r >= h && c >= h && (c-h)/group < (r-h)/group:
		return false
	}
	for _, span := range m.Spans[(s.FirstQuery+query)*s.spansPerRow:][:s.spansPerRow] {
		if int(span.Start) <= c && c < int(span.End) {
			return true
		}
	}
	return s.spansPerRow == 0
}

func (s *Sequence) looksBackAt(r, c int) bool {
	if r < 0 {
		return false
	}
	shift := max(s.contexts-1, 0)
	top := s.Keys - shift - s.targets
	step := func(x int) int { return min(max(x-shift, 0), top) }
	distance := step(r) - step(c)
	if !s.mask.Causal {
		distance = max(distance, -distance)
	}
	limit := s.mask.Lookback
	near := limit.Steps == 0 || distance <= limit.Steps || limit.FullRows > 0 && step(r) >= top-limit.FullRows
	return (r == c || distance > 0) && near || s.contexts > 0 && step(r) == 0 && step(c) < top
}
