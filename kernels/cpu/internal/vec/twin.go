package vec

import (
	"math"

	"github.com/transducer/transducer/internal/keyed"
)

func addGo(dst, x, y []float32) {
	for i := range dst {
		dst[i] = x[i] + y[i]
	}
}

func mulGo(dst, x, y []float32) {
	for i := range dst {
		dst[i] = x[i] * y[i]
	}
}

func scaleGo(dst, x []float32, a float32) {
	for i := range dst {
		dst[i] = a * x[i]
	}
}

func combineGo(dst, x, y []float32, a, b float32) {
	for i := range dst {
		dst[i] = a*x[i] + b*y[i]
	}
}

func inverseRootGo(dst, x []float32, least float32) {
	for i := range dst {
		dst[i] = 1 / max(float32(math.Sqrt(float64(x[i]))), least)
	}
}

func selectGo(dst, x []float32, keep []int32, shift float32) {
	for i := range dst {
		if keep[i] != 0 {
			dst[i] = x[i] + shift
		} else {
			dst[i] = 0
		}
	}
}

func dropoutGo(dst, x []float32, row, threshold uint32, scale float32) {
	for i := range dst {
		if keyed.Draw(row, i) >= threshold {
			dst[i] = scale * x[i]
		} else {
			dst[i] = 0
		}
	}
}

func sumGo(x []float32) (sum float32) {
	for _, value := range x {
		sum += value
	}
	return sum
}

func dotGo(x, y []float32) (sum float32) {
	for i, value := range x {
		sum += value * y[i]
	}
	return sum
}

func maxGo(x []float32) float32 {
	largest := float32(math.Inf(-1))
	for _, value := range x {
		if value > largest {
			largest = value
		}
	}
	return largest
}

func findAtLeastGo(x []float32, least float32) int {
	for i, value := range x {
		if value >= least {
			return i
		}
	}
	return len(x)
}

func countAtLeastGo(x []float32, least float32) (count int) {
	for _, value := range x {
		if value >= least {
			count++
		}
	}
	return count
}

func exp(x float32) float32 { return float32(math.Exp(float64(x))) }

func expGo(dst, x []float32, shift float32) {
	for i := range dst {
		dst[i] = exp(x[i] + shift)
	}
}

func siluGo(dst, x []float32, inner, outer float32) {
	for i := range dst {
		z := inner * x[i]
		dst[i] = outer * z / (1 + exp(-z))
	}
}

func siluAndSlope(z float32) (value, slope float32) {
	sigmoid := 1 / (1 + exp(-z))
	value = z * sigmoid
	return value, sigmoid + value*(1-sigmoid)
}

func siluBackwardGo(dst, x, grad []float32) {
	for i := range dst {
		_, slope := siluAndSlope(x[i])
		dst[i] = grad[i] * slope
	}
}

func siluBothGo(x, grad []float32, inner, outer float32) {
	for i := range x {
		value, slope := siluAndSlope(inner * x[i])
		x[i] = outer * value
		grad[i] *= inner * outer * slope
	}
}

func adamWGo(weights, grads, mean, variance []float32, beta1, beta2, decay, rate, eps float32) {
	for i := range weights {
		grad := grads[i]
		mean[i] = beta1*mean[i] + (1-beta1)*grad
		variance[i] = beta2*variance[i] + (1-beta2)*grad*grad
		weights[i] = decay*weights[i] - rate*mean[i]/(float32(math.Sqrt(float64(variance[i])))+eps)
		grads[i] = 0
	}
}

func dotRowsGo(ids []int32, dots, squares, x, table []float32, stride int) {
	for j, id := range ids {
		var dot, square float32
		for i, value := range table[int(id)*stride:][:len(x)] {
			dot += x[i] * value
			square += value * value
		}
		dots[j], squares[j] = dot, square
	}
}

func sumRowsGo(ids []int32, weights, dst, table []float32, stride int) {
	clear(dst)
	for j, id := range ids {
		weight := weights[j]
		for i, value := range table[int(id)*stride:][:len(dst)] {
			dst[i] += weight * value
		}
	}
}
