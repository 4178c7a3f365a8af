package cpu

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/transducer/transducer/kernels"
)

// sdpa has six heads on three key heads, dropout, a bias of the given shape, and a cache if the capacity asks for one.
func (r *rig) sdpa(c kernels.Capacity, batch kernels.Batch, shape [4]int) kernels.SDPABackward {
	const size = 16
	rows := shape[0] * shape[1] * shape[2]
	args := kernels.SDPABackward{
		SDPA: kernels.SDPA{
			Q: r.normal(c.Queries, 6*size), K: r.normal(c.Keys, 3*size), V: r.normal(c.Keys, 3*size), Out: r.normal(c.Queries, 6*size),
			Heads: kernels.Heads{Count: 6, Size: size, Stride: size}, KeyHeads: 3, Schedule: r.schedule(c, batch),
			Bias:    kernels.Broadcast{Values: r.normal(rows, shape[3]), Sequences: shape[0], Heads: shape[1], Queries: shape[2]},
			Dropout: r.dropout(c.Queries), LogSums: r.normal(6, c.Queries),
		},
		DOut: r.normal(c.Queries, 6*size), DQ: r.normal(c.Queries, 6*size), DK: r.normal(c.Keys, 3*size), DV: r.normal(c.Keys, 3*size),
		DBias: r.normal(rows, shape[3]),
	}
	if c.CacheRows > 0 {
		args.Cache = kernels.Cache{K: r.normal(c.CacheRows, 3*size), V: r.normal(c.CacheRows, 3*size)}
	}
	return args
}

// Each way of sharing the bias makes other tiles add to the same entries of its gradient.
func TestSDPADoesNotDependOnThreads(t *testing.T) {
	for shared := range 16 {
		shape := [4]int{2, 6, 200, 210}
		for axis := range shape {
			if shared>>axis&1 == 1 {
				shape[axis] = 1
			}
		}
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			run := func(threads int) (memory []byte) {
				r := newRig(t, threads)
				capacity, batch := uneven()
				whole := r.sdpa(capacity, batch, shape)
				capacity, batch = fewQueries()
				must(t, errors.Join(r.SDPA(r.sdpa(capacity, batch, [4]int{1, 1, 1, 800}).SDPA), r.SDPA(whole.SDPA), r.SDPABackward(whole)))
				for _, tensor := range r.tensors {
					memory = append(memory, tensor.Buffer.(*buffer).data...)
				}
				return memory
			}
			if serial := run(1); !bytes.Equal(run(2), serial) || !bytes.Equal(run(40), serial) {
				t.Error("1, 2 and 40 threads differ")
			}
		})
	}
}
