package cpu

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spread"
)

const (
	// linger is how long a thread spins before it sleeps. Waking one takes longer
	// than many of a request's operations, which follow each other closely.
	linger = 100 * time.Microsecond
	// mostLingers bounds how often it spins again while others end a job, or between a
	// program's jobs. Sleepers are woken one by another, so with many cores the last
	// would start when a training step's operation is nearly over.
	mostLingers = 10

	// taskCost is the least work worth handing to another thread, in floats passed
	// through a simple vector routine: a few microseconds.
	taskCost = 1 << 15
	// productsPerCost is the number of a product's multiply-adds in one such unit.
	productsPerCost = 8
	// tasksPerThread evens out threads that start late or run slowly.
	tasksPerThread = 4

	// maxPartials bounds the parts into which a long sum is split.
	maxPartials = 64

	scratchBytes = productScratch * 4 // products need the most
)

// pool spreads numbered tasks over the calling goroutine and helpers. Helpers end
// when they find no work, so an idle pool has no goroutines.
type pool struct {
	workers []worker
	current atomic.Pointer[job]
	// inProgram says that another job will soon follow.
	inProgram atomic.Bool
}

// worker is one thread's state.
type worker struct {
	scratch scratch
	helping atomic.Bool
}

// scratch is memory, holding anything, from which a task cuts what it needs.
type scratch []byte

func take[E byte | float32 | int64 | uint64](s *scratch, n int) []E {
	part := number.View[E](*s)[:n:n]
	*s = (*s)[number.RoundUp(n*sizeOf[E](), cacheLine):]
	return part
}

type job struct {
	spread.Tasks
	run func(w *worker, task int)
}

func newPool(threads int) *pool {
	p := &pool{workers: make([]worker, threads)}
	for i := range p.workers {
		p.workers[i].scratch = aligned(scratchBytes)
	}
	return p
}

// share is the number of tasks into which work of this cost is best split.
func (p *pool) share(cost int) int {
	if len(p.workers) == 1 {
		return 1
	}
	return max(1, min(cost/taskCost, tasksPerThread*len(p.workers)))
}

// spans runs consecutive ranges that cover n items of the given cost each.
func (p *pool) spans(n, cost int, run func(w *worker, first, end int)) {
	tasks := min(n, p.share(n*cost))
	p.each(tasks, n*cost, func(w *worker, task int) { run(w, n*task/tasks, n*(task+1)/tasks) })
}

// each runs every task once, in any order, and waits for them. cost is that of all.
func (p *pool) each(tasks, cost int, run func(w *worker, task int)) {
	threads := min(tasks, len(p.workers), cost/taskCost)
	if threads <= 1 {
		for task := range tasks {
			run(&p.workers[0], task)
		}
		return
	}
	j := &job{run: run}
	j.Open(tasks)
	p.current.Store(j)
	for i := 1; i < threads; i++ {
		if w := &p.workers[i]; w.helping.CompareAndSwap(false, true) {
			go p.help(w)
		}
	}
	j.work(&p.workers[0])
	p.spin(j.Done)
	defer p.current.Store(nil)
	j.Wait()
}

func (p *pool) help(w *worker) {
	var last *job
	arrived := func() bool {
		j := p.current.Load()
		if j == nil || j == last {
			return false
		}
		last = j
		return true
	}
	for {
		if !p.spin(arrived) {
			w.helping.Store(false)
			// A job that came just now saw this helper as running, and started no other.
			if !arrived() || !w.helping.CompareAndSwap(false, true) {
				return
			}
		}
		last.work(w)
	}
}

func (j *job) work(w *worker) { j.Take(func(task int) { j.run(w, task) }) }

// spin reports whether a condition came true while it was worth waiting for.
func (p *pool) spin(condition func() bool) bool {
	for range mostLingers {
		for start := time.Now(); time.Since(start) < linger; {
			if condition() {
				return true
			}
		}
		if p.current.Load() == nil && !p.inProgram.Load() {
			break
		}
		runtime.Gosched()
	}
	return false
}
