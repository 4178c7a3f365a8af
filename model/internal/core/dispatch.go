package core

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
)

// dispatch is the one goroutine that runs plans. It never waits for a batch to fill:
// a chunk is whatever arrived while the device was busy with the one before.
func (e *Engine) dispatch() {
	defer close(e.stopped)
	var running *chunk
	for e.queue.await(running) {
		next := e.queue.take(e.newChunk)
		e.advance(running, next)
		if running = next; next != nil && (next.err != nil || onHost(e.info)) {
			e.advance(next, nil)
			running = nil
		}
	}
}

func (e *Engine) newChunk(v *Version, mode Mode) *chunk {
	e.chunks++
	c := &chunk{serial: e.chunks, version: v, mode: mode}
	if e.cache.serves(v) {
		c.cache = &e.cache
	}
	return c
}

// onHost reports whether a device has done its work by the time that a plan's Run returns.
func onHost(info kernels.Info) bool { return info.ID == "cpu" }

// advance packs and uploads next while the device runs the chunk before, and starts it
// before answering that chunk's callers. Either may be nil.
func (e *Engine) advance(running, next *chunk) {
	e.turn.Lock()
	next.step(e.prepare)
	running.step(func(c *chunk) error { return c.plan.Download() })
	next.step(func(c *chunk) error { return c.plan.Run() })
	e.turn.Unlock()
	if running == nil {
		return
	}
	running.step(func(c *chunk) error {
		c.plan.head.collect(c.plan.Plan, c.queries)
		e.counters.batches.Add(1)
		e.counters.requests.Add(int64(len(c.queries)))
		e.counters.events.Add(int64(c.rows))
		e.counters.cachedEvents.Add(int64(c.reused))
		return nil
	})
	if running.err != nil && running.cached {
		e.cache.reset() // it lists rows that may not have been written
	}
	for _, j := range running.jobs {
		j.task.settle(len(j.queries), running.err)
	}
}

// step does nothing to a chunk that is absent or has failed. A panic here would be beyond
// the reach of every caller's recover, so it becomes their error.
func (c *chunk) step(do func(*chunk) error) {
	if c == nil || c.err != nil {
		return
	}
	defer func() {
		if fault := recover(); fault != nil {
			c.err = fmt.Errorf("internal error, please report it: %v", fault)
		}
	}()
	c.err = do(c)
}

func (e *Engine) prepare(c *chunk) (err error) {
	v := c.version
	c.plan, err = v.plans[c.mode].Get(c.key(), func(key planKey) (*plan, error) { return e.newPlan(v, key) })
	if err != nil {
		return err
	}
	if err := c.plan.fill(e.lease.Device, c.queries); err != nil {
		return err
	}
	return c.plan.Upload()
}
