package main

import (
	"context"
	"os"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"

	_ "github.com/transducer/transducer/cmd/infer/internal/stacks" // which a limit on data counts beside the heap
)

// collectWithin keeps the heap from doubling past some bytes between collections, until ctx ends. A fixed limit
// would not do: the collector would never rest once a large model alone had passed it.
func collectWithin(ctx context.Context, bytes int64) {
	const usualPercent, leastPercent, leastRoom = 100, 10, 32 << 20
	if os.Getenv("GOGC") != "" {
		return
	}
	percent, live := usualPercent, []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	set := func(wanted int) {
		if wanted != percent {
			debug.SetGCPercent(wanted)
			percent = wanted
		}
	}
	defer set(usualPercent)
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		runtimemetrics.Read(live)
		used := int64(live[0].Value.Uint64()) + 1
		// Half is left for what lies outside the heap, such as the events that are being read, and for its gaps.
		set(int(min(max(100*max(bytes/2-used, leastRoom)/used, leastPercent), usualPercent)))
	}
}
