package model

import (
	"context"
	"slices"
	"sync"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
)

// Recommend returns the best items for one user. A refused request gives a [*FieldError].
func (m *Model) Recommend(ctx context.Context, request Request) (Reply, error) {
	replies, err := m.RecommendBatch(ctx, []Request{request})
	if err != nil {
		return Reply{}, err
	}
	return replies[0], replies[0].Err
}

// RecommendBatch returns one reply for each request, in order. A refused request
// sets its reply's Err, and the others are served; the error is for the whole call.
func (m *Model) RecommendBatch(ctx context.Context, requests []Request) ([]Reply, error) {
	work := workspaces.Get().(*workspace)
	defer workspaces.Put(work)

	replies := make([]Reply, len(requests))
	for i := range requests {
		replies[i] = Reply{User: requests[i].User, Model: m.engine().ID(), Ignored: requests[i].Ignored, Err: requests[i].checkSizes()}
	}
	events := work.divide(requests, replies)
	m.resolveAllowed(requests, work.queries, replies)
	batch.Spread(len(requests), events, func(first, end int) {
		for i := first; i < end; i++ {
			query, reply := &work.queries[i], &replies[i]
			if reply.Err == nil {
				reply.Err = m.resolve(&requests[i], query, reply)
			}
			if reply.Err == nil && len(query.Items) == 0 {
				reply.Err = m.fallBack(query, reply)
			}
		}
	})

	queries, askers, results := work.searches(replies)
	vocabulary, scored := m.engine().Contents().Vocabulary, make([]Scored, 0, min(results, sharedResults))
	err := m.engine().TopK(ctx, queries, func(query int, items []int32, scores []float32) {
		if len(items) > cap(scored) {
			scored = make([]Scored, 0, max(len(items), sharedResults))
		}
		for i, item := range items {
			scored = append(scored, Scored{Item: vocabulary.IDs[item], Label: vocabulary.Label(item), Score: scores[i]})
		}
		replies[askers[query]].Items, scored = slices.Clip(scored), scored[len(scored):]
	})
	if err != nil {
		return nil, err
	}
	return replies, nil
}

// sharedResults is how many results of a batch come from one allocation.
const sharedResults = 1 << 14

// fallBack answers a query that has no known event with the most popular items.
func (m *Model) fallBack(query *core.Query, reply *Reply) error {
	vocabulary := m.engine().Contents().Vocabulary
	if vocabulary.Counts == nil {
		return arch.Fieldf("history", "it has no item that the model knows, and the model has no counts of popular items to fall back on")
	}
	reply.Fallback = "popular"
	slices.Sort(query.Excluded)
	for _, item := range vocabulary.Popular() {
		_, excluded := slices.BinarySearch(query.Excluded, item)
		if _, allowed := slices.BinarySearch(query.Allowed, item); excluded || !allowed && query.Allowed != nil {
			continue
		}
		if reply.Items = append(reply.Items, Scored{Item: vocabulary.IDs[item], Label: vocabulary.Label(item)}); len(reply.Items) == query.Top {
			break
		}
	}
	return nil
}

// workspace is the memory of one call, kept for the next.
type workspace struct {
	queries []core.Query
	askers  []int
	items   []int32
	times   []int64
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// divide gives each request that is not refused an empty query with room for its ids, and counts those.
func (w *workspace) divide(requests []Request, replies []Reply) (total int) {
	room := func(i int) int {
		if replies[i].Err != nil {
			return 0
		}
		return len(requests[i].History) + len(requests[i].Exclude)
	}
	for i := range requests {
		total += room(i)
	}
	w.queries, w.items, w.times = w.queries[:0], slices.Grow(w.items[:0], total), slices.Grow(w.times[:0], total)
	start := 0
	for i := range requests {
		end := start + room(i)
		w.queries = append(w.queries, core.Query{Sequence: batch.Sequence{Items: w.items[start:start:end], Times: w.times[start:start:end]}})
		start = end
	}
	return total
}

// searches returns the queries that are not answered yet, each one's request, and the most results that they can have.
func (w *workspace) searches(replies []Reply) (queries []core.Query, askers []int, results int) {
	queries, w.askers = w.queries[:0], w.askers[:0]
	for i := range replies {
		if replies[i].Err == nil && replies[i].Fallback == "" {
			results += w.queries[i].Top
			queries, w.askers = append(queries, w.queries[i]), append(w.askers, i)
		}
	}
	return queries, w.askers, results
}
