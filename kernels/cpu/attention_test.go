package cpu

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
)

// attention has both biases, five heads, and a cache if the capacity asks for one.
func (r *rig) attention(c kernels.Capacity, batch kernels.Batch) kernels.HSTUBackward {
	heads, valueHeads := kernels.Heads{Count: 5, Size: 24, Stride: 24}, kernels.Heads{Count: 5, Size: 12, Stride: 16}
	cols, valueCols := heads.Cols(), valueHeads.Cols()
	args := kernels.HSTUBackward{
		HSTU: kernels.HSTU{
			Q: r.normal(c.Queries, cols), K: r.normal(c.Keys, cols), V: r.normal(c.Keys, valueCols), Out: r.normal(c.Queries, valueCols),
			Heads: heads, ValueHeads: valueHeads, Schedule: r.schedule(c, batch), Alpha: 1, Scale: 1,
			Bias: kernels.RelativeBias{
				QueryTimes: r.times(c.Queries), KeyTimes: r.times(c.Keys), Position: r.normal(1, 99), Time: r.normal(1, kernels.TimeBuckets),
			},
			DenseBias: kernels.DenseBias{Values: r.normal(c.Sequences*c.Longest, c.Longest), Heads: 1},
		},
		DOut: r.normal(c.Queries, valueCols), DQ: r.normal(c.Queries, cols), DK: r.normal(c.Keys, cols), DV: r.normal(c.Keys, valueCols),
		DPosition: r.normal(1, 99), DTime: r.normal(1, kernels.TimeBuckets), DDenseBias: r.normal(c.Sequences*c.Longest, c.Longest),
	}
	if c.CacheRows > 0 {
		args.Cache = kernels.Cache{K: r.normal(c.CacheRows, cols), V: r.normal(c.CacheRows, valueCols), Times: r.times(c.CacheRows)}
	}
	return args
}

// fewQueries has a sequence whose keys, mostly cached, are split among tasks.
func fewQueries() (kernels.Capacity, kernels.Batch) {
	return kernels.Capacity{Sequences: 1, Queries: 9, Keys: 9, Longest: 800, Spans: 2, CacheRows: 1000, PageSize: 250, Pages: 4},
		kernels.Batch{
			Queries: kernels.Slots{Offsets: []int32{0, 9}, Lengths: []int32{8}},
			Pages:   kernels.Pages{Offsets: []int32{0, 4}, IDs: []int32{3, 1, 0, 2}, Lengths: []int32{790}},
			Mask:    kernels.Mask{Causal: true, Targets: []int32{5}},
		}
}

func uneven() (kernels.Capacity, kernels.Batch) {
	return kernels.Capacity{Sequences: 2, Queries: 310, Keys: 300, Longest: 210, Spans: 2, Backward: true},
		kernels.Batch{
			Queries: kernels.Slots{Offsets: []int32{0, 110, 310}},
			Keys:    kernels.Slots{Offsets: []int32{0, 220, 300}, Lengths: []int32{210, 80}},
			Mask:    kernels.Mask{Window: &kernels.Window{Before: 100, After: 100}, Contexts: []int32{2, 3}},
		}
}

func TestAttentionDoesNotDependOnThreads(t *testing.T) {
	run := func(threads int) (memory []byte) {
		r := newRig(t, threads)
		cached, whole := r.attention(fewQueries()), r.attention(uneven())
		must(t, errors.Join(r.HSTU(cached.HSTU), r.HSTU(whole.HSTU), r.HSTUBackward(whole)))
		for _, tensor := range r.tensors {
			memory = append(memory, tensor.Buffer.(*buffer).data...)
		}
		return memory
	}
	serial := run(1)
	for _, threads := range []int{2, 5, 40} {
		if !bytes.Equal(run(threads), serial) {
			t.Errorf("1 and %d threads differ", threads)
		}
	}
}

func TestFewQueriesAreSplitOverKeys(t *testing.T) {
	r := newRig(t, 1)
	args, b := r.attention(fewQueries()), r.bind("HSTU", nil)
	a := b.hstu(&args.HSTU)
	must(t, a.begin(r.device))
	shares, _, _, err := a.split(r.device)
	must(t, err)
	if len(shares) != 2 || shares[0].keys.end() != shares[1].keys.first || shares[1].keys.end() != 798 {
		t.Errorf("798 keys gave the shares %+v", shares)
	}
}

// Whatever a word of a schedule is changed to, the operation runs within its tensors or is refused.
func TestCorruptSchedules(t *testing.T) {
	r := newRig(t, 1)
	capacity, batch := fewQueries()
	capacity.Longest, batch.Pages.Lengths[0] = 20, 10
	plain := kernels.Capacity{Sequences: 2, Queries: 9, Keys: 9, Longest: 8, Backward: true}
	refusals := 0
	for _, args := range []kernels.HSTUBackward{
		r.attention(capacity, batch), r.attention(plain, kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, 2, 9}}}),
	} {
		words := number.View[int32](args.Schedule.Words.Buffer.(*buffer).data)
		for i, good := range slices.Clone(words) {
			for _, words[i] = range []int32{math.MinInt32, -1, 0, 1, good - 1, good + 1, math.MaxInt32, good} {
				err := r.HSTU(args.HSTU)
				if args.Schedule.Capacity.Backward {
					err = errors.Join(err, r.HSTUBackward(args))
				}
				if err != nil {
					kerneltest.Refused(t, err, "Schedule is corrupt")
					refusals++
				}
			}
		}
	}
	if refusals == 0 {
		t.Error("nothing was refused")
	}
}
