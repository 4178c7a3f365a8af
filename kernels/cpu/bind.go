package cpu

import (
	"unsafe"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
)

// view is a tensor as a Go slice. That of an absent or empty tensor has no data.
type view[E kernels.Element] struct {
	data               []E
	rows, cols, stride int
}

type matrix = view[float32]

func (v view[E]) present() bool { return v.data != nil }

func (v view[E]) row(i int) []E { return v.data[i*v.stride:][:v.cols] }

// corner is the part of m that starts at an element.
func corner(m matrix, row, col int) vec.Matrix {
	return vec.Matrix{Data: m.data[row*m.stride+col:], Stride: m.stride}
}

// prefetch asks for a row that will soon be used, if m has it. The processor does
// not foresee rows that lie far apart, as those of a view of some columns do.
func prefetch(m matrix, row int) {
	if row < m.rows {
		vec.Prefetch(m.row(row))
	}
}

// liveCount is an optional Live tensor, read when the operation runs.
type liveCount []int32

// of is the number of live rows within a capacity.
func (l liveCount) of(rows int) int {
	if l == nil {
		return rows
	}
	return min(max(int(l[0]), 0), rows)
}

// binding turns the tensors of one operation into views, and keeps the first fault.
type binding struct {
	device *device
	op     string
	err    error
}

// bind starts an operation, given the verdict of package check.
func (d *device) bind(op string, checked error) binding {
	if err := d.checkOpen(op); err != nil {
		checked = err
	}
	return binding{d, op, checked}
}

func viewOf[E kernels.Element](b *binding, t kernels.Tensor) view[E] {
	if b.err != nil || !t.Present() {
		return view[E]{}
	}
	memory, err := b.device.own(b.op, t.Buffer)
	if b.err = err; err != nil {
		return view[E]{}
	}
	if p := b.device.recording; p != nil {
		p.buffers[memory] = struct{}{}
	}
	if t.Bytes() == 0 {
		return view[E]{rows: t.Rows, cols: t.Cols}
	}
	return view[E]{number.View[E](memory.data[t.Offset:][:t.Bytes()]), t.Rows, t.Cols, t.Stride}
}

func sizeOf[E any]() int {
	var element E
	return int(unsafe.Sizeof(element))
}

func (b *binding) matrix(t kernels.Tensor) matrix    { return viewOf[float32](b, t) }
func (b *binding) floats(t kernels.Tensor) []float32 { return viewOf[float32](b, t).data }
func (b *binding) int32s(t kernels.Tensor) []int32   { return viewOf[int32](b, t).data }
func (b *binding) int64s(t kernels.Tensor) []int64   { return viewOf[int64](b, t).data }
func (b *binding) live(t kernels.Tensor) liveCount   { return b.int32s(t) }

// launch runs the operation, or records it.
func (b *binding) launch(run func() error) error {
	if b.err != nil {
		return b.err
	}
	if p := b.device.recording; p != nil {
		p.steps = append(p.steps, run)
		return nil
	}
	return run()
}

// launchRows launches an operation that treats each live row by itself. The cost
// of a row is as for [pool.spans].
func (b *binding) launchRows(live kernels.Tensor, rows, cost int, run func(w *worker, row int)) error {
	count, pool := b.live(live), b.device.pool
	span := func(w *worker, first, end int) {
		for row := first; row < end; row++ {
			run(w, row)
		}
	}
	return b.launch(func() error {
		pool.spans(count.of(rows), cost, span)
		return nil
	})
}
