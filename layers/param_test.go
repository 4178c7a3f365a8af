package layers

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

func TestParamsKeepTheirValuesAndPadWithZeros(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		random := rand.New(rand.NewPCG(1, 2))
		small := func(random *rand.Rand) float64 { return float64(1 + random.IntN(200)) } // exact in bf16
		params := []*Param{NewVector("vector", 13, small)}
		for range 20 {
			rows, cols := PaddedHeads(1+random.IntN(3), 1+random.IntN(17)), PaddedHeads(1+random.IntN(3), 1+random.IntN(17))
			params = append(params, NewMatrix("heads", rows, cols, small), NewMatrix("plain", Width(rows.Size), Width(cols.Size), small))
		}
		state := testkit.Must(NewTrainable(device, params, TrainOptions{}))(t)
		drawn := make([][]float32, len(params))
		for i, p := range params {
			drawn[i] = p.Draw(random)
			testkit.Check(t, state.Set(p, drawn[i]))
		}
		for i, p := range params {
			if !slices.Equal(testkit.Must(state.Values(p))(t), drawn[i]) {
				t.Errorf("the master of %v changed", p.Shape())
			}
			working := slices.DeleteFunc(withPadding(t, device, p), func(value float32) bool { return value == 0 })
			if !slices.Equal(working, drawn[i]) {
				t.Errorf("the working copy of %v is not its values and zeros", p.Shape())
			}
		}
		kerneltest.Refused(t, state.Set(params[0], make([]float32, 12)), "vector")
	})
}

func TestLargeParamsAreDrawnAlikeOnTheHostAndTheDevice(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		const deviation = 0.02
		table := NewMatrix("table", Width(mostDrawn/50+1), Width(50), Normal(deviation))
		heads := NewMatrix("heads", PaddedHeads(700, 3), PaddedHeads(81, 25), Normal(deviation))
		state := testkit.Must(NewTrainable(device, []*Param{table, heads}, TrainOptions{}))(t)
		defer state.Free()
		for _, p := range []*Param{table, heads} {
			want := p.Draw(rand.New(rand.NewPCG(3, 4)))
			testkit.Check(t, state.Draw(p, rand.New(rand.NewPCG(3, 4))))
			if !slices.Equal(testkit.Must(state.Values(p))(t), want) {
				t.Errorf("the master of %s is not what the host draws", p.Name)
			}
			var sum, squares, neighbours float64
			for i, value := range want[p.Shape()[1]:] {
				sum, squares, neighbours = sum+float64(value), squares+float64(value*value), neighbours+float64(value*want[i])
			}
			// The pool's mean has a deviation of 1/128 of a value's.
			if mean, got := sum/float64(len(want)), math.Sqrt(squares/float64(len(want))); math.Abs(mean) > deviation/32 || math.Abs(got/deviation-1) > 0.02 || math.Abs(neighbours/squares) > 0.003 {
				t.Errorf("%s has a mean of %g and a deviation of %g, and its rows correlate by %g", p.Name, mean, got, neighbours/squares)
			}

			served, memory := NewMatrix(p.Name, p.rows[0], p.cols[0], nil), NewWeights(device)
			testkit.Check(t, memory.Load(served, want))
			isZero := func(value float32) bool { return value == 0 }
			if loaded := withPadding(t, device, served); !slices.Equal(loaded, withPadding(t, device, p)) || len(slices.DeleteFunc(loaded, isZero)) != len(want) {
				t.Errorf("%s is not its values and zeros, or training and serving read different ones", p.Name)
			}
			memory.Free()
		}
	})
}

func withPadding(t *testing.T, device kernels.Device, p *Param) []float32 {
	whole := p.value
	whole.Cols = whole.Stride
	return testkit.Must(kernels.Download[float32](device, whole))(t)
}
