package train

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/vocab"
)

// recentSeconds is how far back from the newest training event the baseline "recent" counts.
const recentSeconds = 7 * 24 * 60 * 60

// ranking is one order of the catalogue for all users: each item's place, from 0.
type ranking []int32

func newRanking(order []int32) ranking {
	places := make(ranking, len(order))
	for place, item := range order {
		places[item] = int32(place)
	}
	return places
}

// rank is the place, from 1, of target among the items that are not excluded, or
// 0 if it is excluded itself. excluded has no repeats.
func (r ranking) rank(target int32, excluded []int32) int {
	rank := int(r[target]) + 1
	for _, item := range excluded {
		if item == target {
			return 0
		}
		if r[item] < r[target] {
			rank--
		}
	}
	return rank
}

// baselines are what can be had by counting. Like the model, they know only the training events.
type baselines struct{ popular, recent ranking }

// newBaselines counts a catalogue of so many items, to which toModel maps the log's (or to −1).
func newBaselines(split *dataset.Split, toModel []int32, items int) baselines {
	always, lately := make([]int64, items), make([]int64, items)
	for user := range split.Log.Users {
		history := split.Train(user)
		for i, logItem := range history.Items {
			if item := toModel[logItem]; item >= 0 {
				always[item]++
				if history.Times[i] > split.Through-recentSeconds {
					lately[item]++
				}
			}
		}
	}
	order := vocab.ByFallingCount(always)
	popular := newRanking(order)
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(lately[b], lately[a]) })
	return baselines{popular: popular, recent: newRanking(order)}
}

// ownItems returns a history's distinct items, the most frequent and then the most popular first.
func (b baselines) ownItems(history []int32) []int32 {
	counts := make(map[int32]int, len(history))
	var own []int32
	for _, item := range history {
		if counts[item]++; counts[item] == 1 {
			own = append(own, item)
		}
	}
	slices.SortFunc(own, func(x, y int32) int {
		return cmp.Or(cmp.Compare(counts[y], counts[x]), cmp.Compare(b.popular[x], b.popular[y]))
	})
	return own
}

// repeatRank ranks the user's own items first and the popular ones after.
// excluded, which is sorted, is among own.
func (b baselines) repeatRank(target int32, own, excluded []int32) int {
	before := 0
	for _, item := range own {
		_, dropped := slices.BinarySearch(excluded, item)
		switch {
		case item == target && dropped:
			return 0
		case item == target:
			return before + 1
		case !dropped:
			before++
		}
	}
	return before + b.popular.rank(target, own)
}
