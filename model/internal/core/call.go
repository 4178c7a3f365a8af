package core

import (
	"context"
	"errors"
	"sync/atomic"
)

// firstPartRows is about the fewest rows that keep a GPU busy.
const firstPartRows = 1 << 14

// Call is one caller's use of an engine. It keeps its model through a reload.
type Call struct {
	*Version
	engine  *Engine
	ctx     context.Context
	holders atomic.Int32 // the caller, and each task that is not done
	more    bool         // whether another task is on its way; the queue's mutex guards it
	chunk   *chunk       // the last that took any of its queries; the dispatcher's
}

// Begin admits a call, which must be ended.
func (e *Engine) Begin(ctx context.Context) (*Call, error) {
	call := &Call{engine: e, ctx: ctx}
	call.holders.Store(1)
	e.admission.Lock()
	defer e.admission.Unlock()
	switch {
	case e.closed:
		return nil, ErrClosed
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case e.counters.calls.Load() >= e.maxQueue:
		return nil, ErrOverloaded
	}
	e.counters.calls.Add(1)
	call.Version = e.Current()
	call.calls.Add(1)
	return call, nil
}

// End does not wait for the call's tasks.
func (c *Call) End() {
	if c.more {
		c.engine.queue.update(func() { c.more = false })
	}
	c.release()
}

func (c *Call) release() {
	if c.holders.Add(-1) == 0 {
		c.engine.counters.calls.Add(-1)
		c.calls.Done()
	}
}

// PartRows is how many rows a large call should put in each of its tasks, counted
// from 0. The first is small, so that the device starts early, and the others
// are prepared in about the time that it takes over one.
func (c *Call) PartRows(task int) int { return min(firstPartRows<<min(task, 1), c.chunkRows) }

// Task is some queries on their way through the device.
type Task struct {
	call *Call
	done chan struct{}
	left int // queries without an answer
	err  error
}

// Submit queues the queries that have a Mode. They are the engine's until the task is
// done. more promises that the caller will submit again, or end, before it waits.
func (c *Call) Submit(queries []Query, more bool) *Task {
	task := &Task{call: c, done: make(chan struct{})}
	var byMode [modes][]*Query
	for i := range queries {
		if mode := queries[i].Mode; mode != 0 {
			if byMode[mode] == nil {
				byMode[mode] = make([]*Query, 0, len(queries)-i)
			}
			byMode[mode] = append(byMode[mode], &queries[i])
			task.left++
		}
	}
	c.holders.Add(1)
	task.settle(0, nil)
	queue := &c.engine.queue
	queue.update(func() {
		c.more = more
		for _, queries := range byMode {
			if queries != nil {
				queue.arrived = append(queue.arrived, job{task, queries})
			}
		}
	})
	return task
}

// settle records that so many queries are answered, or have failed.
func (t *Task) settle(queries int, err error) {
	if t.err == nil {
		t.err = err
	}
	if t.left -= queries; t.left == 0 {
		t.call.release()
		close(t.done)
	}
}

// Wait returns when the queries have their answers or the call's context ends. After
// an error the engine may still be using them.
func (t *Task) Wait() error {
	select {
	case <-t.done:
		return t.err
	case <-t.call.ctx.Done():
		return t.call.ctx.Err()
	}
}

// Rank returns the place, from 1, of each query's target, or 0 where it is not eligible.
// The queries number their items by contents, which must still be the engine's.
func (e *Engine) Rank(ctx context.Context, contents *Contents, queries []Query) ([]int32, error) {
	call, err := e.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer call.End()
	if contents != &call.Contents {
		return nil, errors.New("the model was replaced while it was being evaluated")
	}
	for i := range queries {
		queries[i].Mode = RankMode
	}
	task := call.Submit(queries, false)
	<-task.done // even if ctx ends, which takes one chunk: the caller gets its queries back
	ranks := make([]int32, len(queries))
	for i := range queries {
		ranks[i] = queries[i].Rank
	}
	return ranks, task.err
}
