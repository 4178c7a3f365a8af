package dataset

import (
	"context"

	"github.com/transducer/transducer/internal/spread"
)

// cores is how many goroutines share a piece of work.
type cores int

// share gives each core one range of 0 to count, the same one every time, and waits.
func (c cores) share(count int, work func(core, first, end int)) {
	spread.Each(int(c), int(c), func(_, core int) {
		if first, end := core*count/int(c), (core+1)*count/int(c); first < end {
			work(core, first, end)
		}
	})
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
