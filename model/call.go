package model

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model/internal/engine"
)

// manyRequests are worth keeping cores awake for.
const manyRequests = 256

// call is some requests being served by one version of a model.
type call struct {
	*engine.Call
	*served
	model    *Model
	handler  handler // nil if the model has none for the call
	requests []Request
	answers  []Reply // where the replies go once they are whole
	*workspace
	allowed      allowedItems
	diverse      sync.Map     // from a query to its diversity
	again        atomic.Bool  // whether a query is to run again
	appendedUsed atomic.Int64 // how much of appended queries have taken
}

// microBatch is the requests of a call that go to the engine together.
type microBatch struct {
	first, end int
	prepared   atomic.Int64 // so many of them
	task       *engine.Task
	again      bool // it repeats some queries, and the others are answered
}

func (m *Model) askOne(ctx context.Context, kind callKind, request Request) (Reply, error) {
	replies, err := m.ask(ctx, kind, []Request{request})
	if err != nil {
		return Reply{}, err
	}
	return replies[0], replies[0].Err
}

// ask submits the requests in micro-batches, so that the device works on one while the
// next is resolved and the one before is answered.
func (m *Model) ask(ctx context.Context, kind callKind, requests []Request) ([]Reply, error) {
	admitted, err := m.slot.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer admitted.End()
	c := &call{Call: admitted, served: admitted.CallOwner().(*served), model: m, requests: requests}
	c.handler, c.workspace = c.handlers[kind], workspaces.Get().(*workspace)
	if len(requests) >= manyRequests && m.slot.RunsBeside() {
		defer spread.Hold()()
	}
	c.layOut()
	microBatches := c.divide()
	if err := c.submit(ctx, microBatches); err != nil {
		return nil, err
	}
	c.answers = make([]Reply, len(requests)) // fresh memory is slow, and by now the device has work
	c.addTerms()
	for i, p := range microBatches {
		if i+1 < len(microBatches) && p.task.Succeeded() && microBatches[i+1].task.Succeeded() { // the cores are then woken once for both
			microBatches[i+1].first = p.first
		} else if err := c.finish(p); err != nil {
			return nil, err // and the workspace stays the engine's
		}
	}
	for c.again.Swap(false) {
		if err := c.finish(&microBatch{end: len(requests), task: c.Submit(c.queries, false), again: true}); err != nil {
			return nil, err
		}
	}
	workspaces.Put(c.workspace)
	return c.answers, nil
}

// finish waits for a micro-batch's queries, and postprocesses them.
func (c *call) finish(p *microBatch) error {
	if err := p.task.Wait(); err != nil {
		return err
	}
	perReply := 600 * time.Nanosecond
	if c.blend != nil {
		perReply *= 3
	}
	spread.Ranges(p.end-p.first, time.Duration(p.end-p.first)*perReply, func(first, end int) {
		for i := p.first + first; i < p.first+end; i++ {
			if c.queries[i].Mode != 0 {
				c.postprocess(i)
			} else if p.again {
				continue
			}
			if c.queries[i].Mode == 0 { // on this core, which has it in its cache
				c.answers[i], c.replies[i], c.queries[i] = c.replies[i], Reply{}, engine.Query{}
			}
		}
	})
	return nil
}

// addTerms computes the history terms that searches did not wait for, while the device works.
func (c *call) addTerms() {
	const perEvent = 40 * time.Nanosecond
	if c.blend == nil || !c.model.slot.RunsBeside() {
		return
	}
	events := 0
	for i := range c.queries {
		if c.queries[i].Apart {
			events += len(c.queries[i].Own.Items)
		}
	}
	if events == 0 {
		return
	}
	runtime.Gosched() // the dispatcher, which may wait for this core, must start the device first
	spread.Aside(len(c.queries), time.Duration(events)*perEvent, func(first, end int) {
		for i := first; i < end; i++ {
			if c.queries[i].Apart {
				c.blend.addTerms(&c.queries[i])
			}
		}
	})
}

