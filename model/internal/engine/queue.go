package engine

import (
	"cmp"
	"sync"
)

// job is the queries of one task, mode and scoring that no batch has taken.
type job struct {
	task    *Task
	queries []*Query
}

// queue carries jobs from callers to the dispatcher.
type queue struct {
	mutex   sync.Mutex
	changed sync.Cond
	arrived []job
	chores  []func() // on what is the dispatcher's own
	stopped bool

	waiting, served []job // the dispatcher's own
}

func (q *queue) update(change func()) {
	q.mutex.Lock()
	change()
	q.mutex.Unlock()
	q.changed.Signal()
}

// await waits until there is something to do, and reports false once the queue has stopped.
// A batch that runs is left to run while its only caller prepares more, which is then packed in its shadow.
func (q *queue) await(running *batch) bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for len(q.arrived)+len(q.waiting)+len(q.served)+len(q.chores) == 0 && !q.stopped && (running == nil || len(running.jobs) == 1 && running.jobs[0].task.call.more) {
		q.changed.Wait()
	}
	for _, chore := range q.chores {
		chore()
	}
	q.chores = nil
	q.waiting = append(append(q.waiting, q.arrived...), q.served...)
	clear(q.arrived)
	clear(q.served)
	q.arrived, q.served = q.arrived[:0], q.served[:0]
	return !q.stopped
}

// take merges the oldest job with the later ones of its model, mode and scoring, as far as they fit.
// It returns nil if there is none. What remains of a call that it serves goes behind all others.
func (q *queue) take(newBatch func(*Call, *Query) *batch) *batch {
	var c *batch
	left := q.waiting[:0]
	for _, j := range q.waiting {
		call := j.task.call
		if err := cmp.Or(j.task.err, call.ctx.Err()); err != nil {
			j.task.settle(len(j.queries), err)
			continue
		}
		if c == nil {
			c = newBatch(call, j.queries[0])
		}
		if call.batch != c {
			j.queries = j.queries[c.add(j):]
		}
		switch {
		case len(j.queries) == 0:
		case call.batch == c:
			q.served = append(q.served, j)
		default:
			left = append(left, j)
		}
	}
	clear(q.waiting[len(left):])
	q.waiting = left
	return c
}
