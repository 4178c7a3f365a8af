package core

import (
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

// catalogue is the unit vectors of items, whose dot product with a user's is a score.
type catalogue struct {
	units kernels.Tensor // a row for each item
	ones  kernels.Tensor // one such row of ones
	norm  layers.Norm    // that made the units
	first int            // the rows before it are never found by a search
}

// search returns a search of the catalogue with these exclusions.
func (c catalogue) search(b *graph.Builder, excludedOffsets, excluded *graph.Value) layers.Search {
	return layers.Search{Items: b.External("unit items", c.units), First: c.first, ExcludedOffsets: excludedOffsets, Excluded: excluded}
}

// score returns, in one F32 row, the dot product of each row of queries with the item that is
// selected for it. A norm's gate multiplies the two, and a product with ones adds up each row.
func (c catalogue) score(b *graph.Builder, queries *graph.Value, items layers.Selection) *graph.Value {
	products := c.norm.Forward(b, items.Gather(b, b.External("unit items", c.units)), queries, nil).Value
	scores := b.New(graph.Shape{Type: kernels.F32, Rows: 1, Cols: products.Rows})
	b.Apply(graph.Op{Name: "sum rows", In: []*graph.Value{products}, Out: []*graph.Value{scores}, Launch: func(f *graph.Frame) error {
		return f.Device.MatMul(kernels.MatMul{A: c.ones, B: f.Tensor(products), C: f.Tensor(scores)})
	}})
	return scores
}

func (v *Version) loadCatalogue(device kernels.Device) (err error) {
	if v.Contents.Signals != nil { // a ranker searches nothing
		return nil
	}
	items, c := v.network.Items.Tensor(), &v.catalogue
	c.norm, c.first = arch.UnitNorm, arch.FirstItemRow+v.Contents.Vocabulary.Retired
	if c.units, err = v.small.NewTensor(items.Type, items.Rows, items.Cols); err != nil {
		return err
	}
	if c.ones, err = v.small.NewTensor(items.Type, 1, items.Cols); err != nil {
		return err
	}
	if err := kernels.Upload(device, c.ones, slices.Repeat([]float32{1}, items.Cols)); err != nil {
		return err
	}
	return device.Norm(kernels.Norm{Kind: c.norm.Kind, Eps: c.norm.Eps, X: items, Out: c.units})
}
