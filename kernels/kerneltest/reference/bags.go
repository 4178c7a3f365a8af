package reference

import "github.com/transducer/transducer/internal/keyed"

// EmbedBags is each item's own row plus the weighted rows of its features, as the operation of that name defines it.
type EmbedBags struct {
	Own, Table                 Matrix
	Items                      []int // of each row of Own
	Offsets, Features          []int
	Weights                    []float64
	OwnDropout, FeatureDropout float32
	Key                        int64
}

// terms calls visit for each feature that a row keeps, and reports whether it keeps its own row.
func (e EmbedBags) terms(row int, visit func(feature int, weight float64)) (keepsOwn bool) {
	item := e.Items[row]
	if item < 0 || item >= len(e.Offsets)-1 {
		return true
	}
	first, end := e.Offsets[item], e.Offsets[item+1]
	if first < 0 || first >= end || end > len(e.Features) {
		return true
	}
	survives := func(column int, rate float32) bool {
		return keyed.Draw(keyed.Row(e.Key, uint32(item)), column) >= keyed.Threshold(rate)
	}
	for j, feature := range e.Features[first:end] {
		if e.Table.holds(feature) && (j == 0 || survives(j, e.FeatureDropout)) {
			visit(feature, e.Weights[first+j])
		}
	}
	return survives(0, e.OwnDropout)
}

// Forward returns the output.
func (e EmbedBags) Forward(round Rounding) Matrix {
	out := New(e.Own.Rows, e.Own.Cols)
	for row := range out.Rows {
		if e.terms(row, func(feature int, weight float64) { addScaled(out.Row(row), weight, e.Table.Row(feature)) }) {
			addScaled(out.Row(row), 1, e.Own.Row(row))
		}
	}
	return out.Map(round)
}

// Backward returns the gradients of Own and of Table.
func (e EmbedBags) Backward(dOut Matrix) (dOwn, dTable Matrix) {
	dOwn, dTable = New(e.Own.Rows, e.Own.Cols), New(e.Table.Rows, e.Table.Cols)
	for row := range dOut.Rows {
		if e.terms(row, func(feature int, weight float64) { addScaled(dTable.Row(feature), weight, dOut.Row(row)) }) {
			copy(dOwn.Row(row), dOut.Row(row))
		}
	}
	return dOwn, dTable
}
