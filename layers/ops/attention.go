package ops

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/transducer/transducer/kernels"
)

// The first operands of both kinds of attention.
const (
	qAt = iota
	kAt
	vAt
)

// layout is the shape of q, k, v or the result: dense, [sequences, heads, length, size], or
// packed, [length, heads, size].
type layout struct {
	sequences           int // 0 if packed
	heads, length, size int
}

func layoutOf(shape tensor.Shape) layout {
	if len(shape) == 3 {
		return layout{0, shape[1], shape[0], shape[2]}
	}
	return layout{shape[0], shape[1], shape[2], shape[3]}
}

func (l layout) shape() tensor.Shape {
	if l.sequences == 0 {
		return tensor.Shape{l.length, l.heads, l.size}
	}
	return tensor.Shape{l.sequences, l.heads, l.length, l.size}
}

func (l layout) rows() int { return max(l.sequences, 1) * l.length }

func (l layout) kernelHeads() kernels.Heads {
	return kernels.Heads{Count: l.heads, Size: l.size, Stride: l.size}
}

// swapped exchanges the middle axes of [n, outer, inner, size].
func swapped(values []float32, outer, inner, size int) []float32 {
	out := make([]float32, len(values))
	for at := range len(values) / size {
		n, i, j := at/(outer*inner), at/inner%outer, at%inner
		copy(out[((n*inner+j)*outer+i)*size:], values[at*size:][:size])
	}
	return out
}

func (l layout) upload(c *call, a array) kernels.Tensor {
	values := a.floats()
	if l.sequences > 0 {
		values = swapped(values, l.heads, l.length, l.size)
	}
	return upload(c, c.float(), l.heads*l.size, values)
}

func (l layout) zeros(c *call) kernels.Tensor { return c.zeros(c.float(), l.rows(), l.heads*l.size) }

// download zeroes the rows outside every slot, to which a device may write anything.
func (l layout) download(c *call, t kernels.Tensor, slots kernels.Slots) []float32 {
	values := c.download(t)
	if c.err != nil {
		return nil
	}
	if l.sequences > 0 {
		return swapped(values, l.length, l.heads, l.size)
	}
	clear(values[:int(slots.Offsets[0])*t.Cols])
	clear(values[int(slots.Offsets[len(slots.Offsets)-1])*t.Cols:])
	return values
}

// attention is what both kinds share.
type attention struct {
	function
	q, k, v, out layout
	given        *kernels.Batch
	batch        kernels.Batch // of the latest run
}

// check reads the layouts of the operands.
func (a *attention) check() error {
	if err := a.function.check(); err != nil {
		return err
	}
	q, k, v := a.operands[qAt].node.Shape(), a.operands[kAt].node.Shape(), a.operands[vAt].node.Shape()
	if len(q) != 3 && len(q) != 4 || len(k) != len(q) || len(v) != len(q) {
		return a.invalid("q, k and v have shapes %v, %v and %v, want all [sequences, heads, length, size] or all [rows, heads, size]", q, k, v)
	}
	a.q, a.k, a.v = layoutOf(q), layoutOf(k), layoutOf(v)
	a.out = a.q
	a.out.size = a.v.size
	switch {
	case a.k.sequences != a.q.sequences || a.k.size != a.q.size:
		return a.invalid("q %v and k %v differ in their sequences or head size", q, k)
	case !slices.Equal(k[:len(k)-1], v[:len(v)-1]):
		return a.invalid("k %v and v %v differ in more than their head size", k, v)
	case max(a.k.size, a.v.size) > kernels.MaxHeadSize:
		return a.invalid("the head size of k %v or v %v is past the limit of %d", k, v, kernels.MaxHeadSize)
	case a.q.sequences == 0 && a.given == nil:
		return a.invalid("packed operands need a Batch with their offsets")
	}
	return nil
}

func (l layout) offsets() []int32 {
	offsets := make([]int32, l.sequences+1)
	for i := range offsets {
		offsets[i] = int32(i * l.length)
	}
	return offsets
}

// schedule plans the batch as it now is. longest is 0 for no bound.
func (a *attention) schedule(c *call, longest int, backward bool) (schedule kernels.Schedule) {
	if a.given != nil {
		a.batch = *a.given
	} else {
		a.batch = kernels.Batch{}
	}
	queries, keys := &a.batch.Queries, &a.batch.Keys
	switch dense := a.q.sequences > 0; {
	case c.err != nil:
		return schedule
	case dense && (queries.Offsets != nil || keys.Offsets != nil):
		c.err = a.invalid("dense operands take no Offsets; give Lengths to use less of each sequence")
		return schedule
	case dense:
		if keys.Lengths == nil && a.k.length == a.q.length {
			keys.Lengths = queries.Lengths
		}
		queries.Offsets, keys.Offsets = a.q.offsets(), a.k.offsets()
	case len(queries.Offsets) == 0:
		c.err = a.invalid("packed operands need Batch.Queries.Offsets")
		return schedule
	case keys.Offsets == nil && keys.Lengths == nil:
		*keys = *queries
	}
	sequences := len(queries.Offsets) - 1
	schedule, c.err = kernels.NewSchedule(c.Device, kernels.Capacity{
		Sequences: sequences, Queries: a.q.rows(), Keys: a.k.rows(), Longest: longest, Backward: backward,
		Spans: max(2, len(a.batch.Mask.Spans)/max(int(queries.Offsets[sequences]), 1)),
	}, a.batch)
	if c.err == nil {
		c.buffers = append(c.buffers, schedule.Words.Buffer)
	}
	return schedule
}

// gradients downloads those of q, k and v, and then any others.
func (a *attention) gradients(c *call, dQ, dK, dV kernels.Tensor, others ...kernels.Tensor) [][]float32 {
	all := [][]float32{a.q.download(c, dQ, a.batch.Queries), a.k.download(c, dK, a.batch.Keys), a.v.download(c, dV, a.batch.Keys)}
	for _, other := range others {
		all = append(all, c.download(other))
	}
	return all
}
