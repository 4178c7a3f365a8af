package model

import (
	"context"
	"slices"
	"sync"

	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
)

// A question is a kind of request: how it becomes a query, and how the query's answer becomes a reply.
type question struct {
	// pose may answer the request itself, and leave the query without a Mode. It gets
	// a query that is empty but for Allowed, and for room in Items and Times.
	pose   func(c *call, request *Request, query *core.Query, reply *Reply) error
	answer func(c *call, query *core.Query, reply *Reply)
}

// call is some requests being served by one version of a model.
type call struct {
	*core.Call
	engine   *core.Engine
	requests []Request
	replies  []Reply
	*workspace
	allowed allowedItems
}

// part is the requests of a call that go to the engine together.
type part struct {
	first, end int
	task       *core.Task
}

func (m *Model) askOne(ctx context.Context, q question, request Request) (Reply, error) {
	replies, err := m.ask(ctx, q, []Request{request})
	if err != nil {
		return Reply{}, err
	}
	return replies[0], replies[0].Err
}

// ask submits the requests in parts, so that the device works on one while the
// next is resolved and the one before is answered.
func (m *Model) ask(ctx context.Context, q question, requests []Request) ([]Reply, error) {
	admitted, err := m.engine().Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer admitted.End()
	c := &call{Call: admitted, engine: m.engine(), requests: requests, replies: make([]Reply, len(requests)), workspace: workspaces.Get().(*workspace)}
	for i := range requests {
		c.replies[i] = Reply{User: requests[i].User, Model: c.ID(), Ignored: requests[i].Ignored, Err: requests[i].checkSizes()}
	}
	c.divide(requests, c.replies)

	var parts []part
	for first := 0; first < len(requests); {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		end := c.pose(q, first, c.PartRows(len(parts)))
		parts, first = append(parts, part{first, end, c.Submit(c.queries[first:end], end < len(requests))}), end
	}
	for _, p := range parts {
		if err := p.task.Wait(); err != nil {
			return nil, err // and the workspace stays the engine's
		}
		for i := p.first; i < p.end; i++ {
			if c.queries[i].Mode != 0 {
				q.answer(c, &c.queries[i], &c.replies[i])
			}
		}
	}
	clear(c.queries)
	workspaces.Put(c.workspace)
	return c.replies, nil
}

// pose makes queries of the requests from first on, as far as they fit in so many rows.
func (c *call) pose(q question, first, rows int) (end int) {
	ids := 0
	for end = first; end < len(c.requests); end++ {
		if rows -= min(len(c.requests[end].History), c.Contents.Config.MaxLen); rows < 0 && end > first {
			break
		}
		if c.replies[end].Err == nil {
			c.queries[end].Allowed = c.allowed.find(c.requests[end].Allow, c.Contents.Vocabulary)
			ids += cap(c.queries[end].Items)
		}
	}
	batch.Spread(end-first, ids, func(from, to int) {
		for i := first + from; i < first+to; i++ {
			if reply := &c.replies[i]; reply.Err == nil {
				reply.Err = q.pose(c, &c.requests[i], &c.queries[i], reply)
			}
		}
	})
	return end
}

// workspace is the memory of one call, kept for the next.
type workspace struct {
	queries []core.Query
	items   []int32
	times   []int64
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// divide gives each request that is not refused an empty query with room for its ids.
func (w *workspace) divide(requests []Request, replies []Reply) {
	room := func(i int) int {
		if replies[i].Err != nil {
			return 0
		}
		return len(requests[i].History) + len(requests[i].Exclude) + len(requests[i].Candidates)
	}
	total := 0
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
}
