package engine

import (
	"context"
	"slices"
	"sync/atomic"
)

const (
	// waveRows is about the fewest rows that keep a GPU busy.
	waveRows = 1 << 14
	// From this width² × blocks on, it takes longer over those than the host needs for several times as many.
	heavyNetwork = 1 << 18
)

// Call is one caller's use of a slot. It keeps its model through a reload.
type Call struct {
	*Version
	began   *edition
	ctx     context.Context
	holders atomic.Int32 // the caller, and each task that is not done
	more    bool         // whether another task is on its way; the queue's mutex guards it
	batch   *batch       // the last that took any of its queries; the dispatcher's
}

// Begin admits a call, which must be ended.
func (s *Slot) Begin(ctx context.Context) (*Call, error) {
	call := &Call{ctx: ctx}
	call.holders.Store(1)
	s.admission.Lock()
	defer s.admission.Unlock()
	switch {
	case s.closed:
		return nil, ErrClosed
	case s.Err() != nil:
		return nil, s.Err()
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case s.Counters.Calls.Load() >= s.maxQueue:
		return nil, ErrOverloaded
	}
	s.Counters.Calls.Add(1)
	call.Version = s.Current()
	call.began = call.edition.Load()
	call.calls.Add(1)
	return call, nil
}

// End does not wait for the call's tasks.
func (c *Call) End() {
	if c.more {
		c.slot.queue.update(func() { c.more = false })
	}
	c.release()
}

func (c *Call) release() {
	if c.holders.Add(-1) == 0 {
		c.slot.Counters.Calls.Add(-1)
		c.calls.Done()
	}
}

// MicroBatchRows is how many rows a large call should put in each of its tasks, counted
// from 0. The first is small, so that the device starts early, and the others
// are prepared in about the time that it takes over one.
func (c *Call) MicroBatchRows(task int) int {
	waves := 2
	if task == 0 {
		waves = 1
	} else if c.Shape.Dim*c.Shape.Dim*c.Shape.Blocks >= heavyNetwork {
		waves = 3
	}
	return min(waves*waveRows, c.batchRows)
}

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
	var jobs []job
	for i := range queries {
		query := &queries[i]
		if query.Mode == 0 {
			continue
		}
		like := slices.IndexFunc(jobs, func(j job) bool { return j.queries[0].Mode == query.Mode && j.queries[0].Scoring == query.Scoring })
		if like < 0 {
			like, jobs = len(jobs), append(jobs, job{task, make([]*Query, 0, len(queries)-i)})
		}
		jobs[like].queries = append(jobs[like].queries, query)
		task.left++
	}
	c.holders.Add(1)
	task.settle(0, nil)
	queue := &c.slot.queue
	queue.update(func() {
		c.more = more
		queue.arrived = append(queue.arrived, jobs...)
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

// Succeeded reports whether the queries have their answers already.
func (t *Task) Succeeded() bool {
	select {
	case <-t.done:
		return t.err == nil
	default:
		return false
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
