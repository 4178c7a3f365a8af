package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Catalogue is the unit vectors of items, whose dot product with a user's is a score.
type Catalogue struct {
	Units kernels.Tensor // a row for each item
	Ones  kernels.Tensor // one such row of ones
	Norm  Norm           // that made the units
	First int            // the rows before it are never found by a search
}

// Search returns a search of the catalogue with these exclusions.
func (c Catalogue) Search(b *graph.Builder, excludedOffsets, excluded *graph.Value) Search {
	return Search{Items: b.External("unit items", c.Units), First: c.First, ExcludedOffsets: excludedOffsets, Excluded: excluded}
}

// Score returns, in one F32 row, the dot product of each row of queries with the item that is
// selected for it. A norm's gate multiplies the two, and a product with ones adds up each row.
func (c Catalogue) Score(b *graph.Builder, queries *graph.Value, items Selection) *graph.Value {
	products := c.Norm.Forward(b, items.Gather(b, b.External("unit items", c.Units)), queries, nil).Value
	scores := b.New(graph.Shape{Type: kernels.F32, Rows: 1, Cols: products.Rows})
	b.Apply(graph.Op{Name: "sum rows", In: list{products}, Out: list{scores}, Launch: func(f *graph.Frame) error {
		return f.Device.MatMul(kernels.MatMul{A: c.Ones, B: f.Tensor(products), C: f.Tensor(scores)})
	}})
	return scores
}

// Widen returns x as F32, which a plan can give as an output.
func Widen(b *graph.Builder, x *graph.Value) *graph.Value {
	wide := x.Shape
	wide.Type = kernels.F32
	return convert(b, x, wide)
}

// Search scores a catalogue for each query, as [kernels.Search] defines it.
type Search struct {
	Items                     *graph.Value
	First                     int
	ExcludedOffsets, Excluded *graph.Value
}

func (s Search) args(f *graph.Frame, queries *graph.Value) kernels.Search {
	return kernels.Search{
		Queries: f.Tensor(queries), Items: f.Tensor(s.Items), First: s.First,
		ExcludedOffsets: f.Tensor(s.ExcludedOffsets), Excluded: f.Tensor(s.Excluded), Live: f.Live(queries),
	}
}

// TopK returns each query's k best items and their scores, one row a query.
func (s Search) TopK(b *graph.Builder, queries *graph.Value, k int) (ids, scores *graph.Value) {
	ids = b.New(graph.Shape{Type: kernels.I32, Rows: queries.Rows, Cols: k, Live: queries.Live})
	scores = b.New(graph.Shape{Type: kernels.F32, Rows: queries.Rows, Cols: k, Live: queries.Live})
	b.Apply(graph.Op{Name: "top k", In: list{queries, s.Items, s.ExcludedOffsets, s.Excluded}, Out: list{ids, scores}, Launch: func(f *graph.Frame) error {
		return f.Device.TopK(kernels.TopK{Search: s.args(f, queries), IDs: f.Tensor(ids), Scores: f.Tensor(scores)})
	}})
	return ids, scores
}

// Rank returns, in one row, the place of each query's target.
func (s Search) Rank(b *graph.Builder, queries, targets *graph.Value) *graph.Value {
	ranks := b.New(targets.Shape)
	b.Apply(graph.Op{Name: "rank", In: list{queries, s.Items, s.ExcludedOffsets, s.Excluded, targets}, Out: list{ranks}, Launch: func(f *graph.Frame) error {
		return f.Device.Rank(kernels.Rank{Search: s.args(f, queries), Targets: f.Tensor(targets), Ranks: f.Tensor(ranks)})
	}})
	return ranks
}
