package check

import (
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
)

func plainBatch() (kernels.Capacity, *kernels.Batch) {
	const sequences, length = 1024, 50
	offsets := make([]int32, sequences+1)
	for i := range offsets {
		offsets[i] = int32(i * length)
	}
	return kernels.Capacity{Sequences: sequences, Queries: sequences * length, Keys: sequences * length},
		&kernels.Batch{Queries: kernels.Slots{Offsets: offsets}, Mask: kernels.Mask{Causal: true}}
}

func TestGoodBatchesAllocateNothing(t *testing.T) {
	capacity, batch := plainBatch()
	for _, capacity.Longest = range []int{0, 50} {
		var err error
		if allocations := testing.AllocsPerRun(1, func() { err = Batch(capacity, batch) }); err != nil || allocations > 0 {
			t.Errorf("got %v and %v allocations", err, allocations)
		}
	}
}

func BenchmarkBatch(b *testing.B) {
	capacity, batch := plainBatch()
	for b.Loop() {
		if err := Batch(capacity, batch); err != nil {
			b.Fatal(err)
		}
	}
}

func TestCapacityNamesItsFault(t *testing.T) {
	for cause, capacity := range map[string]kernels.Capacity{
		"Keys is 1073741824":    {Keys: 1 << 30},
		"Sequences is -1":       {Sequences: -1},
		"fewer than 2³⁰ in all": {Queries: 1 << 15, Spans: 1 << 15},
		"without a cache":       {PageSize: 16},
		"does not divide":       {CacheRows: 20, PageSize: 16, Longest: 1},
		"needs a bound":         {CacheRows: 16, PageSize: 16},
		"has no gradients":      {CacheRows: 16, PageSize: 16, Longest: 1, Backward: true},
	} {
		kerneltest.Refused(t, Capacity(capacity), cause)
		kerneltest.Refused(t, Batch(capacity, &kernels.Batch{}), cause)
	}
}

// The case list tries every fault on every device. These are the words.
func TestLongestQueriesBoundsEachSequence(t *testing.T) {
	capacity, batch := plainBatch()
	capacity.LongestQueries = 50
	if err := Batch(capacity, batch); err != nil {
		t.Fatal(err)
	}
	capacity.LongestQueries--
	kerneltest.Refused(t, Batch(capacity, batch), "are 50, past Capacity.LongestQueries")
}

func TestBatchNamesItsFault(t *testing.T) {
	for cause, spoil := range map[string]func(*kernels.Batch){
		"fall from 50 to 49 at index 2":   func(b *kernels.Batch) { b.Queries.Offsets[2] = 49 },
		"past Capacity.Queries":           func(b *kernels.Batch) { b.Queries.Offsets[1024]++ },
		"sequence 0 are 51":               func(b *kernels.Batch) { b.Queries.Offsets[1]++ },
		"Keys.Offsets has 1 entries":      func(b *kernels.Batch) { b.Keys.Offsets = []int32{0} },
		"needs 2 spans a query":           func(b *kernels.Batch) { b.Mask.Lookback = &kernels.Lookback{} },
		"Lookback excludes Mask.Window":   func(b *kernels.Batch) { b.Mask.Lookback, b.Mask.Window = &kernels.Lookback{}, &kernels.Window{} },
		"without Mask.Targets":            func(b *kernels.Batch) { b.Mask.TargetGroup = 2 },
		"same number for each of 51200":   func(b *kernels.Batch) { b.Mask.Spans = make([]kernels.Span, 3) },
		"Pages must not be given without": func(b *kernels.Batch) { b.Pages.Offsets = b.Queries.Offsets },
	} {
		capacity, batch := plainBatch()
		capacity.Longest = 50
		spoil(batch)
		kerneltest.Refused(t, Batch(capacity, batch), cause)
	}
}
