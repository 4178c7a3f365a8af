package model

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/internal/spread"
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
	posed      atomic.Int64 // so many of them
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

	parts := c.cut()
	if err := c.submit(ctx, q, parts); err != nil {
		return nil, err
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

// cut divides the requests into parts, and resolves their allow lists.
func (c *call) cut() (parts []*part) {
	room := -1
	for i := range c.requests {
		rows := min(len(c.requests[i].History), c.Contents.Config.MaxLen)
		if rows > room {
			room, parts = c.PartRows(len(parts)), append(parts, &part{first: i})
		}
		room, parts[len(parts)-1].end = room-rows, i+1
		if c.replies[i].Err == nil {
			c.queries[i].Allowed = c.allowed.find(c.requests[i].Allow, c.Contents.Vocabulary)
		}
	}
	return parts
}

// submit makes queries of the requests, on several cores if they are many, and submits each part once it is whole.
func (c *call) submit(ctx context.Context, q question, parts []*part) error {
	var mutex sync.Mutex
	unsent := parts
	// send reports whether it sent a part which others follow.
	send := func() (sent bool) {
		mutex.Lock()
		defer mutex.Unlock()
		for ; len(unsent) > 0 && int(unsent[0].posed.Load()) == unsent[0].end-unsent[0].first; unsent = unsent[1:] {
			sent = len(unsent) > 1
			unsent[0].task = c.Submit(c.queries[unsent[0].first:unsent[0].end], sent)
		}
		return sent
	}
	const perID = 30 * time.Nanosecond
	spread.Ranges(len(c.requests), time.Duration(len(c.items))*perID, func(first, end int) {
		if ctx.Err() != nil {
			return
		}
		for i := first; i < end; i++ {
			if reply := &c.replies[i]; reply.Err == nil {
				reply.Err = q.pose(c, &c.requests[i], &c.queries[i], reply)
			}
		}
		for i, _ := slices.BinarySearchFunc(parts, first+1, func(p *part, end int) int { return p.end - end }); first < end; i++ {
			p, stop := parts[i], min(end, parts[i].end)
			if int(p.posed.Add(int64(stop-first))) == p.end-p.first && send() {
				runtime.Gosched() // the dispatcher takes this core, instead of waiting for another to wake
			}
			first = stop
		}
	})
	if len(unsent) > 0 {
		return ctx.Err()
	}
	return nil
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
	w.queries, w.items, w.times = w.queries[:0], slices.Grow(w.items[:0], total)[:total], slices.Grow(w.times[:0], total)
	start := 0
	for i := range requests {
		end := start + room(i)
		w.queries = append(w.queries, core.Query{Sequence: batch.Sequence{Items: w.items[start:start:end], Times: w.times[start:start:end]}})
		start = end
	}
}
