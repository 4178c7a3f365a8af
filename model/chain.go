package model

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/invalid"
)

// Chain recommends in two stages: a ranker reorders the best few hundred items of a retriever.
// It is safe for concurrent use, and holds nothing to close. Either model may be replaced while it is in use.
type Chain struct{ retriever, ranker *Model }

// NewChain refuses a pair for which [Chain.Err] would fail. Open the ranker with [Options.Beside], so that both share a device.
func NewChain(retriever, ranker *Model) (*Chain, error) {
	if retriever == nil || ranker == nil {
		return nil, invalid.Errorf("a chain needs a retriever and a ranker")
	}
	c := &Chain{retriever, ranker}
	if err := c.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// Err says why the ranker does not suit the retriever, as both are now. A ranker suits any retriever of the kind that it was
// trained for, and so also that one's fine-tuned successors. If a reload brings in another kind, the chain gives the retriever's lists.
func (c *Chain) Err() error {
	retriever, ranker := c.retriever.slot.Current(), c.ranker.slot.Current()
	if err := checkKinds(retriever, ranker); err != nil {
		return err
	}
	const sample = 1000
	ids, tried, known := ranker.Vocabulary.IDs, 0, 0
	for i := 0; i < len(ids); i, tried = i+1+len(ids)/sample, tried+1 {
		if _, found := retriever.Vocabulary.Find(ids[i]); found {
			known++
		}
	}
	if 10*known < min(tried, tried*retriever.Vocabulary.Len()/len(ids)+1) {
		return invalid.Errorf("the ranker and the retriever share almost no items: one has ids such as %.40q, and the other such as %.40q", ids[0], retriever.Vocabulary.IDs[0])
	}
	return nil
}

func checkKinds(retriever, ranker *engine.Version) error {
	const advice = "train one with the preset ranker and Options.Retriever"
	first, second := &servedBy(retriever).about, &servedBy(ranker).about
	switch {
	case retriever.Schema != nil:
		return invalid.Errorf("model %s is a ranker, and a chain starts with a retrieval model", first.ID)
	case ranker.Schema == nil:
		return invalid.Errorf("model %s is no ranker: %s", second.ID, advice)
	case ranker.Schema.Retriever == nil:
		return invalid.Errorf("the ranker %s was not trained for a retriever, so it has never seen items like the candidates and would spoil the lists: %s", second.ID, advice)
	}
	if err := ranker.Schema.Retriever.Check(retriever.Blend != nil, first.Config.TargetAction); err != nil {
		return invalid.Errorf("the ranker %s does not suit the retriever %s: %w; %s", second.ID, first.ID, err, advice)
	}
	return nil
}

// Recommend is [Model.Recommend] with both stages. An item's score is the retriever's plus the ranker's term.
func (c *Chain) Recommend(ctx context.Context, request Request) (Reply, error) {
	replies, err := c.RecommendBatch(ctx, []Request{request})
	if err != nil {
		return Reply{}, err
	}
	return replies[0], replies[0].Err
}

// RecommendBatch is [Model.RecommendBatch] with both stages.
func (c *Chain) RecommendBatch(ctx context.Context, requests []Request) ([]Reply, error) {
	retriever, ranker := c.retriever.slot.Current(), c.ranker.slot.Current()
	if err := checkKinds(retriever, ranker); err != nil {
		c.retriever.warnOnce("the lists are the retriever's alone: " + err.Error())
		return c.retriever.RecommendBatch(ctx, requests)
	}
	depth := ranker.Schema.Retriever.Candidates
	replies, err := c.retriever.RecommendBatch(ctx, retrievals(requests, depth))
	if err != nil {
		return nil, err
	}
	replies, others := replies[:len(requests):len(requests)], replies[len(requests):]
	diverse := make([]*Reply, len(requests))
	var asked []Request
	for i := range replies {
		reply, reordered := &replies[i], depth
		if requests[i].Diversify.By != "" {
			diverse[i], others, reordered = &others[0], others[1:], 2*depth
			reply.joinDiverse(diverse[i])
		}
		if reply.isRankable() {
			asked = append(asked, reply.toRank(&requests[i], reordered))
		}
	}
	ranked, err := c.ranker.ask(ctx, adjustCall, asked)
	if err != nil {
		return nil, err
	}
	scale := float32(1) // of a logit in the retriever's scores
	if retriever.Blend == nil {
		scale = servedBy(retriever).about.Config.Temperature
	}
	for i := range replies {
		reply := &replies[i]
		if reply.isRankable() {
			reply.reorder(&ranked[0], scale)
			if ranked = ranked[1:]; diverse[i] != nil {
				reply.keepDiverse(requests[i].Diversify, diverse[i], retriever)
			}
		}
		reply.Items = slices.Clone(reply.Items[:min(len(reply.Items), cmp.Or(max(requests[i].Top, 0), DefaultTop))])
	}
	return replies, nil
}

// A fallback has no scores for a ranker to start from.
func (r *Reply) isRankable() bool { return r.Err == nil && r.Fallback == "" && len(r.Items) > 0 }

// toRank is what the ranker is asked about a retriever's reply.
func (r *Reply) toRank(request *Request, depth int) Request {
	asked := Request{User: request.User, History: request.History, Now: r.now, Context: request.Context, Candidates: make([]string, min(len(r.Items), depth))}
	for i := range asked.Candidates {
		asked.Candidates[i] = r.Items[i].Item
	}
	return asked
}

// reorder adds a ranker's terms to the first items. The least is 0, so any others stay behind those.
func (r *Reply) reorder(ranked *Reply, scale float32) {
	if r.Err = ranked.Err; r.Err != nil {
		r.Items = nil
		return
	}
	least := slices.MinFunc(ranked.Items, func(a, b Scored) int { return cmp.Compare(a.Score, b.Score) }).Score
	head := r.Items[:len(ranked.Items)]
	for i := range head {
		term := scale * (ranked.Items[i].Score - least)
		if head[i].Score += term; head[i].Terms != nil {
			head[i].Terms.Ranker = term
		}
	}
	slices.SortStableFunc(head, func(a, b Scored) int { return cmp.Compare(b.Score, a.Score) })

	r.Ranker, r.Ignored = ranked.Model, slices.DeleteFunc(slices.Clone(r.Ignored), func(field string) bool {
		return field == "context" || field == "history.action" && !slices.Contains(ranked.Ignored, field)
	})
	for _, field := range ranked.Ignored {
		r.ignore(field, strings.HasPrefix(field, "context."))
	}
}
