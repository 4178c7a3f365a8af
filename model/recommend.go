package model

import (
	"cmp"
	"context"
	"slices"

	"github.com/transducer/transducer/model/internal/engine"
)

// itemsPerAllowed is how many items of a catalogue are searched for the cost of scoring
// and sorting one alone. An allow list that is shorter by this factor is not searched for.
const itemsPerAllowed = 64

// Recommend returns the best items for one user. A refused request gives a [*FieldError].
func (m *Model) Recommend(ctx context.Context, request Request) (Reply, error) {
	return m.askOne(ctx, recommendCall, request)
}

// RecommendBatch returns one reply for each request, in order. A refused request
// sets its reply's Err, and the others are served; the error is for the whole call.
func (m *Model) RecommendBatch(ctx context.Context, requests []Request) ([]Reply, error) {
	return m.ask(ctx, recommendCall, requests)
}

type recommender struct{}

func (recommender) preprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	seen, err := chooseSeen(request.Seen, c.about.Provenance.Seen)
	if err != nil {
		return err
	}
	unknownAllowed := reply.Unknown
	items, err := c.resolve(request, seen, query, reply)
	if err != nil {
		return err
	}
	if reply.Unknown == nil { // the usual case shares one list among a batch's replies
		reply.Unknown = unknownAllowed
	} else if unknownAllowed != nil {
		reply.Unknown = distinct(append(reply.Unknown, unknownAllowed...))
	}
	reply.ignore("candidates", request.Candidates != nil)
	knowsNone := len(items) == 0
	if seen == SeenKeep {
		items = items[len(items):]
	} else if c.Actions.SomeLead() {
		items = c.seenItems(request)
	}
	vocabulary := c.Vocabulary
	query.Excluded = appendKnown(items, vocabulary, request.Exclude)
	query.Top = min(cmp.Or(request.Top, DefaultTop), vocabulary.Len())
	switch allowed := query.Allowed; {
	case knowsNone || len(query.Items) == 0 && c.blend == nil:
		return c.fallBack(query, reply)
	case len(query.Items) == 0:
		c.withoutNetwork(query)
		c.list(request, query, reply)
	case allowed != nil && len(allowed) <= min(vocabulary.Len()/itemsPerAllowed, engine.MaxCandidates):
		query.Mode, query.Candidates = engine.ScoreMode, allowed
	default:
		query.Mode = engine.TopKMode
		if query.Apart = len(query.Own.Items) > 0 && c.model.slot.RunsBeside(); !query.Apart {
			c.blend.addTerms(query)
		}
	}
	return nil
}

func (recommender) postprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	if query.Apart {
		mergeOwn(query)
	}
	if query.Mode == engine.ScoreMode {
		c.keepBest(query)
	} else if len(query.Found) == 0 && c.anyEligible(query) { // a search passes over NaN
		return errNotFinite
	}
	c.list(request, query, reply)
	return nil
}

// list gives a reply the items that a query found.
func (c *call) list(request *Request, query *engine.Query, reply *Reply) {
	if len(query.Found) > 0 {
		reply.Items = make([]Scored, len(query.Found))
	}
	for i, item := range query.Found {
		reply.Items[i] = c.scored(item, query.Values[i])
	}
	if !request.Explain {
		return
	}
	termsOf := c.termsOf(query)
	for i, item := range query.Found {
		terms := termsOf(item, 0)
		if c.HasVector(item) && len(query.Items) > 0 {
			terms.Sequence = query.Values[i] - terms.Trend - terms.History
		}
		reply.Items[i].Terms = &terms
	}
}

func (c *call) scored(item int32, score float32) Scored {
	return Scored{Item: c.Vocabulary.IDs[item], Label: c.Vocabulary.Label(item), Score: score}
}

// keepBest turns the cosines of a query's candidates into what a search would have found.
func (c *call) keepBest(query *engine.Query) {
	eligible, termsOf, scores := c.eligibility(query), c.termsOf(query), query.Values
	var places []int
	for place, item := range query.Candidates {
		if scores[place] = termsOf(item, scores[place]).sum(); eligible(item) {
			places = append(places, place)
		}
	}
	slices.SortFunc(places, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	query.Values = nil
	for _, place := range places[:min(len(places), query.Top)] {
		query.Found, query.Values = append(query.Found, query.Candidates[place]), append(query.Values, scores[place])
	}
}

// eligibility returns a query's filters as a function. It spoils the query's history.
func (c *call) eligibility(query *engine.Query) func(item int32) bool {
	slices.Sort(query.Excluded)
	return func(item int32) bool {
		_, excluded := slices.BinarySearch(query.Excluded, item)
		_, allowed := slices.BinarySearch(query.Allowed, item)
		return !excluded && (allowed || query.Allowed == nil) && int(item) >= c.Vocabulary.Retired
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

// fallBack answers a query that has no known event with the trending items or, without a blend, the most popular.
func (c *call) fallBack(query *engine.Query, reply *Reply) error {
	if c.Vocabulary.Counts == nil {
		return fieldf("history", "%s, and the model has no counts of popular items to fall back on", noKnownItem)
	}
	order := c.Vocabulary.Popular
	if reply.Fallback = "popular"; c.blend != nil && c.Timed {
		order, reply.Fallback = c.blend.trending, "trending"
	}
	eligible := c.eligibility(query)
	for _, item := range order() {
		if !eligible(item) {
			continue
		}
		if reply.Items = append(reply.Items, c.scored(item, 0)); len(reply.Items) == query.Top {
			break
		}
	}
	return nil
}
