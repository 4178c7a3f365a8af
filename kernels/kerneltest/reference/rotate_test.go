package reference

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestRotatedProductsDependOnlyOnDistance(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 0))
	x := normal(random, 2, 14)
	product := func(query, key int) float64 {
		turned := Rotate(Exact, x, 7, []int{query, key}, 100)
		return dot(turned.Row(0), turned.Row(1))
	}
	if near, far, other := product(5, 2), product(903, 900), product(5, 3); math.Abs(near-far) > 1e-9 || math.Abs(near-other) < 1e-3 {
		t.Errorf("products at distances 3, 3 and 2 are %v, %v and %v", near, far, other)
	}
}
