package model

import (
	"context"
	"slices"

	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/features"
)

// maxBasket bounds the Items of a request.
const maxBasket = 4096

// Similar returns the items that are most like a request's Items, which it never returns. A score is the cosine with
// the mean of their unit vectors, and any boosts. The request's filters and rules apply as in [Model.Recommend].
func (m *Model) Similar(ctx context.Context, request Request) (Reply, error) {
	return m.askOne(ctx, similarCall, request)
}

// SimilarBatch treats errors as [Model.RecommendBatch] does.
func (m *Model) SimilarBatch(ctx context.Context, requests []Request) ([]Reply, error) {
	return m.ask(ctx, similarCall, requests)
}

type similarFinder struct{ recommender }

func (similarFinder) preprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	if len(request.Items) == 0 {
		return fieldf("items", "it is missing or empty: give the items to find the like of")
	}
	given, unknown := c.Vocabulary.FindAll(request.Items), []string(nil)
	for i, item := range given {
		if item == features.Unknown {
			unknown = append(unknown, request.Items[i])
		} else if c.HasVector(item) {
			query.Candidates = append(query.Candidates, item)
		}
	}
	reply.Unknown = distinct(append(unknown, reply.Unknown...))
	reply.ignore("candidates", request.Candidates != nil)
	reply.ignore("context", request.Context != nil)
	reply.ignore("history", len(request.History) > 0)
	reply.ignore("now", !request.Now.IsZero())
	reply.ignore("seen", request.Seen != "")

	slices.Sort(query.Candidates)
	query.Candidates = slices.Compact(query.Candidates)
	query.Excluded = slices.DeleteFunc(append(given, c.Vocabulary.FindAll(request.Exclude)...), func(item int32) bool { return item == features.Unknown })
	diverse, err := c.constrain(request, query)
	switch {
	case err != nil:
		return err
	case len(query.Candidates) == 0:
		return c.fallBack("items", query, diverse, reply)
	}
	query.Mode = engine.SimilarMode
	return nil
}
