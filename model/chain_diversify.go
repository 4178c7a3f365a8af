package model

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/model/internal/engine"
)

// retrievals returns what a retriever is asked: for each request its best items whatever their groups, and after
// all those, for each that is to be diverse, the retriever's own diverse list. The first alone might all be of one group.
func retrievals(requests []Request, depth int) []Request {
	asked := slices.Clone(requests)
	for i := range requests {
		switch r := &asked[i]; {
		case r.Diversify.By != "":
			r.Top, r.Diversify = depth, Diversify{}
			asked = append(asked, requests[i])
		case r.Top >= 0:
			r.Top = max(r.Top, depth)
		}
	}
	return asked
}

// joinDiverse adds the items of a retriever's diverse list to its best ones. If a ranker has no part in that list, it takes the reply's place.
func (r *Reply) joinDiverse(diverse *Reply) {
	if !r.isRankable() || !diverse.isRankable() || r.Model != diverse.Model {
		*r = *diverse
		return
	}
	listed := itemSet(r.Items)
	for _, item := range diverse.Items {
		if !listed[item.Item] {
			r.Items = append(r.Items, item)
		}
	}
}

// keepDiverse passes down the reordered items as a retriever does down its own. Where items have several
// tags, or a reload has changed the catalogue, that may fall short: then the retriever's diverse items stay, in the new order.
func (r *Reply) keepDiverse(rule Diversify, diverse *Reply, retriever *engine.Version) {
	var kept []Scored
	if quota, err := servedBy(retriever).rules.Quota(rule.By, cmp.Or(rule.Max, 1)); err == nil && r.Model == servedBy(retriever).about.ID {
		for _, scored := range r.Items {
			if item, known := retriever.Vocabulary.Find(scored.Item); known && quota.Admit(item) {
				kept = append(kept, scored)
			}
		}
	}
	if len(kept) < len(diverse.Items) {
		listed := itemSet(diverse.Items)
		kept = slices.DeleteFunc(r.Items, func(scored Scored) bool { return !listed[scored.Item] })
	}
	r.Items = kept
}

func itemSet(items []Scored) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, scored := range items {
		set[scored.Item] = true
	}
	return set
}
