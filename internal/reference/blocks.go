package reference

import (
	"math"

	"github.com/transducer/transducer/kernels"
)

// Activate is dropout(Function(X) ∘ Gate) + Residual. Gate and Residual are optional.
type Activate struct {
	Function          kernels.Activation
	X, Gate, Residual Matrix
	Dropout           Dropout
}

func (a Activate) activated(round Rounding) Matrix {
	return a.X.Map(func(z float64) float64 {
		return round([...]float64{kernels.Identity: z, kernels.ReLU: max(z, 0), kernels.SiLU: silu(z)}[a.Function])
	})
}

// Forward returns the output.
func (a Activate) Forward(round Rounding) Matrix {
	out := a.activated(round)
	if a.Gate.Present() {
		out = multiply(round, out, a.Gate)
	}
	return Epilogue{Residual: a.Residual}.Apply(round, a.Dropout.apply(round, out)).Out
}

// Backward returns the gradients.
func (a Activate) Backward(round Rounding, dOut Matrix) (gradients NormGradients) {
	grad := a.Dropout.apply(round, dOut)
	if a.Gate.Present() {
		gradients.DGate, grad = multiply(round, grad, a.activated(round)), multiply(round, grad, a.Gate)
	}
	gradients.DX = multiply(round, grad, a.X.Map(func(z float64) float64 {
		switch {
		case a.Function == kernels.SiLU:
			return siluSlope(z)
		case a.Function == kernels.ReLU && z <= 0:
			return 0
		}
		return 1
	}))
	return gradients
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

// Rotate turns the pairs of columns in each head of x by its row's position.
func Rotate(round Rounding, x Matrix, headSize int, positions []int, base float64) Matrix {
	return Generate(x.Rows, x.Cols, func(row, col int) float64 {
		inHead := col % headSize
		if inHead|1 == headSize {
			return x.At(row, col)
		}
		angle := float64(positions[row]) * math.Pow(base, -float64(inHead&^1)/float64(headSize))
		if inHead%2 == 0 {
			return round(x.At(row, col)*math.Cos(angle) - x.At(row, col+1)*math.Sin(angle))
		}
		return round(x.At(row, col)*math.Cos(angle) + x.At(row, col-1)*math.Sin(angle))
	})
}

// TaskLoss returns a ranker's loss and its gradient. A label that is NaN is absent.
func TaskLoss(outputs, offsets, labels Matrix, regressions uint64) (loss float64, dOutputs Matrix) {
	rows := float64(outputs.Rows)
	dOutputs = Generate(outputs.Rows, outputs.Cols, func(row, task int) float64 {
		z, y := outputs.At(row, task)+offsets.At(0, task), labels.At(row, task)
		switch {
		case math.IsNaN(y):
			return 0
		case regressions&(1<<task) != 0:
			loss += (z - y) * (z - y) / 2 / rows
			return (z - y) / rows
		}
		loss -= (y*math.Log(logistic(z)) + (1-y)*math.Log(logistic(-z))) / rows
		return (logistic(z) - y) / rows
	})
	return loss, dOutputs
}
