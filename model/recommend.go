package model

import (
	"cmp"
	"context"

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
	diverse, err := c.constrain(request, query)
	switch {
	case err != nil:
		return err
	case knowsNone || len(query.Items) == 0 && c.blend == nil:
		return c.fallBack("history", query, diverse, reply)
	case len(query.Items) == 0:
		diverse.repeat(query, func() { c.withoutNetwork(query) })
		c.list(request, query, reply)
	case c.hasFew(query.Mask):
		query.Mode, query.Candidates = engine.ScoreMode, query.Mask.Items()
	default:
		query.Mode = engine.TopKMode
		if query.Apart = len(query.Own.Items) > 0 && c.model.slot.RunsBeside(); !query.Apart {
			c.blend.addTerms(query)
		}
	}
	return nil
}

// constrain gives a query, which has its exclusions and its Scoring, the request's top and rules.
func (c *call) constrain(request *Request, query *engine.Query) (*diversity, error) {
	query.Top = min(cmp.Or(request.Top, DefaultTop), c.Vocabulary.Len())
	if err := c.applyRules(request, query); err != nil {
		return nil, err
	}
	return c.diversify(request, query)
}

// hasFew reports whether a mask's items are best scored one by one. A GPU would have to be sent their list for each query, and keeps the mask of a where.
func (c *call) hasFew(mask *engine.Mask) bool {
	return mask != nil && mask.Len() <= min(c.Vocabulary.Len()/itemsPerAllowed, engine.MaxCandidates) && (mask.Set() == nil || mask.Len() == 0 || !c.model.slot.RunsBeside())
}

func (recommender) postprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	if query.Apart {
		mergeOwn(query)
	}
	switch diverse, cosines := c.diversityOf(request, query), query.Values; {
	case query.Mode == engine.ScoreMode:
		diverse.repeat(query, func() { c.searchCandidates(query, cosines) })
	case len(query.Found) == 0 && c.anyEligible(query): // a search passes over NaN
		return errNotFinite
	case diverse.take(query):
		return errSearchAgain
	}
	c.list(request, query, reply)
	return nil
}

// list gives a reply the items that a query found.
func (c *call) list(request *Request, query *engine.Query, reply *Reply) {
	if c.isNumbered(request) && request.numbered.WantsList {
		request.numbered.List = query.Found
		return
	}
	if len(query.Found) > 0 {
		reply.Items = make([]Scored, len(query.Found))
	}
	for i, item := range query.Found {
		c.setScored(&reply.Items[i], item, query.Values[i])
	}
	if !request.Explain {
		return
	}
	termsOf := c.termsOf(query)
	for i, item := range query.Found {
		terms := termsOf(item, 0)
		if c.HasVector(item) && query.Mode != 0 {
			terms.Sequence = query.Values[i] - terms.Trend - terms.History - terms.Boost
		}
		reply.Items[i].Terms = &terms
	}
}

func (c *call) setScored(to *Scored, item int32, score float32) {
	to.Item, to.Label, to.Score = c.Vocabulary.IDs[item], c.Vocabulary.Label(item), score
}
