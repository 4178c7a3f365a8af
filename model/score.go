package model

import (
	"context"

	"github.com/transducer/transducer/model/internal/engine"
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
func (c *call) resolveCandidates(request *Request, query *engine.Query, reply *Reply) error {
	if request.Candidates == nil {
		return fieldf("candidates", "it is missing: give the list of items to score")
	}
	items, err := c.resolve(request, query, reply)
	if err != nil {
		return err
	}
	reply.ignoreFilters(request)
	query.Candidates, reply.Items = items[len(items):], make([]Scored, len(request.Candidates))
	for i, id := range request.Candidates {
		if item, known := c.Vocabulary.Find(id); known {
			query.Candidates, reply.Items[i] = append(query.Candidates, item), c.scored(item, 0)
		} else {
			reply.Unknown, reply.Items[i] = append(reply.Unknown, id), Scored{Item: id, Unscored: true}
		}
	}
	reply.Unknown = distinct(reply.Unknown)
	return nil
}

// cosineScorer scores candidates as a search of the catalogue would.
type cosineScorer struct{}

func (cosineScorer) preprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	switch err := c.resolveCandidates(request, query, reply); {
	case err != nil:
		return err
	case len(query.Items) == 0:
		reply.Items = nil
		return fieldf("history", noKnownItem)
	case len(query.Candidates) > 0:
		query.Mode = engine.ScoreMode
	}
	return nil
}

func (cosineScorer) postprocess(_ *call, _ *Request, query *engine.Query, reply *Reply) error {
	scores := query.Values
	for i := range reply.Items {
		if item := &reply.Items[i]; !item.Unscored {
			item.Score, scores = scores[0], scores[1:]
		}
	}
	return nil
}
