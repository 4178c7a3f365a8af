package rig

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// A bound limits the error of every element of a tensor. Which applies depends on
// the narrowest type that a value may pass through, not on the output's type:
//
//   - F32 throughout: 1e-4 of the tensor's largest magnitude. That is everything on
//     the CPU. On a bf16 device it is the F32 sums of exact terms: products, column
//     sums, embedding gradients, scores and AdamW.
//   - Through bf16: twice the error of the plain computation in bf16, and five times
//     for gradients. This includes the F32 results of bf16 intermediates (the loss, and
//     the gradients of scores and tables) and of FP8 tensor cores, whose sums keep about 14 bits.
//     The plain computation of FP8 attention first rounds the operands' values to bf16.
//   - Through f16: the same, with the plain computation in f16.
const (
	F32Tolerance   = 1e-4
	ValueFactor    = 2
	GradientFactor = 5
)

func F32Bound(exact reference.Matrix) float64 { return F32Tolerance * exact.Largest() }

func (r *Rig) Bound(factor float64, exact, plain reference.Matrix) float64 {
	return BoundIn(r.Float, factor, exact, plain)
}

func BoundIn(dtype kernels.DType, factor float64, exact, plain reference.Matrix) float64 {
	if dtype == kernels.F32 || exact.Largest() == 0 {
		return F32Bound(exact)
	}
	// A few elements can round well by luck, so the plain error counts as at least what
	// storing the largest of them may cost: half a unit in its last place.
	_, exponent := math.Frexp(exact.Largest())
	plainError := math.Ldexp(1, exponent-9)
	if dtype == kernels.F16 {
		plainError = math.Ldexp(1, max(exponent, -13)-12)
	}
	for i, value := range exact.Data {
		plainError = max(plainError, math.Abs(plain.Data[i]-value))
	}
	return factor * plainError
}

// Twice runs a reference exactly, and as the plain computation in the device's type.
func Twice[Result any](r *Rig, compute func(reference.Rounding) Result) (exact, plain Result) {
	exact = compute(reference.Exact)
	if r.Float == kernels.F32 {
		return exact, exact
	}
	return exact, compute(reference.BF16)
}

func Rounding(dtype kernels.DType) reference.Rounding {
	switch dtype {
	case kernels.BF16:
		return reference.BF16
	case kernels.F16:
		return reference.F16
	}
	return reference.F32
}
