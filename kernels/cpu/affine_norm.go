package cpu

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

type affineNorm struct {
	*norm
	weight, bias []float32
	outCols      int
}

func (b *binding) affineNorm(args *kernels.AffineNorm) affineNorm {
	plain := kernels.Norm{Kind: args.Kind, Eps: args.Eps, Heads: args.Heads, X: args.X, Gate: args.Gate, Dropout: args.Dropout}
	return affineNorm{b.norm(&plain), b.floats(args.Weight), b.floats(args.Bias), args.OutCols()}
}

// affine sets dst = normed ∘ weight + bias. All are as [norm.load] makes them.
func (n *affineNorm) affine(dst, normed []float32) {
	vec.Mul(dst[:n.x.cols], normed, n.weight)
	if n.bias != nil {
		vec.Add(dst[:n.x.cols], dst, n.bias)
	}
	vec.Select(dst, dst, n.keep, 0)
}

func (d *device) AffineNorm(args kernels.AffineNorm) error {
	b := d.bind("AffineNorm", check.AffineNorm(args, kernels.F32))
	n, out, codes := b.affineNorm(&args), b.matrix(args.Out), b.quantized(args.Quantized)
	cols := n.x.cols
	return b.launchRows(args.Live, n.x.rows, n.outCols*normCost, func(w *worker, i int) {
		prefetch(n.gate, i+rowsAhead)
		s := w.scratch
		y, result := n.load(&s, n.x.row(i)), take[float32](&s, n.outCols)
		if out.present() {
			result = out.row(i)
		}
		if n.gate.present() {
			copy(result[cols:2*cols], y)
		}
		vec.Scale(y, y, 1/n.divisor(y))
		n.affine(y, y)
		if n.gate.present() {
			vec.SiLU(result[:cols], n.load(&s, n.gate.row(i)), 1, 1)
			vec.Mul(result[2*cols:], result, y)
		} else {
			copy(result, y)
		}
		n.dropout.apply(result, result, i)
		if codes.scales.present() {
			codes.convertRow(i, result)
		}
	})
}

type affineNormBackward struct {
	affineNorm
	dOut, residual, dX, dGate matrix
}

// row writes one row's gradients, and adds to the sums for the weight and the bias.
func (n *affineNormBackward) row(s scratch, i int, dWeight, dBias []float32) {
	cols := n.x.cols
	normed, term := n.load(&s, n.x.row(i)), take[float32](&s, len(n.keep))
	divisor := n.divisor(normed)
	vec.Scale(normed, normed, 1/divisor)
	dOut := n.dropout.apply(take[float32](&s, n.outCols), n.dOut.row(i), i)
	grad := n.load(&s, dOut[n.outCols-cols:])
	if n.gate.present() {
		gate := n.load(&s, n.gate.row(i))
		n.affine(term, normed)
		vec.Mul(term, term, grad)
		vec.Add(term, term, n.load(&s, dOut))
		vec.SiLUBackward(n.dGate.row(i), gate, term)
		vec.SiLU(gate, gate, 1, 1)
		vec.Mul(grad, grad, gate)
	}
	vec.Mul(term, grad, normed)
	vec.Add(dWeight, dWeight, term)
	vec.Add(dBias, dBias, grad)
	vec.Mul(grad, grad, n.load(&s, n.weight))
	n.backward(grad, grad, normed, divisor)
	if n.gate.present() {
		vec.Add(grad, grad, n.load(&s, dOut[cols:]))
	}
	if n.residual.present() {
		vec.Add(grad, grad, n.load(&s, n.residual.row(i)))
	}
	copy(n.dX.row(i), grad)
}

// AffineNormBackward sums over slices of rows that do not depend on the number of threads.
func (d *device) AffineNormBackward(args kernels.AffineNormBackward) error {
	const leastSliceRows = 64
	b := d.bind("AffineNormBackward", check.AffineNormBackward(args, kernels.F32))
	n := &affineNormBackward{b.affineNorm(&args.AffineNorm), b.matrix(args.DOut), b.matrix(args.Residual), b.matrix(args.DX), b.matrix(args.DGate)}
	dWeight, dBias, live, cols := b.matrix(args.DWeight), b.matrix(args.DBias), b.live(args.Live), n.x.cols
	return b.launch(func() error {
		rows := live.of(n.x.rows)
		height := max(leastSliceRows, number.CeilDiv(rows, maxPartials))
		slices := number.CeilDiv(rows, height)
		partials, err := reserve(d, &d.work.floats, 2*slices*cols)
		if err != nil {
			return err
		}
		weightSums, biasSums := partials[:slices*cols], partials[slices*cols:]
		d.pool.each(slices, 2*rows*n.outCols*normCost, func(w *worker, slice int) {
			some, s := part(slice, height, rows), w.scratch
			sums := take[float32](&s, 2*cols) // neighbouring partials share cache lines
			clear(sums)
			for i := range some.count {
				n.row(s, some.first+i, sums[:cols], sums[cols:])
			}
			copy(weightSums[slice*cols:], sums[:cols])
			copy(biasSums[slice*cols:], sums[cols:])
		})
		d.addPartials(dWeight, weightSums)
		if dBias.present() {
			d.addPartials(dBias, biasSums)
		}
		return nil
	})
}
