package reference

import (
	"math"

	"github.com/transducer/transducer/kernels"
)

// Norm is dropout(Gate ∘ norm(X)). Gate is optional.
type Norm struct {
	Kind    kernels.NormKind
	Eps     float64
	X, Gate Matrix
	Dropout Dropout
}

// NormGradients are the results of [Norm.Backward].
type NormGradients struct{ DX, DGate Matrix }

// Forward returns the output.
func (n Norm) Forward(round Rounding) Matrix {
	out := n.normalised().Map(round)
	if n.Gate.Present() {
		out = multiply(round, out, n.Gate)
	}
	return n.Dropout.apply(round, out)
}

// Backward returns the gradients, with the optional residual added to DX.
func (n Norm) Backward(round Rounding, dOut, residual Matrix) NormGradients {
	var gradients NormGradients
	normal := n.normalised()
	dNormal := n.Dropout.apply(round, dOut)
	if n.Gate.Present() {
		gradients.DGate = multiply(round, dNormal, normal.Map(round))
		dNormal = multiply(round, dNormal, n.Gate)
	}
	gradients.DX = New(n.X.Rows, n.X.Cols)
	for row := range n.X.Rows {
		_, divisor := n.moments(n.X.Row(row))
		along, shift := dot(normal.Row(row), dNormal.Row(row)), 0.0
		if n.Kind == kernels.LayerNorm {
			along, shift = along/float64(n.X.Cols), mean(dNormal.Row(row))
		} else if n.Kind == kernels.RMSNorm {
			along /= float64(n.X.Cols)
		} else if divisor == n.Eps {
			along = 0 // below Eps the divisor is a constant
		}
		for col, upstream := range dNormal.Row(row) {
			gradients.DX.Row(row)[col] = round((upstream - shift - along*normal.At(row, col)) / divisor)
		}
	}
	if residual.Present() {
		gradients.DX = Add(round, gradients.DX, residual)
	}
	return gradients
}

func (n Norm) normalised() Matrix {
	out := New(n.X.Rows, n.X.Cols)
	for row := range n.X.Rows {
		centre, divisor := n.moments(n.X.Row(row))
		for col, value := range n.X.Row(row) {
			out.Row(row)[col] = (value - centre) / divisor
		}
	}
	return out
}

func (n Norm) moments(x []float64) (centre, divisor float64) {
	if n.Kind == kernels.UnitNorm {
		return 0, max(math.Sqrt(dot(x, x)), n.Eps)
	}
	if n.Kind == kernels.LayerNorm {
		centre = mean(x)
	}
	squares := 0.0
	for _, value := range x {
		squares += (value - centre) * (value - centre)
	}
	return centre, math.Sqrt(squares/float64(len(x)) + n.Eps)
}

func mean(values []float64) float64 {
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func multiply(round Rounding, a, b Matrix) Matrix {
	return Generate(a.Rows, a.Cols, func(row, col int) float64 { return round(a.At(row, col) * b.At(row, col)) })
}
