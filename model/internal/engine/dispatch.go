package engine

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
)

// dispatch is the one goroutine that runs plans. It never waits for a batch to fill:
// a batch is whatever arrived while the device was busy with the one before.
func (e *Engine) dispatch() {
	defer close(e.stopped)
	var running *batch
	for e.queue.await(running) {
		next := e.queue.take(e.newBatch)
		e.advance(running, next)
		if running = next; next != nil && (next.err != nil || onHost(e.info)) {
			e.advance(next, nil)
			running = nil
		}
	}
}

func (e *Engine) newBatch(call *Call, first *Query) *batch {
	v := call.Version
	e.batches++
	c := &batch{serial: e.batches, version: v, edition: call.began, mode: first.Mode, scoring: first.Scoring}
	if v.slot.cache.serves(v) {
		c.cache = &v.slot.cache
	}
	return c
}

// onHost reports whether a device has done its work by the time that a plan's Run returns.
func onHost(info kernels.Info) bool { return info.ID == "cpu" }

// advance packs next while the device runs the batch before, and queues it behind that
// batch's results, so that the device does not pause. Either may be nil.
func (e *Engine) advance(running, next *batch) {
	e.turn.Lock()
	next.step(e.prepare)
	var start func() // until it is called
	if next != nil {
		start = func() {
			start = nil
			next.step(func(c *batch) error { return c.plan.Start() })
		}
	}
	running.step(func(c *batch) error { return c.download(start) })
	if start != nil {
		start()
	}
	e.turn.Unlock()
	if running == nil {
		return
	}
	running.step(func(c *batch) error {
		c.plan.head.collect(c.plan.Plan, c.queries)
		counters := &c.version.slot.Counters
		counters.Batches.Add(1)
		counters.Requests.Add(int64(len(c.queries)))
		counters.Events.Add(int64(c.rows))
		counters.CachedEvents.Add(int64(c.reused))
		return nil
	})
	if running.err != nil && running.cached {
		running.cache.reset() // it lists rows that may not have been written
	}
	for _, j := range running.jobs {
		j.task.settle(len(j.queries), e.watch(running.err))
	}
}

// step does nothing to a batch that is absent or has failed. A panic here would be beyond
// the reach of every caller's recover, so it becomes their error.
func (c *batch) step(do func(*batch) error) {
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

// download leaves out the spare capacity of the one output that has much.
func (c *batch) download(meanwhile func()) error {
	if c.apart {
		return c.plan.DownloadPart(c.plan.head.(*searchHead).excludedScores, c.excluded, meanwhile)
	}
	return c.plan.DownloadPart(nil, 0, meanwhile)
}

func (e *Engine) prepare(c *batch) (err error) {
	v := c.version
	if err := v.masks.place(e.lease.Device, v.small, v.catalogue.units.Rows, c.masks); err != nil {
		return err
	}
	c.plan, err = v.plans[c.mode].Get(c.key(), func(key planKey) (*plan, error) { return e.newPlan(v, key) })
	if err != nil {
		return err
	}
	if err := c.plan.fill(e.lease.Device, c.queries); err != nil {
		return err
	}
	return c.uploadBiases(e.lease.Device)
}
