package itemfeatures

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/transducer/transducer/model/internal/catalogue"
)

const (
	mostComponents = 64
	sampledVectors = 4096 // that the components are found from
	// longestProjection bounds an outlier's. The usual one has the length 1.
	longestProjection = 4
)

// projectionOf returns the mean of some items' vectors and then their principal components, by randomised subspace iteration.
// Each is divided by the root of its deviation, so that the first few do not drown the others.
func projectionOf(column *catalogue.Column, items []int32) (projection []float32, components int) {
	rows, dim := min(len(items), sampledVectors), column.Dim
	sample, mean := mat.NewDense(rows, dim, nil), make([]float64, dim)
	for row := range rows {
		for col, value := range column.Vector(int(items[row*len(items)/rows])) {
			sample.Set(row, col, float64(value))
		}
		floats.AddScaled(mean, 1/float64(rows), sample.RawRowView(row))
	}
	for row := range rows {
		floats.Sub(sample.RawRowView(row), mean)
	}
	const spare, iterations = 16, 3
	random, basis := rand.New(rand.NewPCG(0, 0)), mat.NewDense(dim, min(mostComponents+spare, dim, rows), nil)
	basis.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, basis)
	var lengths []float64
	for range iterations {
		var scores, image mat.Dense
		var svd mat.SVD
		scores.Mul(sample, basis)
		if image.Mul(sample.T(), &scores); !svd.Factorize(&image, mat.SVDThinU) {
			break
		}
		svd.UTo(basis)
		lengths = svd.Values(nil) // in the end, each component's sum of squares
	}

	const negligible, leastDeviation = 1e-10, 1e-30
	var deviations []float64
	for _, squares := range lengths[:min(len(lengths), mostComponents)] {
		if deviation := math.Sqrt(squares / float64(rows)); squares > negligible*lengths[0] && deviation > max(leastDeviation, 1e-7*floats.Norm(mean, math.Inf(1))) {
			deviations = append(deviations, deviation)
		}
	}
	for _, value := range mean {
		projection = append(projection, float32(value))
	}
	total := floats.Sum(deviations)
	for component, deviation := range deviations {
		for col := range dim {
			projection = append(projection, float32(basis.At(col, component)/math.Sqrt(deviation*total)))
		}
	}
	return projection, len(deviations)
}

// addComponents also gives the other feature, so that even the mean vector has a direction.
func (r *reader) addComponents(vector []float32) {
	r.found, r.centred = append(r.found, token{r.numbered(otherFeature), 0.5}), r.centred[:0]
	for col, value := range vector {
		r.centred = append(r.centred, float64(value)-float64(r.projection[col]))
	}
	var scores [mostComponents]float64
	for component := range r.Components {
		for col, weight := range r.projection[(1+component)*len(vector):][:len(vector)] {
			scores[component] += float64(weight) * r.centred[col]
		}
	}
	shrink := longestProjection / max(floats.Norm(scores[:], 2), longestProjection)
	for component, score := range scores[:r.Components] {
		r.found = append(r.found, token{r.numbered(otherFeature + 1 + component), float32(shrink * score)})
	}
}
