package weights

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// blocksPerWorker keeps the workers' buffers small beside the tensors on a machine
// with very many cores.
const blocksPerWorker = 32

// runJobs starts jobs 0 to count-1 in that order, on at most limit workers that each
// own a State. It starts none after a failure, and returns the lowest job's error.
func runJobs[State any](count, limit int, job func(state *State, i int) error) error {
	var (
		next     atomic.Int64
		group    sync.WaitGroup
		mutex    sync.Mutex
		failedAt = count
		failure  error
	)
	for range min(count, limit, runtime.GOMAXPROCS(0)) {
		group.Go(func() {
			var state State
			for i := int(next.Add(1) - 1); i < count; i = int(next.Add(1) - 1) {
				if err := job(&state, i); err != nil {
					next.Store(int64(count))
					mutex.Lock()
					if i < failedAt {
						failedAt, failure = i, err
					}
					mutex.Unlock()
				}
			}
		})
	}
	group.Wait()
	return failure
}

// forEach runs jobs that cannot fail on all cores.
func forEach(count int, job func(i int)) {
	_ = runJobs(count, count, func(_ *struct{}, i int) error {
		job(i)
		return nil
	})
}
