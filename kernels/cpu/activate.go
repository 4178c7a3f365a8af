package cpu

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// activate sets dst = function(x).
func activate(function kernels.Activation, dst, x []float32) {
	switch function {
	case kernels.Identity:
		copy(dst, x)
	case kernels.ReLU:
		rectify(dst, x, x)
	case kernels.SiLU:
		vec.SiLU(dst, x, 1, 1)
	}
}

// rectify sets dst to values, but to 0 where x ≤ 0. It works on bits, so that it compiles
// without a branch, which the signs would make unforeseeable.
func rectify(dst, values, x []float32) {
	values, x = values[:len(dst)], x[:len(dst)]
	for j := range dst {
		bits := math.Float32bits(values[j])
		if x[j] <= 0 {
			bits = 0
		}
		dst[j] = math.Float32frombits(bits)
	}
}

func (d *device) Activate(args kernels.Activate) error {
	b := d.bind("Activate", check.Activate(args, kernels.F32))
	x, gate, residual, out := b.matrix(args.X), b.matrix(args.Gate), b.matrix(args.Residual), b.matrix(args.Out)
	function, drop := args.Function, b.dropout(args.Dropout)
	return b.launchRows(args.Live, x.rows, x.cols*slowCost, func(_ *worker, i int) {
		row := out.row(i)
		activate(function, row, x.row(i))
		if gate.present() {
			vec.Mul(row, row, gate.row(i))
		}
		drop.apply(row, row, i)
		if residual.present() {
			vec.Add(row, row, residual.row(i))
		}
	})
}

func (d *device) ActivateBackward(args kernels.ActivateBackward) error {
	b := d.bind("ActivateBackward", check.ActivateBackward(args, kernels.F32))
	x, gate, dOut, dX, dGate := b.matrix(args.X), b.matrix(args.Gate), b.matrix(args.DOut), b.matrix(args.DX), b.matrix(args.DGate)
	function, drop := args.Function, b.dropout(args.Dropout)
	return b.launchRows(args.Live, x.rows, 2*x.cols*slowCost, func(_ *worker, i int) {
		row := dX.row(i)
		grad := drop.apply(row, dOut.row(i), i)
		if gate.present() {
			activate(function, dGate.row(i), x.row(i))
			vec.Mul(dGate.row(i), dGate.row(i), grad)
			vec.Mul(row, grad, gate.row(i))
			grad = row
		}
		switch function {
		case kernels.Identity:
			copy(row, grad)
		case kernels.ReLU:
			rectify(row, grad, x.row(i))
		case kernels.SiLU:
			vec.SiLUBackward(row, x.row(i), grad)
		}
	})
}
