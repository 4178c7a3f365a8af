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

// AffineNorm is dropout(y) or, with a Gate, dropout([u, X, u ∘ y]), where
// y = norm(X) ∘ Weight + Bias and u = silu(Gate). Bias is optional.
type AffineNorm struct {
	Norm
	Weight, Bias Matrix
}

// AffineNormGradients are the results of [AffineNorm.Backward].
type AffineNormGradients struct {
	NormGradients
	DWeight, DBias Matrix
}

func (n AffineNorm) y(round Rounding) Matrix {
	return Epilogue{Bias: n.Bias}.Apply(round, multiply(round, n.normalised().Map(round), n.Weight)).Out
}

func (n AffineNorm) u(round Rounding) Matrix { return Epilogue{SiLU: true}.Apply(round, n.Gate).Out }

// Forward returns the output.
func (n AffineNorm) Forward(round Rounding) Matrix {
	out := n.y(round)
	if n.Gate.Present() {
		u, cols := n.u(round), n.X.Cols
		parts := [...]Matrix{u, n.X, multiply(round, u, out)}
		out = Generate(n.X.Rows, len(parts)*cols, func(row, col int) float64 { return parts[col/cols].At(row, col%cols) })
	}
	return n.Dropout.apply(round, out)
}

// Backward returns the gradients, with the optional residual added to DX.
func (n AffineNorm) Backward(round Rounding, dOut, residual Matrix) (gradients AffineNormGradients) {
	dOut = n.Dropout.apply(round, dOut)
	dY := dOut
	if n.Gate.Present() {
		part := func(i int) Matrix {
			return Generate(n.X.Rows, n.X.Cols, func(row, col int) float64 { return dOut.At(row, i*n.X.Cols+col) })
		}
		gradients.DGate = SiLUBackward(round, n.Gate, Add(round, part(0), multiply(round, part(2), n.y(round))))
		dY, residual = multiply(round, part(2), n.u(round)), Epilogue{Residual: residual}.Apply(round, part(1)).Out
	}
	gradients.DWeight, gradients.DBias = ColumnSum(multiply(round, dY, n.normalised().Map(round))), ColumnSum(dY)
	gradients.DX = Norm{Kind: n.Kind, Eps: n.Eps, X: n.X}.Backward(round, multiply(round, dY, n.Weight), residual).DX
	return gradients
}
