package reference

import (
	"cmp"
	"math"
	"slices"
)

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
