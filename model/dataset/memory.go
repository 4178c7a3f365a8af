package dataset

import "github.com/transducer/transducer/internal/hostmemory"

// MemoryLimit returns Memory, or its default.
func (o Options) MemoryLimit() int64 {
	if o.Memory > 0 {
		return o.Memory
	}
	return int64(hostmemory.Total() / 2)
}

// Close frees the temporary files of a log that is [Summary.Spilled], or the memory that it shares with other processes. Its histories and
// splits, and any trainer of them, must not be used afterwards. Without Close, the files go when the process ends. Any other log needs none.
func (l *Log) Close() {
	if l != nil {
		l.space.Close()
		l.caseSpace.Close()
	}
}
