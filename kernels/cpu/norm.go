package cpu

import (
	"math"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

const (
	// normCost is that of one value, which passes through several routines.
	normCost = 8
	// rowsAhead is how early a row is prefetched.
	rowsAhead = 4
)

// norm works on copies of rows that are whole vectors long, and zero in the
// columns that hold no value.
type norm struct {
	kind    kernels.NormKind
	eps     float32
	keep    []int32 // −1 for each column that holds a value
	count   float32 // of those columns
	x, gate matrix
	dropout dropout
}

func (b *binding) norm(args *kernels.Norm) *norm {
	n := &norm{kind: args.Kind, eps: args.Eps, x: b.matrix(args.X), gate: b.matrix(args.Gate), dropout: b.dropout(args.Dropout)}
	n.keep = make([]int32, number.RoundUp(n.x.cols, vec.Lanes))
	for col := range n.x.cols {
		if args.Heads.Count == 0 || col%args.Heads.Stride < args.Heads.Size {
			n.keep[col] = -1
			n.count++
		}
	}
	return n
}

// load copies a row into new scratch memory.
func (n *norm) load(s *scratch, row []float32) []float32 {
	values := take[float32](s, len(n.keep))
	vec.Select(values, row, n.keep, 0)
	return values
}

func (n *norm) centre(values []float32) {
	vec.Select(values, values, n.keep, -vec.Sum(values)/n.count)
}

// divisor returns what the values are divided by, and centres them if the norm does.
func (n *norm) divisor(values []float32) float32 {
	if n.kind == kernels.UnitNorm {
		return max(sqrt(vec.Dot(values, values)), n.eps)
	}
	if n.kind == kernels.LayerNorm {
		n.centre(values)
	}
	return sqrt(vec.Dot(values, values)/n.count + n.eps)
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func (d *device) Norm(args kernels.Norm) error {
	b := d.bind("Norm", check.Norm(args, kernels.F32))
	n, out, codes := b.norm(&args), b.matrix(args.Out), b.quantized(args.Quantized)
	return b.launchRows(args.Live, n.x.rows, n.x.cols*normCost, func(w *worker, i int) {
		prefetch(n.gate, i+rowsAhead)
		s := w.scratch
		values := n.load(&s, n.x.row(i))
		inverse := 1 / n.divisor(values)
		if n.gate.present() {
			vec.Mul(values, values, n.load(&s, n.gate.row(i)))
		}
		n.dropout.apply(values, values, i)
		result := values[:n.x.cols]
		if out.present() {
			result = out.row(i)
		}
		vec.Scale(result, values, inverse)
		if codes.scales.present() {
			codes.convertRow(i, result)
		}
	})
}

func (d *device) NormBackward(args kernels.NormBackward) error {
	b := d.bind("NormBackward", check.NormBackward(args, kernels.F32))
	n, dOut, residual := b.norm(&args.Norm), b.matrix(args.DOut), b.matrix(args.Residual)
	dX, dGate := b.matrix(args.DX), b.matrix(args.DGate)
	return b.launchRows(args.Live, n.x.rows, 2*n.x.cols*normCost, func(w *worker, i int) {
		prefetch(n.gate, i+rowsAhead)
		prefetch(dGate, i+rowsAhead)
		s := w.scratch
		normed, grad := n.load(&s, n.x.row(i)), n.load(&s, dOut.row(i))
		divisor := n.divisor(normed)
		n.dropout.apply(grad, grad, i)
		vec.Scale(normed, normed, 1/divisor)
		if n.gate.present() {
			vec.Mul(dGate.row(i), grad, normed)
			vec.Mul(grad, grad, n.load(&s, n.gate.row(i)))
		}
		if residual.present() {
			n.backward(grad, grad, normed, divisor)
			vec.Add(dX.row(i), grad, n.load(&s, residual.row(i)))
		} else {
			n.backward(dX.row(i), grad, normed, divisor)
		}
	})
}

// backward sets dX from the gradient of a normalised row, which it may change.
func (n *norm) backward(dX, grad, normed []float32, divisor float32) {
	// The part of the gradient along the row only changes the divisor.
	along, inverse := vec.Dot(grad, normed), 1/divisor
	if n.kind != kernels.UnitNorm {
		along /= n.count
	} else if divisor == n.eps {
		along = 0
	}
	if n.kind == kernels.LayerNorm {
		n.centre(grad)
	}
	vec.Combine(dX, grad, normed, inverse, -inverse*along)
}