// divide cuts the requests into micro-batches.
func (c *call) divide() (microBatches []*microBatch) {
	left := -1
	for i := range c.requests {
		rows := min(len(c.requests[i].History), c.Shape.MaxLen)
		if rows > left {
			left, microBatches = c.MicroBatchRows(len(microBatches)), append(microBatches, &microBatch{first: i})
		}
		left, microBatches[len(microBatches)-1].end = left-rows, i+1
	}
	return microBatches
}

// preprocess starts the i-th reply, and makes its query.
func (c *call) preprocess(i int) {
	request, query, reply := &c.requests[i], &c.queries[i], &c.replies[i]
	reply.User, reply.Model, reply.Ignored = request.User, c.about.ID, request.Ignored
	if reply.Err == nil && c.handler == nil {
		reply.Err = errOnlyScores()
	}
	if start, end := c.starts[i], c.starts[i+1]; reply.Err == nil {
		query.Items, query.Times = c.items[start:start:end], c.times[start:start:end]
		if c.Schema != nil || c.Actions != nil {
			query.Actions = c.actions[start:start:end]
		}
		if c.blend != nil {
			query.TermItems, query.Terms, query.OwnScores = c.termItems[start:start:end], c.terms[start:start:end], c.ownScores[start:start:end]
		}
		reply.Err = c.handler.preprocess(c, request, query, reply)
	}
}

func (c *call) postprocess(i int) {
	query, reply := &c.queries[i], &c.replies[i]
	if reply.Err = errNotFinite; engine.Finite(query.Values) {
		reply.Err = c.handler.postprocess(c, &c.requests[i], query, reply)
	}
	if errors.Is(reply.Err, errSearchAgain) {
		c.again.Store(true)
	} else {
		query.Mode = 0
	}
}

// submit makes queries of the requests, on several cores if they are many, and submits each micro-batch once it is whole.
func (c *call) submit(ctx context.Context, microBatches []*microBatch) error {
	var mutex sync.Mutex
	unsent := microBatches
	// send reports whether it sent a micro-batch which others follow.
	send := func() (sent bool) {
		mutex.Lock()
		defer mutex.Unlock()
		for ; len(unsent) > 0 && int(unsent[0].prepared.Load()) == unsent[0].end-unsent[0].first; unsent = unsent[1:] {
			sent = len(unsent) > 1
			unsent[0].task = c.Submit(c.queries[unsent[0].first:unsent[0].end], sent)
		}
		return sent
	}
	handOver := func() {
		if send() {
			runtime.Gosched() // the dispatcher takes this core, instead of waiting for another to wake
		}
	}
	perID := 20 * time.Nanosecond
	if c.blend != nil && !c.model.slot.RunsBeside() {
		perID *= 3
	}
	prepare := func(first, end int) {
		for i := first; i < end; i++ {
			if (i == first || c.requests[i].Where != "" || c.requests[i].Boost != nil) && ctx.Err() != nil { // a new condition takes a while
				return
			}
			c.preprocess(i)
		}
		for i, _ := slices.BinarySearchFunc(microBatches, first+1, func(p *microBatch, end int) int { return p.end - end }); first < end; i++ {
			p, stop := microBatches[i], min(end, microBatches[i].end)
			if int(p.prepared.Add(int64(stop-first))) == p.end-p.first && i > 0 {
				handOver()
			}
			first = stop
		}
	}
	// The device waits for the first micro-batch, and the dispatcher needs cores to pack each.
	urgent := 0
	if len(microBatches) > 0 {
		urgent = microBatches[0].end
	}
	var later func()
	spread.Ranges(urgent, time.Duration(c.starts[urgent])*perID, func(first, end int) {
		if first == 0 { // not before, or the helpers that are awake would begin with it
			later = spread.Start(len(c.requests)-urgent, time.Duration(len(c.items)-c.starts[urgent])*perID, func(first, end int) { prepare(urgent+first, urgent+end) })
		}
		prepare(first, end)
	})
	handOver() // here, where the dispatcher is likely to have run last
	later()
	if len(unsent) > 0 {
		return ctx.Err()
	}
	return nil
}
