package model

import (
	"cmp"
	"context"
	"slices"

	"github.com/transducer/transducer/model/internal/engine"
)

// targetRanker finds the place of a request's one candidate in the list that the recommender would give,
// without making the list. Evaluation uses it, so that it measures what is served. Top bounds a list that must be made.
type targetRanker struct{ recommender }

func (r targetRanker) preprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	if err := r.recommender.preprocess(c, request, query, reply); err != nil {
		return err
	}
	if query.Mode == engine.TopKMode {
		query.Mode, query.Top, query.Apart = engine.RankMode, 0, false
		c.blend.addTerms(query)
		query.Target, _ = c.Vocabulary.Find(request.Candidates[0])
	} else {
		reply.rank = int32(1 + slices.IndexFunc(reply.Items, func(s Scored) bool { return s.Item == request.Candidates[0] }))
		reply.Items = nil
	}
	return nil
}

func (targetRanker) postprocess(_ *call, _ *Request, query *engine.Query, reply *Reply) error {
	reply.rank = query.Rank
	return nil
}

// rank takes requests without allow lists, each with one known candidate. Places count from 1, and 0 is none.
func (m *Model) rank(ctx context.Context, requests []Request) ([]int32, error) {
	replies, err := m.ask(ctx, rankCall, requests)
	ranks := make([]int32, len(replies))
	for i, reply := range replies {
		ranks[i], err = reply.rank, cmp.Or(err, reply.Err)
	}
	return ranks, err
}
