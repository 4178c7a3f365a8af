package reference

import (
	"cmp"
	"math"
	"slices"
)

// Adjustments are what a search adds to one query's dot products. Each may be left out.
type Adjustments struct {
	Scale   float64 // 0 means 1
	Bias    []float64
	Allowed []bool // by item
	Boosts  []Boost
	Terms   map[int]float64
}

// Boost is added to the scores of some items.
type Boost struct {
	Items []bool
	By    float64
}

// Apply turns dot products into scores, in place. An item that is not allowed scores NaN.
func (a Adjustments) Apply(scores []float64) {
	for id := range scores {
		scores[id] *= cmp.Or(a.Scale, 1)
		if a.Bias != nil {
			scores[id] += a.Bias[id]
		}
		for _, boost := range a.Boosts {
			if boost.Items[id] {
				scores[id] += boost.By
			}
		}
		scores[id] += a.Terms[id]
		if a.Allowed != nil && !a.Allowed[id] {
			scores[id] = math.NaN()
		}
	}
}

// Ranking lists the eligible items by falling score, and by rising id where
// scores tie. The top k are its first k, and a target's rank is its place.
func Ranking(scores []float64, first int, excluded []int) []int {
	barred := make(map[int]bool, len(excluded))
	for _, id := range excluded {
		barred[id] = true
	}
	var ids []int
	for id, score := range scores {
		if id >= first && !barred[id] && !math.IsNaN(score) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	return ids
}
