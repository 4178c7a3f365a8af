package batch

import (
	"runtime"
	"sync"
)

const (
	// eventsPerWorker is how many look-ups of an id outweigh waking a core.
	eventsPerWorker = 2048
	// rowsPerEvent is how many rows are packed in the time of one look-up.
	rowsPerEvent = 4
)

// Spread calls work on ranges that cover 0 to count, on as many cores as the
// number of events in them is worth, and waits.
func Spread(count, events int, work func(first, end int)) {
	workers := min(events/eventsPerWorker, count)
	if workers < 2 {
		work(0, count)
		return
	}
	workers = min(workers, runtime.GOMAXPROCS(0))
	var others sync.WaitGroup
	for worker := 1; worker < workers; worker++ {
		others.Go(func() { work(count*worker/workers, count*(worker+1)/workers) })
	}
	work(0, count/workers)
	others.Wait()
}
