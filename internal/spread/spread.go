// Package spread shares the host's work on a large batch among cores.
package spread

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/internal/number"
)

const (
	// perCore is the work that outweighs waking a core.
	perCore = 80 * time.Microsecond
	// perRange keeps the wait for the last core short. A job of a few such is cut finer, into up to fewRanges.
	perRange, leastPerRange = 15 * time.Microsecond, 4 * time.Microsecond
	fewRanges               = 32
)

type job struct {
	Tasks
	kind  int
	run   func(task int)
	seats atomic.Int32         // for helpers
	place *atomic.Pointer[job] // among the open jobs, or nil
}

// Ranges calls work on ranges that cover 0 to count, on as many cores as its rough cost on one is
// worth, and waits. Ranges start in rising order, and none waits for a core that is slow to wake.
func Ranges(count int, cost time.Duration, work func(first, end int)) {
	if !worthSharing(count, cost) {
		work(0, count)
		return
	}
	start(urgent, runtime.GOMAXPROCS(0), count, cost, work).finish()
}

// Aside is [Ranges] for work that is done while a device runs. Its helpers break off
// for any Ranges, and it leaves a few cores to whoever feeds the device.
func Aside(count int, cost time.Duration, work func(first, end int)) { Start(count, cost, work)() }

// Start begins an [Aside] on other cores. The caller joins in, and waits for the end, by calling finish.
func Start(count int, cost time.Duration, work func(first, end int)) (finish func()) {
	const mostLeft = 3
	if !worthSharing(count, cost) {
		return func() { work(0, count) }
	}
	cores := runtime.GOMAXPROCS(0)
	return start(aside, cores-min(cores/coresEach, mostLeft), count, cost, work).finish
}

func worthSharing(count int, cost time.Duration) bool {
	return count > 1 && (cost >= perCore || cost >= 2*perRange && lingering.Load() > 0)
}

func start(kind, cores, count int, cost time.Duration, work func(first, end int)) *job {
	size := max(count/int(max(cost/perRange, min(cost/leastPerRange, fewRanges))), 1)
	j := &job{kind: kind, run: func(task int) { work(task*size, min((task+1)*size, count)) }}
	j.Open(number.CeilDiv(count, size))
	j.seats.Store(int32(cores - 1))
	helpers := min(int(cost/perCore), count, cores) - 1
	awake := int(lingering.Load())
	for i := range open[kind] {
		if place := &open[kind][i]; place.CompareAndSwap(nil, j) {
			j.place, helpers = place, helpers-awake
			break
		}
	}
	wake(helpers, j)
	return j
}

// join is a helper's part in a job.
func (j *job) join() {
	if j.seats.Add(-1) < 0 {
		return
	}
	for j.takeOne(j.run) {
		if j.kind == aside {
			for first := next(urgent); first != nil; first = next(urgent) {
				first.join()
			}
		}
	}
}

func (j *job) finish() {
	j.Take(j.run)
	if j.place != nil {
		j.place.Store(nil)
	}
	spin(perCore, j.Done)
	j.Wait()
}
