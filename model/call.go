package model

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/internal/spread"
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
	parts := c.divide()
	if err := c.submit(ctx, q, parts); err != nil {
		return nil, err
	}
	for _, p := range parts {
		if err := p.task.Wait(); err != nil {
			return nil, err // and the workspace stays the engine's
		}
		const perReply = 600 * time.Nanosecond
		spread.Ranges(p.end-p.first, time.Duration(p.end-p.first)*perReply, func(first, end int) {
			for i := p.first + first; i < p.first+end; i++ {
				if c.queries[i].Mode != 0 {
					q.answer(c, &c.queries[i], &c.replies[i])
				}
			}
		})
	}
	clear(c.queries)
	workspaces.Put(c.workspace)
	return c.replies, nil
}

// divide cuts the requests into parts, and gives each that is not refused its allow list and room for its ids.
// One core does this while the device waits, so the rest is left to pose.
func (c *call) divide() (parts []*part) {
	c.queries, c.starts = slices.Grow(c.queries[:0], len(c.requests))[:len(c.requests)], append(c.starts[:0], 0)
	room, ids := -1, 0
	for i := range c.requests {
		request := &c.requests[i]
		rows := min(len(request.History), c.Contents.Config.MaxLen)
		if rows > room {
			room, parts = c.PartRows(len(parts)), append(parts, &part{first: i})
		}
		room, parts[len(parts)-1].end = room-rows, i+1
		if err := request.checkSizes(); err != nil {
			c.replies[i].Err = err
		} else if ids += len(request.History) + len(request.Exclude) + len(request.Candidates); request.Allow != nil {
			c.queries[i].Allowed = c.allowed.find(request.Allow, c.Contents.Vocabulary)
		}
		c.starts = append(c.starts, ids)
	}
	c.items, c.times = slices.Grow(c.items[:0], ids)[:ids], slices.Grow(c.times[:0], ids)[:ids]
	return parts
}

// pose starts the i-th reply, and makes its query.
func (c *call) pose(q question, i int) {
	request, query, reply := &c.requests[i], &c.queries[i], &c.replies[i]
	reply.User, reply.Model, reply.Ignored = request.User, c.ID(), request.Ignored
	if start, end := c.starts[i], c.starts[i+1]; reply.Err == nil {
		query.Items, query.Times = c.items[start:start:end], c.times[start:start:end]
		reply.Err = q.pose(c, request, query, reply)
	}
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
			c.pose(q, i)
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
	queries []core.Query // all zero between calls
	starts  []int        // of each query's room in the next two
	items   []int32
	times   []int64
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}
