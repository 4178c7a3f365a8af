package reference

import (
	"math"
)

// AdamW holds the settings of one step, counted from 1.
type AdamW struct {
	Rate, Beta1, Beta2, Eps, WeightDecay float64
	Step                                 int
}

// Corrections returns 1 − Beta1ᵗ and 1 − Beta2ᵗ.
func (a AdamW) Corrections() (first, second float64) {
	return 1 - math.Pow(a.Beta1, float64(a.Step)), 1 - math.Pow(a.Beta2, float64(a.Step))
}

// Update changes weights, mean and variance in place.
func (a AdamW) Update(weights, grads, mean, variance []float64) {
	first, second := a.Corrections()
	for i, grad := range grads {
		mean[i] = a.Beta1*mean[i] + (1-a.Beta1)*grad
		variance[i] = a.Beta2*variance[i] + (1-a.Beta2)*grad*grad
		weights[i] *= 1 - a.Rate*a.WeightDecay
		weights[i] -= a.Rate * (mean[i] / first) / (math.Sqrt(variance[i]/second) + a.Eps)
	}
}

// Clip returns the norm of some rows together, and the factor that brings it within a limit, if that is not 0.
func Clip(limit float64, rows ...[]float64) (norm, factor float64) {
	for _, row := range rows {
		norm += dot(row, row)
	}
	if norm = math.Sqrt(norm); limit > 0 && norm > limit {
		return norm, limit / norm
	}
	return norm, 1
}

// RowAdagrad changes one row and its sum of squares in place.
func RowAdagrad(row []float64, squares *float64, grad []float64, rate, eps float64) {
	*squares += dot(grad, grad) / float64(len(grad))
	addScaled(row, -rate/(math.Sqrt(*squares)+eps), grad)
}
