package model

import (
	"context"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
)

var scoring = question{(*call).poseScore, (*call).answerScore}

// Score returns an item for each candidate, in their order. One that the model does not know
// is Unscored. The candidates, unless they are nil, take the place of the request's own.
func (m *Model) Score(ctx context.Context, request Request, candidates []string) (Reply, error) {
	if candidates != nil {
		request.Candidates = candidates
	}
	return m.askOne(ctx, scoring, request)
}

// ScoreBatch scores each request's Candidates. It treats errors as [Model.RecommendBatch] does.
func (m *Model) ScoreBatch(ctx context.Context, requests []Request) ([]Reply, error) {
	return m.ask(ctx, scoring, requests)
}

func (c *call) poseScore(request *Request, query *core.Query, reply *Reply) error {
	if request.Candidates == nil {
		return arch.Fieldf("candidates", "it is missing: give the list of items to score")
	}
	items, err := c.resolve(request, query, reply)
	if err != nil {
		return err
	}
	if len(query.Items) == 0 && c.Contents.Signals == nil {
		return arch.Fieldf("history", noKnownItem)
	}
	reply.ignoreFilters(request)
	query.Candidates, reply.Items = items[len(items):], make([]Scored, len(request.Candidates))
	for i, id := range request.Candidates {
		if item, known := c.Contents.Vocabulary.Find(id); known {
			query.Candidates, reply.Items[i] = append(query.Candidates, item), c.scored(item, 0)
		} else {
			reply.Unknown, reply.Items[i] = append(reply.Unknown, id), Scored{Item: id, Unscored: true}
		}
	}
	mode := core.ScoreMode
	if c.Contents.Signals != nil {
		mode = core.TasksMode
		c.appendCandidates(request, query, reply)
	}
	if reply.Unknown = distinct(reply.Unknown); len(query.Candidates) > 0 {
		query.Mode = mode
	}
	return nil
}

func (c *call) answerScore(query *core.Query, reply *Reply) {
	if query.Mode == core.TasksMode {
		c.answerTasks(query, reply)
		return
	}
	scores := query.Values
	for i := range reply.Items {
		if item := &reply.Items[i]; !item.Unscored {
			item.Score, scores = scores[0], scores[1:]
		}
	}
}
