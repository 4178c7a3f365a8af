package reference

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/kernels"
)

func normal(random *rand.Rand, rows, cols int) Matrix {
	return Generate(rows, cols, func(int, int) float64 { return random.NormFloat64() })
}

// checkGradient compares gradient with central differences of loss, which must read input.
func checkGradient(t *testing.T, name string, input, gradient Matrix, loss func() float64) {
	t.Helper()
	if gradient.Largest() == 0 || len(gradient.Data) != len(input.Data) {
		t.Fatalf("%s is zero or has the wrong shape: %v", name, gradient)
	}
	step := 1e-6 * input.Largest()
	for i, value := range input.Data {
		input.Data[i] = value + step
		above := loss()
		input.Data[i] = value - step
		below := loss()
		input.Data[i] = value
		if want := (above - below) / (2 * step); !(math.Abs(gradient.Data[i]-want) <= 1e-6*gradient.Largest()) {
			t.Fatalf("%s[%d] = %v, but differences give %v", name, i, gradient.Data[i], want)
		}
	}
}

var halfDropped = Dropout{Rate: 0.5, Random: Random{Keys: []int64{11, -12, 13, 14, 15}, Stream: 3}}

func TestLinearGradients(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	x, w, dOut := normal(random, 5, 4), normal(random, 3, 4), normal(random, 5, 3)
	epilogue := Epilogue{Bias: normal(random, 1, 3), SiLU: true, Residual: normal(random, 5, 3)}
	loss := func() float64 { return dot(epilogue.Apply(Exact, Product(x, w)).Out.Data, dOut.Data) }
	dPre := SiLUBackward(Exact, epilogue.Apply(Exact, Product(x, w)).Pre, dOut)
	checkGradient(t, "dX", x, Product(dPre, w.Transposed()), loss)
	checkGradient(t, "dW", w, Product(dPre.Transposed(), x.Transposed()), loss)
	checkGradient(t, "dBias", epilogue.Bias, ColumnSum(dPre), loss)
	checkGradient(t, "dResidual", epilogue.Residual, dOut, loss)
}

func TestNormGradients(t *testing.T) {
	for _, kind := range []kernels.NormKind{kernels.LayerNorm, kernels.UnitNorm} {
		for _, eps := range []float64{1e-6, 100} {
			t.Run(fmt.Sprint(kind, ",", eps), func(t *testing.T) {
				random := rand.New(rand.NewPCG(2, 0))
				norm := Norm{Kind: kind, Eps: eps, X: normal(random, 5, 6), Gate: normal(random, 5, 6), Dropout: halfDropped}
				dOut, residual := normal(random, 5, 6), normal(random, 5, 6)
				loss := func() float64 { return dot(norm.Forward(Exact).Data, dOut.Data) + dot(norm.X.Data, residual.Data) }
				gradients := norm.Backward(Exact, dOut, residual)
				checkGradient(t, "DX", norm.X, gradients.DX, loss)
				checkGradient(t, "DGate", norm.Gate, gradients.DGate, loss)
			})
		}
	}
}

func TestEmbedGradients(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 0))
	embed := Embed{
		Items: Lookup{normal(random, 4, 6), []int{2, 2, -1, 4, 0}}, Positions: Lookup{normal(random, 3, 6), []int{0, 1, 2, 0, 9}},
		Scale: 2.5, Dropout: halfDropped,
	}
	dOut := normal(random, 5, 6)
	loss := func() float64 { return dot(embed.Forward(Exact).Data, dOut.Data) }
	dItems, dPositions := embed.Backward(dOut)
	checkGradient(t, "DItems", embed.Items.Table, dItems, loss)
	checkGradient(t, "DPositions", embed.Positions.Table, dPositions, loss)
}

func TestEmbedBagsGradients(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 1))
	embed := EmbedBags{
		Own: normal(random, 6, 4), Table: normal(random, 3, 4), Items: []int{3, 0, -1, 1, 2, 4},
		Offsets: []int{0, 3, 3, 5, 8, 10}, Features: []int{0, 1, 2, 2, 7, 1, 1, 0, 2, 0}, Weights: normal(random, 1, 10).Data,
		OwnDropout: 0.5, FeatureDropout: 0.3, Key: 5,
	}
	dOut := normal(random, 6, 4)
	loss := func() float64 { return dot(embed.Forward(Exact).Data, dOut.Data) }
	dOwn, dTable := embed.Backward(dOut)
	checkGradient(t, "DOwn", embed.Own, dOwn, loss)
	checkGradient(t, "DTable", embed.Table, dTable, loss)
}

func TestAttentionGradients(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 0))
	for _, denseHeads := range []int{1, 2} {
		attention := HSTU{
			Q: normal(random, 7, 6), K: normal(random, 8, 6), V: normal(random, 8, 4), Heads: 2, Alpha: 0.7, Scale: 0.3,
			Batch: kernels.Batch{
				Queries: kernels.Slots{Offsets: []int32{0, 0, 4, 7}, Lengths: []int32{0, 3, 3}},
				Keys:    kernels.Slots{Offsets: []int32{0, 1, 6, 8}},
				Mask:    kernels.Mask{Window: &kernels.Window{Before: 3, After: 2}, Targets: []int32{0, 2, 0}},
			},
			Bias: RelativeBias{
				QueryTimes: []int64{5, 70, 9, 4000, 1 << 60, 8, 8}, KeyTimes: []int64{0, 5, 70, 9, 4000, 8, 1, 3},
				Position: normal(random, 1, 3), Time: normal(random, 1, kernels.TimeBuckets),
			},
			DenseBias: DenseBias{normal(random, 3*denseHeads*5, 5), denseHeads},
		}
		rows, dOut := FirstRows(7), normal(random, 7, 4)
		loss := func() float64 { return dot(attention.Forward(Exact, rows).Data, dOut.Data) }
		gradients := attention.Backward(Exact, rows, FirstRows(8), dOut)
		checkGradient(t, "DQ", attention.Q, gradients.DQ, loss)
		checkGradient(t, "DK", attention.K, gradients.DK, loss)
		checkGradient(t, "DV", attention.V, gradients.DV, loss)
		checkGradient(t, "DPosition", attention.Bias.Position, gradients.DPosition, loss)
		checkGradient(t, "DTime", attention.Bias.Time, gradients.DTime, loss)
		checkGradient(t, "DDenseBias", attention.DenseBias.Values, gradients.DDenseBias, loss)
	}
}

func TestSoftmaxGradients(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 0))
	softmax := SampledSoftmax{
		Queries: normal(random, 3, 4), Table: normal(random, 5, 4), Temperature: 0.5,
		Positives: []int{1, 5, 3}, Negatives: Matrix{3, 4, []float64{1, 2, 2, 0, 0, 1, 2, 3, -1, 7, 4, 1}},
	}
	loss := func() float64 { return softmax.Forward(Exact).Loss.Data[0] }
	result := softmax.Forward(Exact)
	checkGradient(t, "DQueries", softmax.Queries, result.DQueries, loss)
	checkGradient(t, "DTable", softmax.Table, softmax.Backward(Exact, result.DScores), loss)
}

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

func TestTaskLossGradient(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 0))
	outputs, offsets, labels := normal(random, 3, 2), normal(random, 1, 2), Matrix{3, 2, []float64{1, 0.3, math.NaN(), -2, 0, math.NaN()}}
	_, gradient := TaskLoss(outputs, offsets, labels, 0b10)
	checkGradient(t, "DOutputs", outputs, gradient, func() float64 {
		loss, _ := TaskLoss(outputs, offsets, labels, 0b10)
		return loss
	})
}
