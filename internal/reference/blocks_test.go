package reference

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/kernels"
)

func TestActivateGradients(t *testing.T) {
	for _, function := range []kernels.Activation{kernels.Identity, kernels.ReLU, kernels.SiLU} {
		random := rand.New(rand.NewPCG(6, 0))
		a := Activate{Function: function, X: normal(random, 5, 6), Gate: normal(random, 5, 6), Residual: normal(random, 5, 6), Dropout: halfDropped}
		dOut := normal(random, 5, 6)
		loss := func() float64 { return dot(a.Forward(Exact).Data, dOut.Data) }
		gradients := a.Backward(Exact, dOut)
		checkGradient(t, fmt.Sprint("DX of ", function), a.X, gradients.DX, loss)
		checkGradient(t, fmt.Sprint("DGate of ", function), a.Gate, gradients.DGate, loss)
	}
}

func TestAffineNormGradients(t *testing.T) {
	for _, kind := range []kernels.NormKind{kernels.LayerNorm, kernels.RMSNorm} {
		for _, parts := range []int{1, 3} {
			t.Run(fmt.Sprint(kind, ",", parts), func(t *testing.T) {
				random := rand.New(rand.NewPCG(7, 0))
				n := AffineNorm{Norm{Kind: kind, Eps: 0.1, X: normal(random, 5, 6), Dropout: halfDropped}, normal(random, 1, 6), normal(random, 1, 6)}
				if parts > 1 {
					n.Gate = normal(random, 5, 6)
				}
				dOut, residual := normal(random, 5, 6*parts), normal(random, 5, 6)
				loss := func() float64 { return dot(n.Forward(Exact).Data, dOut.Data) + dot(n.X.Data, residual.Data) }
				gradients := n.Backward(Exact, dOut, residual)
				checkGradient(t, "DX", n.X, gradients.DX, loss)
				checkGradient(t, "DWeight", n.Weight, gradients.DWeight, loss)
				checkGradient(t, "DBias", n.Bias, gradients.DBias, loss)
				if parts > 1 {
					checkGradient(t, "DGate", n.Gate, gradients.DGate, loss)
				}
			})
		}
	}
}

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

func TestTaskLossGradient(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 0))
	outputs, offsets, labels := normal(random, 3, 2), normal(random, 1, 2), Matrix{3, 2, []float64{1, 0.3, math.NaN(), -2, 0, math.NaN()}}
	_, gradient := TaskLoss(outputs, offsets, labels, 0b10)
	checkGradient(t, "DOutputs", outputs, gradient, func() float64 {
		loss, _ := TaskLoss(outputs, offsets, labels, 0b10)
		return loss
	})
}
