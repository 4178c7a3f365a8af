package itemfeatures

import (
	"slices"

	"github.com/transducer/transducer/model/internal/catalogue"
)

// A number is placed between quantiles, so neither its unit nor its outliers matter. The
// coarse knots let many items share what is learnt, and the fine ones tell them apart.
const (
	fineSpans   = 16
	coarseSpans = 3
)

// knotsOf returns distinct quantiles of some items' values.
func knotsOf(column *catalogue.Column, items []int32) (knots []float64) {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = column.Number(int(item))
	}
	slices.Sort(values)
	for i := range fineSpans + 1 {
		knots = append(knots, values[i*(len(values)-1)/fineSpans])
	}
	return slices.Compact(knots)
}

// addKnots shares a value between the knots on either side of it. Beyond the last it counts as that one.
func (r *reader) addKnots(value float64) {
	above, _ := slices.BinarySearch(r.Knots, value)
	place := float64(min(above, len(r.Knots)-1))
	if above > 0 && above < len(r.Knots) {
		low, high := r.Knots[above-1]/2, r.Knots[above]/2 // so that no difference overflows
		if high > low {
			place -= (high - value/2) / (high - low)
		}
	}
	share := func(first int, place float64) {
		below := int(place)
		beyond := float32(place - float64(below))
		r.found = append(r.found, token{r.numbered(first + below), knotWeight * (1 - beyond)})
		if beyond > 0 {
			r.found = append(r.found, token{r.numbered(first + below + 1), knotWeight * beyond})
		}
	}
	share(otherFeature+1, place*coarseSpans/float64(max(len(r.Knots)-1, 1)))
	share(otherFeature+1+coarseSpans+1, place)
}

// knotWeight gives a number's part a length of about 1.
const knotWeight = 0.85
