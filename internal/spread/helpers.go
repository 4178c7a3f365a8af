package spread

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Go wakes cores one after another, and on a virtual machine each takes longer than packing a
// batch or copying it. So where cores are plenty, a few helpers stay awake and poll for jobs.
const (
	linger        = 500 * time.Microsecond // about as long as a device takes over one batch
	longestHold   = 10 * time.Millisecond  // without a job; beside such a wait, waking costs little
	mostLingering = 5
	coresEach     = 3
)

var (
	// open has the jobs that helpers may join: those of Ranges, which come first, and those of Start.
	open      [2][4]atomic.Pointer[job]
	lingering atomic.Int32
	holds     atomic.Int32
)

const (
	urgent = iota
	aside
)

func mayLinger() int { return min(runtime.GOMAXPROCS(0)/coresEach, mostLingering) }

// Hold wakes a few helpers, for jobs that are about to come, and keeps them awake until release is called.
func Hold() (release func()) {
	holds.Add(1)
	wake(mayLinger()-int(lingering.Load()), nil)
	return func() { holds.Add(-1) }
}

// wake starts so many helpers, with a job or nil.
func wake(helpers int, j *job) {
	for range helpers {
		go help(j)
	}
}

func help(j *job) {
	most := mayLinger()
	for {
		if j != nil {
			j.join()
		}
		runtime.Gosched() // whoever the last range woke would wait for this core
		if j = await(most); j == nil {
			return
		}
	}
}

// await returns the next job that needs a helper, or nil if none comes soon or enough helpers wait.
func await(most int) (j *job) {
	found := func() bool {
		if j = next(urgent); j == nil {
			j = next(aside)
		}
		return j != nil
	}
	defer lingering.Add(-1)
	if int(lingering.Add(1)) > most {
		found()
		return j
	}
	for waited := linger; !spin(linger, found) && holds.Load() > 0 && waited < longestHold; waited += linger {
		runtime.Gosched()
	}
	return j
}

// next returns an open job of a kind that has a task and a seat left, or nil.
func next(kind int) *job {
	for i := range open[kind] {
		if j := open[kind][i].Load(); j != nil && j.left() && j.seats.Load() > 0 {
			return j
		}
	}
	return nil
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
