package layers

import (
	"math"
	"math/rand/v2"
)

// Init draws one initial value of a parameter.
type Init func(*rand.Rand) float64

// Normal draws from a normal distribution around 0.
func Normal(deviation float64) Init {
	return func(random *rand.Rand) float64 { return deviation * random.NormFloat64() }
}

// TruncatedNormal is Normal within two deviations.
func TruncatedNormal(deviation float64) Init {
	return func(random *rand.Rand) float64 {
		for {
			if draw := random.NormFloat64(); math.Abs(draw) <= 2 {
				return deviation * draw
			}
		}
	}
}

// Uniform draws from −bound to bound.
func Uniform(bound float64) Init {
	return func(random *rand.Rand) float64 { return bound * (2*random.Float64() - 1) }
}

// Constant always gives one value.
func Constant(value float64) Init { return func(*rand.Rand) float64 { return value } }

// XavierUniform suits a matrix with so many inputs and outputs.
func XavierUniform(inputs, outputs int) Init { return Uniform(math.Sqrt(6 / float64(inputs+outputs))) }

// XavierNormal has the variance of XavierUniform.
func XavierNormal(inputs, outputs int) Init { return Normal(math.Sqrt(2 / float64(inputs+outputs))) }
