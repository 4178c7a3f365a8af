// Package tally keeps two plain statistics of a log, which a ranker adds to a retriever's scores: how often an item's
// events are good ones, and which items have lately followed which. Unlike a network they can be brought up to date in an
// instant, and have something to say about an item from its first day. docs/ranking.md has the formulas.
package tally

import (
	"cmp"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/vocab"
)

const (
	// Reach is how many of a user's earlier events an event follows, and how many of a history's lead to a candidate.
	Reach = 32
	// halfLife is that of a pair's weight, in seconds.
	halfLife = 14 * 24 * 60 * 60
	// priorPairs and priorLabels draw an item with few of either towards a term of 0.
	priorPairs, priorLabels = 0.1, 5
)

// Tallies never change, and nil ones are empty. They have items of their own, since those outrun a network's.
type Tallies struct {
	Time  int64 // of the newest event, to which the pairs have faded
	ids   *vocab.Vocabulary
	items []item

	pairs, goodShare float64 // over all items
}

type item struct {
	labelled, good int64
	// The weights of all pairs in which the item comes first, and second.
	leads, follows float32
	// followers are the heaviest of the former, by rising item. None of the others weighs more than floor.
	followers []follower
	floor     float32
}

type follower struct {
	item   int32
	weight float32
}

// summed completes tallies whose items are final.
func (t *Tallies) summed() *Tallies {
	var labelled, good float64
	for i := range t.items {
		it := &t.items[i]
		t.pairs, labelled, good = t.pairs+float64(it.follows), labelled+float64(it.labelled), good+float64(it.good)
	}
	t.goodShare = (good + 1) / (labelled + 2)
	return t
}

// Terms are logarithms of ratios, so 0 says nothing.
type Terms struct {
	Lift float32 // how much more often than by chance a candidate has followed the history's items
	Rate float32 // how much more often than others its events are good
}

// Terms returns those of some candidates after a history of so many events, whose items are asked for by their place, the oldest at 0.
func (t *Tallies) Terms(events int, itemAt func(event int) string, candidates []string) []Terms {
	type slot struct {
		item, place  int32
		share, ratio float64
	}
	terms, slots := make([]Terms, len(candidates)), make([]slot, 0, len(candidates))
	if t == nil {
		return terms
	}
	for place, number := range t.ids.FindAll(candidates) {
		if number >= 0 {
			it := &t.items[number]
			terms[place].Rate = float32(math.Log((float64(it.good)/t.goodShare + priorLabels) / (float64(it.labelled) + priorLabels)))
			slots = append(slots, slot{number, int32(place), float64(it.follows) / max(t.pairs, priorPairs), 1})
		}
	}
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.item, b.item) })
	leaders := 0
	for event := events - 1; event >= 0 && leaders < Reach; event-- {
		number, known := t.ids.Find(itemAt(event))
		if !known {
			continue
		}
		leaders++
		leader := &t.items[number]
		followers, floor := leader.followers, float64(leader.floor)
		for i := range slots {
			s, observed := &slots[i], floor
			for len(followers) > 0 && followers[0].item < s.item {
				followers = followers[1:]
			}
			if len(followers) > 0 && followers[0].item == s.item {
				observed = max(observed, float64(followers[0].weight))
			}
			const largest = 1e6 // so that a product of Reach is finite, and one logarithm does for all
			ratio := (observed + priorPairs) / (max(float64(leader.leads)*s.share, floor) + priorPairs)
			s.ratio *= min(max(ratio, 1/largest), largest)
		}
	}
	// The leaders' evidence overlaps, so it grows more slowly than their number.
	for _, s := range slots {
		terms[s.place].Lift = float32(math.Log(s.ratio) / math.Sqrt(float64(leaders+1)))
	}
	return terms
}
