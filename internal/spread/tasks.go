package spread

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Tasks hands out numbered tasks, in rising order, to whichever goroutines take them.
type Tasks struct {
	count      int64
	next, done atomic.Int64
	finished   sync.WaitGroup
	panicked   atomic.Pointer[string]
}

// Open must come first, with a count of at least 1.
func (t *Tasks) Open(count int) {
	t.count = int64(count)
	t.finished.Add(1)
}

// Take runs tasks until none is left, and reports whether there was one.
func (t *Tasks) Take(run func(task int)) (worked bool) {
	for t.takeOne(run) {
		worked = true
	}
	return worked
}

func (t *Tasks) left() bool { return t.next.Load() < t.count }

func (t *Tasks) takeOne(run func(task int)) (worked bool) {
	if !t.left() { // so that polling writes nothing
		return false
	}
	task := t.next.Add(1) - 1
	if task < t.count {
		t.run(run, int(task))
	}
	return task < t.count
}

// run keeps a panic for the goroutine that waits, where the program can recover from it.
func (t *Tasks) run(run func(task int), task int) {
	defer func() {
		if cause := recover(); cause != nil {
			report := fmt.Sprintf("%v\n%s", cause, debug.Stack())
			t.panicked.CompareAndSwap(nil, &report)
		}
		if t.done.Add(1) == t.count {
			t.finished.Done()
		}
	}()
	run(task)
}

// Done reports whether every task has ended.
func (t *Tasks) Done() bool { return t.done.Load() == t.count }

// Wait waits until Done, and then panics if a task did.
func (t *Tasks) Wait() {
	t.finished.Wait()
	if report := t.panicked.Load(); report != nil {
		panic(*report)
	}
}
