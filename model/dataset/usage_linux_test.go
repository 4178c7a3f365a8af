package dataset_test

import (
	"syscall"
	"time"
)

// usage is the processor time and the peak memory of this process.
func usage() (cpu time.Duration, peakBytes int64) {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // it fails only for a bad argument
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()), used.Maxrss << 10
}
