package reference

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/kernels"
)

func TestSDPAGradients(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 0))
	for _, shape := range [][4]int{{3, 4, 3, 5}, {1, 4, 1, 5}, {3, 1, 2, 3}} {
		attention := SDPA{
			Q: normal(random, 7, 12), K: normal(random, 8, 6), V: normal(random, 8, 4), Heads: 4, KeyHeads: 2, Scale: 0.7,
			Batch: kernels.Batch{
				Queries: kernels.Slots{Offsets: []int32{0, 0, 4, 7}, Lengths: []int32{0, 3, 3}},
				Keys:    kernels.Slots{Offsets: []int32{0, 1, 6, 8}},
				Mask:    kernels.Mask{Window: &kernels.Window{Before: 3, After: 2}, TopLeft: shape[0] == 1},
			},
			Bias:    Broadcast{normal(random, shape[0]*shape[1]*shape[2], shape[3]), shape[0], shape[1], shape[2]},
			Visible: Broadcast{Matrix{3, 3, []float64{1, 0, 1, 1, 1, 1, 0, 0, 0}}, 1, 1, 3},
			Dropout: Dropout{Rate: 0.25, Random: Random{Keys: []int64{1, 2, 3, 4, 5, 6, 7}, Stream: 9}},
		}
		rows, dOut := FirstRows(7), normal(random, 7, 8)
		loss := func() float64 { return dot(attention.Forward(Exact, rows).Out.Data, dOut.Data) }
		gradients := attention.Backward(Exact, rows, FirstRows(8), attention.Forward(Exact, rows), dOut)
		checkGradient(t, "DQ", attention.Q, gradients.DQ, loss)
		checkGradient(t, "DK", attention.K, gradients.DK, loss)
		checkGradient(t, "DV", attention.V, gradients.DV, loss)
		checkGradient(t, "DBias", attention.Bias.Values, gradients.DBias, loss)
	}
}

// With equal scores and values of 1, an output is the share of keys kept, over 1 − Rate.
func TestSDPADropoutKeepsTheMeanAndDiffersByHead(t *testing.T) {
	const keys = 4000
	attention := SDPA{
		Q: New(2, 2), K: New(keys, 1), V: Matrix{1, 1, []float64{1}}, Heads: 2, KeyHeads: 1, Scale: 1,
		Batch:   kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, 2}}, Keys: kernels.Slots{Offsets: []int32{0, keys}}},
		Dropout: Dropout{Rate: 0.3, Random: Random{Keys: []int64{1, 2}}},
	}
	seen := map[int]bool{}
	for _, mean := range attention.Forward(Exact, FirstRows(2)).Out.Data {
		kept := int(math.Round(mean * 0.7 * keys))
		if math.Abs(mean-1) > 0.04 || seen[kept] {
			t.Errorf("the mean weight is %v, from %d keys; the other rows and heads kept %v", mean, kept, seen)
		}
		seen[kept] = true
	}
}
