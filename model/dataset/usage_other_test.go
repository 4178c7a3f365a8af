//go:build !linux

package dataset_test

import "time"

func usage() (cpu time.Duration, peakBytes int64) { return 0, 0 }
