package reference

import (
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
