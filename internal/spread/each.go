package spread

import "sync/atomic"

// Each runs long tasks, which start in rising order, on at most so many goroutines, and waits.
// A worker runs one task at a time, so its number can index its buffers.
func Each(workers, tasks int, run func(worker, task int)) {
	if min(workers, tasks) <= 1 {
		for task := range tasks {
			run(0, task)
		}
		return
	}
	var all Tasks
	var started atomic.Int64
	take := func() {
		worker := int(started.Add(1)) - 1
		all.Take(func(task int) { run(worker, task) })
	}
	all.Open(tasks)
	for range min(workers, tasks) - 1 {
		go take()
	}
	take()
	all.Wait()
}
