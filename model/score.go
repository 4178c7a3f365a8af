package model

import (
	"context"

	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/features"
)

// Score returns an item for each candidate, in their order. One that the model does not know
// is Unscored. The candidates, unless they are nil, take the place of the request's own.
func (m *Model) Score(ctx context.Context, request Request, candidates []string) (Reply, error) {
	if candidates != nil {
		request.Candidates = candidates
	}
	return m.askOne(ctx, scoreCall, request)
}

// ScoreBatch scores each request's Candidates. It treats errors as [Model.RecommendBatch] does.
func (m *Model) ScoreBatch(ctx context.Context, requests []Request) ([]Reply, error) {
	return m.ask(ctx, scoreCall, requests)
}

// resolveCandidates is resolve for a request to score. It gives the query the known candidates, and the reply all.
// It counts the history's known events.
func (c *call) resolveCandidates(request *Request, seen Seen, query *engine.Query, reply *Reply) (known int, err error) {
	if request.Candidates == nil {
		return 0, fieldf("candidates", "it is missing: give the list of items to score")
	}
	items, err := c.resolve(request, seen, query, reply)
	if err != nil {
		return 0, err
	}
	reply.ignoreFilters(request, c.blend != nil)
	query.Candidates, reply.Items = items[len(items):], make([]Scored, len(request.Candidates))
	found := query.Candidates[:len(request.Candidates)]
	c.Vocabulary.FindList(found, request.Candidates)
	for i, item := range found {
		if id := request.Candidates[i]; item != features.Unknown {
			query.Candidates = append(query.Candidates, item)
			c.setScored(&reply.Items[i], item, 0)
		} else {
			reply.Unknown, reply.Items[i] = append(reply.Unknown, id), Scored{Item: id, Unscored: true}
		}
	}
	reply.Unknown = distinct(reply.Unknown)
	return len(items), nil
}

// cosineScorer scores candidates as a search of the catalogue would.
type cosineScorer struct{}

func (s cosineScorer) preprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	seen, err := chooseSeen(request.Seen, c.about.Provenance.Seen)
	if err != nil {
		return err
	}
	known, err := c.resolveCandidates(request, seen, query, reply)
	if err == nil {
		err = c.applyBoosts(request, query)
	}
	switch {
	case err != nil:
		return err
	case known == 0:
		reply.Items = nil
		return fieldf("history", noKnownItem)
	case len(query.Items) == 0: // they are all new to the network
		query.Values = make([]float32, len(query.Candidates))
		return s.postprocess(c, request, query, reply)
	case len(query.Candidates) > 0:
		query.Mode = engine.ScoreMode
	}
	return nil
}

func (cosineScorer) postprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	termsOf, next := c.termsOf(query), 0
	for i := range reply.Items {
		if item := &reply.Items[i]; !item.Unscored {
			terms := termsOf(query.Candidates[next], query.Values[next])
			if item.Score, next = terms.sum(), next+1; request.Explain {
				item.Terms = new(terms)
			}
		}
	}
	return nil
}
