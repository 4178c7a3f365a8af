package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Search scores a catalogue for each query, as [kernels.Search] defines it.
// Only Items is required: a nil value is an absent tensor.
type Search struct {
	Items                            *graph.Value
	First                            int
	ExcludedOffsets, Excluded        *graph.Value
	Scale                            float32
	Bias                             *graph.Value
	Masks, MaskOf                    *graph.Value
	BoostOffsets, BoostMasks, Boosts *graph.Value
	TermOffsets, TermItems, Terms    *graph.Value
}

func (s Search) inputs(queries *graph.Value) list {
	return list{queries, s.Items, s.ExcludedOffsets, s.Excluded, s.Bias, s.Masks, s.MaskOf, s.BoostOffsets, s.BoostMasks, s.Boosts, s.TermOffsets, s.TermItems, s.Terms}
}

func (s Search) args(f *graph.Frame, queries *graph.Value) kernels.Search {
	return kernels.Search{
		Queries: f.Tensor(queries), Items: f.Tensor(s.Items), First: s.First,
		ExcludedOffsets: f.Tensor(s.ExcludedOffsets), Excluded: f.Tensor(s.Excluded), Live: f.Live(queries),
		Scale: s.Scale, Bias: f.Tensor(s.Bias), Masks: f.Tensor(s.Masks), MaskOf: f.Tensor(s.MaskOf),
		BoostOffsets: f.Tensor(s.BoostOffsets), BoostMasks: f.Tensor(s.BoostMasks), Boosts: f.Tensor(s.Boosts),
		TermOffsets: f.Tensor(s.TermOffsets), TermItems: f.Tensor(s.TermItems), Terms: f.Tensor(s.Terms),
	}
}

// TopK returns each query's k best items and their scores, one row a query.
func (s Search) TopK(b *graph.Builder, queries *graph.Value, k int) (ids, scores *graph.Value) {
	return s.topK(b, queries, k, nil)
}

// TopKAndExcluded is TopK, and also returns the score that each of Excluded would have had.
func (s Search) TopKAndExcluded(b *graph.Builder, queries *graph.Value, k int) (ids, scores, excludedScores *graph.Value) {
	excludedScores = b.New(graph.Shape{Type: kernels.F32, Rows: 1, Cols: s.Excluded.Cols})
	ids, scores = s.topK(b, queries, k, excludedScores)
	return ids, scores, excludedScores
}

func (s Search) topK(b *graph.Builder, queries *graph.Value, k int, excludedScores *graph.Value) (ids, scores *graph.Value) {
	ids = b.New(graph.Shape{Type: kernels.I32, Rows: queries.Rows, Cols: k, Live: queries.Live})
	scores = b.New(graph.Shape{Type: kernels.F32, Rows: queries.Rows, Cols: k, Live: queries.Live})
	out := list{ids, scores}
	if excludedScores != nil {
		out = append(out, excludedScores)
	}
	b.Apply(graph.Op{Name: "top k", In: s.inputs(queries), Out: out, Launch: func(f *graph.Frame) error {
		return f.Device.TopK(kernels.TopK{Search: s.args(f, queries), IDs: f.Tensor(ids), Scores: f.Tensor(scores), ExcludedScores: f.Tensor(excludedScores)})
	}})
	return ids, scores
}

// Rank returns, in one row, the place of each query's target.
func (s Search) Rank(b *graph.Builder, queries, targets *graph.Value) *graph.Value {
	ranks := b.New(targets.Shape)
	b.Apply(graph.Op{Name: "rank", In: append(s.inputs(queries), targets), Out: list{ranks}, Launch: func(f *graph.Frame) error {
		return f.Device.Rank(kernels.Rank{Search: s.args(f, queries), Targets: f.Tensor(targets), Ranks: f.Tensor(ranks)})
	}})
	return ranks
}
