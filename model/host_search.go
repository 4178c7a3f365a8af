package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/engine"
)

// found is an item with its score.
type found struct {
	item  int32
	score float32
}

// best sorts some items as a search does, and keeps the first.
func best(items []found, top int) []found {
	slices.SortFunc(items, func(a, b found) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.item, b.item)) })
	return items[:min(len(items), top)]
}

func setFound(query *engine.Query, items []found) {
	query.Found, query.Values = make([]int32, len(items)), make([]float32, len(items))
	for i, f := range items {
		query.Found[i], query.Values[i] = f.item, f.score
	}
}

// eligibility returns a query's filters as a function. It spoils the query's history.
func (c *call) eligibility(query *engine.Query) func(item int32) bool {
	slices.Sort(query.Excluded)
	return func(item int32) bool {
		if int(item) < c.Vocabulary.Retired || !query.Mask.Has(item) {
			return false
		}
		_, excluded := slices.BinarySearch(query.Excluded, item)
		return !excluded
	}
}

func (c *call) anyEligible(query *engine.Query) bool {
	eligible := c.eligibility(query)
	for item := range int32(c.Vocabulary.Len()) {
		if eligible(item) {
			return true
		}
	}
	return false
}

// searchCandidates finds what a search would have, given the cosines of a query's candidates.
func (c *call) searchCandidates(query *engine.Query, cosines []float32) {
	eligible, termsOf := c.eligibility(query), c.termsOf(query)
	var items []found
	for i, item := range query.Candidates {
		if eligible(item) {
			items = append(items, found{item, termsOf(item, cosines[i]).sum()})
		}
	}
	setFound(query, best(items, query.Top))
}

// searchLeaders searches without the network. An item's score is its base, by which order falls, and its boosts.
// own, unless nil, gives that of each of the query's TermItems instead.
func (c *call) searchLeaders(query *engine.Query, order []int32, base, own func(item int32) float32) {
	eligible, isOwn := c.eligibility(query), map[int32]bool{}
	var items []found
	for _, item := range query.TermItems {
		if isOwn[item] = own != nil; isOwn[item] && eligible(item) {
			items = append(items, found{item, own(item)})
		}
	}
	var mostBoost float32
	for _, boost := range query.Boosts {
		mostBoost += max(boost.By, 0)
	}
	left, floor := query.Top, found{score: float32(math.Inf(-1))}
	for _, item := range order {
		if !eligible(item) || isOwn[item] {
			continue
		}
		if left == 0 && query.Boosts == nil || base(item)+mostBoost < floor.score {
			break
		}
		left--
		if f := (found{item, base(item) + boostOf(query, item)}); f.score > floor.score || f.score == floor.score && item < floor.item {
			items = append(items, f)
		}
		if len(items) >= 2*query.Top {
			items = best(items, query.Top)
			floor = items[query.Top-1]
		}
	}
	setFound(query, best(items, query.Top))
}

// withoutNetwork searches for a query whose known items are all new to the network, by the blend's other terms.
func (c *call) withoutNetwork(query *engine.Query) {
	termsOf, trends := c.termsOf(query), c.blend.scorings[query.Scoring-1].Bias
	c.searchLeaders(query, c.blend.leaders[query.Scoring-1](), func(item int32) float32 { return trends[item] }, func(item int32) float32 { return termsOf(item, 0).sum() })
}

// fallBack answers a query that has no known item with the trending items or, without a blend, the most popular.
func (c *call) fallBack(field string, query *engine.Query, diverse *diversity, reply *Reply) error {
	counts := c.Vocabulary.Counts
	if counts == nil {
		return fieldf(field, "%s, and the model has no counts of popular items to fall back on", noKnownItem)
	}
	order, logit := c.Vocabulary.Popular, func(item int32) float32 { return float32(math.Log1p(float64(counts[item]))) }
	if reply.Fallback = "popular"; c.blend != nil && c.Timed {
		trends := c.blend.fallbackTrends()
		order, logit, reply.Fallback = c.blend.trending, func(item int32) float32 { return trends[item] }, "trending"
	}
	scale := c.scorePerLogit(query)
	diverse.repeat(query, func() { c.searchLeaders(query, order(), func(item int32) float32 { return scale * logit(item) }, nil) })
	for i, item := range query.Found {
		reply.Items = append(reply.Items, Scored{})
		c.setScored(&reply.Items[i], item, 0)
	}
	return nil
}
