package layers

import (
	"math/rand/v2"
	"runtime"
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

func TestLargeParamsMoveInPieces(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		table := NewMatrix("table", Width(2*pieceLen/50), Width(50), Normal(1))
		heads := NewMatrix("heads", PaddedHeads(300, 3), PaddedHeads(31, 25), Normal(1))
		state := testkit.Must(NewTrainable(device, []*Param{table, heads}, TrainOptions{}))(t)
		defer state.Free()
		for _, p := range []*Param{table, heads} {
			want := p.Draw(rand.New(rand.NewPCG(3, 4)))
			if testkit.Check(t, state.Set(p, want)); !slices.Equal(testkit.Must(state.Values(p))(t), want) {
				t.Errorf("the master of %s changed", p.Name)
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

func TestAllCoresDrawWhatOneDoes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	random := rand.New(rand.NewPCG(5, 6))
	threeNumbers := func(random *rand.Rand) float64 { return random.Float64() + random.Float64() + random.Float64() } // is never in step
	for i, init := range []Init{TruncatedNormal(0.02), TruncatedNormal(1), Normal(1), Uniform(1), Constant(3), threeNumbers} {
		runtime.GOMAXPROCS(2 + random.IntN(6))
		p, state := NewVector("values", 4*stretchNumbers+random.IntN(1<<20), init), *rand.NewPCG(random.Uint64(), random.Uint64())
		if !slices.Equal(p.DrawOnCores(state), p.Draw(rand.New(new(state)))) {
			t.Errorf("Init %d gives other values on %d cores", i, runtime.GOMAXPROCS(0))
		}

		later := afterStretch(state)
		for range stretchNumbers {
			state.Uint64()
		}
		if later != state {
			t.Errorf("a stretch is said to end at %v, and ends at %v", later, state)
		}
	}
}

func withPadding(t *testing.T, device kernels.Device, p *Param) []float32 {
	whole := p.value
	whole.Cols = whole.Stride
	return testkit.Must(kernels.Download[float32](device, whole))(t)
}
