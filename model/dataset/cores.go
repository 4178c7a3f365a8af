package dataset

import (
	"context"
	"slices"
	"sync"

	"github.com/transducer/transducer/internal/spread"
)

// cores is how many goroutines share a piece of work.
type cores int

// share gives each core one range of 0 to count, the same one every time, and waits.
func (c cores) share(count int, work func(core, first, end int)) {
	var working sync.WaitGroup
	for core := range int(c) {
		if first, end := core*count/int(c), (core+1)*count/int(c); first < end {
			working.Go(func() { work(core, first, end) })
		}
	}
	working.Wait()
}

// each gives tasks to the cores in rising order, until one fails.
func (c cores) each(ctx context.Context, tasks int, work func(core, task int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	spread.Each(int(c), tasks, func(core, task int) {
		if ctx.Err() == nil {
			if err := work(core, task); err != nil {
				fail(err)
			}
		}
	})
	return context.Cause(ctx)
}

// sortOn sorts distinct values. It splits them as quicksort does until there is a run for each core.
func sortOn[T any](c cores, values []T, compare func(a, b T) int) {
	const sampled = 255
	if c < 2 || len(values) < 8*sampled {
		slices.SortFunc(values, compare)
		return
	}
	sample := make([]T, sampled)
	for i := range sample {
		sample[i] = values[i*len(values)/sampled]
	}
	slices.SortFunc(sample, compare)
	pivot, below := sample[sampled*(c/2)/c], 0
	for i, value := range values {
		if compare(value, pivot) < 0 {
			values[i], values[below] = values[below], value
			below++
		}
	}
	var sorting sync.WaitGroup
	sorting.Go(func() { sortOn(c/2, values[:below], compare) })
	sortOn(c-c/2, values[below:], compare)
	sorting.Wait()
}
