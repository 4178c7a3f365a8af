package engine

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

// Scoring turns an item's cosine into its score for every user: Scale × cosine + Bias[item].
type Scoring struct {
	Scale float32 // not 0
	Bias  []float32
}

// catalogue is the unit vectors of items, whose dot product with a user's is a score.
type catalogue struct {
	units  kernels.Tensor // a row for each item
	ones   kernels.Tensor // one such row of ones
	first  int            // the rows before it are never found by a search
	scales []float32      // of each scoring
	biases kernels.Tensor // a row for each scoring
}

// search returns a search of the catalogue under a query's Scoring.
func (c catalogue) search(b *graph.Builder, scoring int) layers.Search {
	search := layers.Search{Items: b.External("unit items", c.units), First: c.first}
	if scoring > 0 {
		search.Scale, search.Bias = c.scales[scoring-1], b.External("item bias", c.biases.SliceRows(scoring-1, 1))
	}
	return search
}

// score returns, in one F32 row, the dot product of each row of queries with the item that is
// selected for it. A norm's gate multiplies the two, and a product with ones adds up each row.
func (c catalogue) score(b *graph.Builder, queries *graph.Value, items layers.Selection) *graph.Value {
	products := arch.UnitNorm.Forward(b, items.Gather(b, b.External("unit items", c.units)), queries, nil).Value
	scores := b.New(graph.Shape{Type: kernels.F32, Rows: 1, Cols: products.Rows})
	b.Apply(graph.Op{Name: "sum rows", In: []*graph.Value{products}, Out: []*graph.Value{scores}, Launch: func(f *graph.Frame) error {
		return f.Device.MatMul(kernels.MatMul{A: c.ones, B: f.Tensor(products), C: f.Tensor(scores)})
	}})
	return scores
}

// loadCatalogue computes the items' vectors once. Items past the network's have zeros.
func (v *Version) loadCatalogue(device kernels.Device, scorings []Scoring) (err error) {
	c, rows, float := &v.catalogue, arch.FirstItemRow+v.Vocabulary.Len(), device.Info().Float
	c.first = arch.FirstItemRow + v.Vocabulary.Retired
	if c.units, err = v.small.NewTensor(float, rows, v.Shape.Dim); err != nil {
		return err
	}
	if c.ones, err = v.small.NewTensor(float, 1, v.Shape.Dim); err != nil {
		return err
	}
	encoded := v.network.Items.IDs().Shape()[0]
	err = cmp.Or(kernels.Upload(device, c.ones, slices.Repeat([]float32{1}, v.Shape.Dim)), v.network.Items.WriteUnitVectors(device, c.units.SliceRows(0, encoded)))
	if err == nil && encoded < rows {
		err = kernels.Upload(device, c.units.SliceRows(encoded, rows-encoded), make([]float32, (rows-encoded)*v.Shape.Dim))
	}
	if err != nil || scorings == nil {
		return err
	}
	var biases []float32
	for _, scoring := range scorings {
		c.scales, biases = append(c.scales, scoring.Scale), append(append(biases, make([]float32, arch.FirstItemRow)...), scoring.Bias...)
	}
	if c.biases, err = v.small.NewTensor(kernels.F32, len(scorings), rows); err != nil {
		return err
	}
	return kernels.Upload(device, c.biases, biases)
}
