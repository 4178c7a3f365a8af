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
	// perRange keeps the wait for the last core short.
	perRange = 15 * time.Microsecond

	// Waking a core can take longer than packing a batch or copying it. So where cores are
	// plenty, a few helpers stay awake for as long as a device takes over one batch.
	linger        = 500 * time.Microsecond
	mostLingering = 3
	coresEach     = 4
)

var (
	latest    atomic.Pointer[job]
	lingering atomic.Int32
)

type job struct {
	Tasks
	run func(task int)
}

// Ranges calls work on ranges that cover 0 to count, on as many cores as its rough cost on one is
// worth, and waits. Ranges start in rising order, and none waits for a core that is slow to wake.
func Ranges(count int, cost time.Duration, work func(first, end int)) {
	if count < 2 || cost < perCore {
		work(0, count)
		return
	}
	j, cores := newJob(count, cost, work), runtime.GOMAXPROCS(0)
	latest.Store(j)
	for range min(int(cost/perCore), count, cores) - 1 - int(lingering.Load()) {
		go help(j, min(cores/coresEach, mostLingering))
	}
	j.Take(j.run)
	latest.CompareAndSwap(j, nil)
	spin(perCore, j.Done)
	j.Wait()
}

// Aside is [Ranges] for work that is done while a device runs. It leaves the cores that
// stay awake, and one more, to whoever feeds the device.
func Aside(count int, cost time.Duration, work func(first, end int)) { Start(count, cost, work)() }

// Start begins an [Aside] on other cores. The caller joins in, and waits for the end, by calling finish.
func Start(count int, cost time.Duration, work func(first, end int)) (finish func()) {
	if count < 2 || cost < perCore {
		return func() { work(0, count) }
	}
	j, cores := newJob(count, cost, work), runtime.GOMAXPROCS(0)
	for range min(int(cost/perCore), count, cores-min(cores/coresEach, mostLingering+1)) - 1 {
		go j.Take(j.run)
	}
	return func() {
		j.Take(j.run)
		spin(perCore, j.Done)
		j.Wait()
	}
}

func newJob(count int, cost time.Duration, work func(first, end int)) *job {
	size := max(count/int(cost/perRange), 1)
	j := &job{run: func(task int) { work(task*size, min((task+1)*size, count)) }}
	j.Open(number.CeilDiv(count, size))
	return j
}

func help(j *job, mayLinger int) {
	j.Take(j.run)
	defer lingering.Add(-1)
	if int(lingering.Add(1)) > mayLinger {
		return
	}
	helped := func() bool {
		j := latest.Load()
		return j != nil && j.Take(j.run)
	}
	for again := true; again; again = spin(linger, helped) {
		runtime.Gosched() // whoever the last range woke would wait for this core
	}
}

// spin reports whether a condition came true in time. It counts too, since testing/synctest stops the clock.
func spin(limit time.Duration, condition func() bool) bool {
	const leastPoll = 10 * time.Nanosecond
	for start, left := time.Now(), limit; left > 0 && time.Since(start) < limit; left -= leastPoll {
		if condition() {
			return true
		}
	}
	return false
}
