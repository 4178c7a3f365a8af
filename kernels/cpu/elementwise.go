package cpu

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// slowCost is the cost of a float that passes through an exponential or a root.
const slowCost = 4

func (d *device) Copy(args kernels.Copy) error {
	b := d.bind("Copy", check.Copy(args, kernels.F32))
	from, to := b.matrix(args.From), b.matrix(args.To)
	return b.launchRows(args.Live, to.rows, to.cols, func(_ *worker, i int) { copy(to.row(i), from.row(i)) })
}

func (d *device) Add(args kernels.Add) error {
	b := d.bind("Add", check.Add(args, kernels.F32))
	x, y, out := b.matrix(args.A), b.matrix(args.B), b.matrix(args.Out)
	return b.launchRows(args.Live, out.rows, out.cols, func(_ *worker, i int) { vec.Add(out.row(i), x.row(i), y.row(i)) })
}

func (d *device) SiLUBackward(args kernels.SiLUBackward) error {
	b := d.bind("SiLUBackward", check.SiLUBackward(args, kernels.F32))
	pre, dOut, dPre := b.matrix(args.Pre), b.matrix(args.DOut), b.matrix(args.DPre)
	return b.launchRows(args.Live, pre.rows, pre.cols*slowCost, func(_ *worker, i int) {
		vec.SiLUBackward(dPre.row(i), pre.row(i), dOut.row(i))
	})
}

func (d *device) ColumnSum(args kernels.ColumnSum) error {
	const leastSliceRows = 256
	b := d.bind("ColumnSum", check.ColumnSum(args, kernels.F32))
	x, sum, live := b.matrix(args.X), b.matrix(args.Sum), b.live(args.Live)
	return b.launch(func() error {
		rows := live.of(x.rows)
		height := max(leastSliceRows, number.CeilDiv(rows, maxPartials))
		slices := number.CeilDiv(rows, height)
		partials, err := reserve(d, &d.work.floats, slices*x.cols)
		if err != nil {
			return err
		}
		d.pool.each(slices, rows*x.cols, func(w *worker, slice int) {
			some, s := part(slice, height, rows), w.scratch
			memory := take[float32](&s, kernels.MaxRowWidth) // neighbouring partials share cache lines
			for col := 0; col < x.cols; col += len(memory) {
				total := memory[:min(len(memory), x.cols-col)]
				clear(total)
				for i := range some.count {
					vec.Add(total, total, x.row(some.first + i)[col:])
				}
				copy(partials[slice*x.cols+col:], total)
			}
		})
		d.addPartials(sum, partials)
		return nil
	})
}
