package mask

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

const longest = 14

type generator struct{ *rand.Rand }

func (g generator) coin() bool { return g.IntN(2) == 0 }

// limit is mostly within a sequence, and now and then as large as it can be.
func (g generator) limit() int {
	if g.IntN(12) == 0 {
		return []int{math.MaxInt32, math.MaxInt}[g.IntN(2)]
	}
	return g.IntN(longest)
}

func (g generator) slots(sequences int) kernels.Slots {
	s, partlyUsed := kernels.Slots{Offsets: []int32{g.Int32N(3)}}, g.coin()
	for i := range sequences {
		size := 1 + g.Int32N(longest)
		s.Offsets = append(s.Offsets, s.Offsets[i]+size)
		if partlyUsed {
			s.Lengths = append(s.Lengths, g.Int32N(size+1))
		}
	}
	return s
}

func (g generator) batch() kernels.Batch {
	sequences := 1 + g.IntN(3)
	batch := kernels.Batch{Queries: g.slots(sequences)}
	if g.coin() {
		batch.Keys = g.slots(sequences)
	}
	if g.IntN(4) == 0 {
		batch.Pages = kernels.Pages{Offsets: []int32{0, 1, 2, 3}[:sequences+1], IDs: []int32{2, 0, 1}, Lengths: []int32{g.Int32N(9), 0, g.Int32N(9)}[:sequences]}
	}
	m := kernels.Mask{Causal: g.coin()}
	if g.coin() {
		side := func() int { return []int{kernels.Unbounded, g.limit(), g.limit()}[g.IntN(3)] }
		m.Window = &kernels.Window{Before: side(), After: side()}
	}
	switch g.IntN(5) {
	case 0, 1:
		m.Contexts, m.Targets = g.counts(batch)
		m.TargetGroup = []int{g.IntN(4), g.limit()}[g.IntN(2)]
	case 2:
		m.Contexts, m.Targets = g.counts(batch)
		m.Window, m.Lookback = nil, &kernels.Lookback{Steps: g.limit(), FullRows: g.IntN(2) * g.limit()}
	case 3:
		for range (1 + g.Int32N(4)) * batch.Queries.Offsets[sequences] {
			start := g.Int32N(longest+4) - 2
			m.Spans = append(m.Spans, kernels.Span{Start: start, End: start + g.Int32N(longest)})
		}
	}
	batch.Mask = m
	return batch
}

func (g generator) counts(batch kernels.Batch) (contexts, targets []int32) {
	for _, s := range reference.Sequences(batch) {
		first := g.IntN(s.Keys + 1)
		pair := []int32{int32(first), int32(g.IntN(s.Keys - first + 1))}
		swap := g.IntN(2)
		contexts, targets = append(contexts, pair[swap]), append(targets, pair[1-swap])
	}
	return [][]int32{nil, contexts, contexts}[g.IntN(3)], [][]int32{nil, targets, targets}[g.IntN(3)]
}

// spansWhere lists the longest stretches of keys for which seen holds.
func spansWhere(keys int, seen func(key int) bool) (spans []kernels.Span) {
	for key := range int32(keys) {
		switch last := len(spans) - 1; {
		case !seen(int(key)):
		case last >= 0 && spans[last].End == key:
			spans[last].End++
		default:
			spans = append(spans, kernels.Span{Start: key, End: key + 1})
		}
	}
	return spans
}

func TestVisibleSpansFollowTheRules(t *testing.T) {
	g, earlier := generator{rand.New(rand.NewPCG(1, 4))}, kernels.Span{Start: 3, End: 5}
	for range 20000 {
		batch := g.batch()
		most := SpansPerQuery(&batch)
		before, after := Band(&batch.Mask)
		for _, rules := range reference.Sequences(batch) {
			s := Of(&batch, rules.Index)
			for query := range rules.Queries {
				want := spansWhere(rules.Keys, func(key int) bool { return rules.Sees(query, key) })
				got := s.AppendVisible([]kernels.Span{earlier}, query)
				if got[0] != earlier || !slices.Equal(got[1:], want) || len(want) > max(most, 1) {
					t.Fatalf("%+v with %+v and %+v\nsequence %d, query %d: appended %v, want %v, and at most %d spans",
						batch, batch.Mask.Window, batch.Mask.Lookback, rules.Index, query, got[1:], want, most)
				}
				r := s.Position(query)
				band := spansWhere(rules.Keys, func(key int) bool { return r-before <= key && key <= r+after })
				if most == 0 && !slices.Equal(band, want) {
					t.Fatalf("%+v with %+v\nsequence %d, query %d: the band shows %v, want %v", batch, batch.Mask.Window, rules.Index, query, band, want)
				}
			}
		}
	}
}
