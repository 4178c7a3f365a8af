package layers

import (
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
			whole := p.value
			whole.Cols = whole.Stride
			working := slices.DeleteFunc(testkit.Must(kernels.Download[float32](device, whole))(t), func(value float32) bool { return value == 0 })
			if !slices.Equal(working, drawn[i]) {
				t.Errorf("the working copy of %v is not its values and zeros", p.Shape())
			}
		}
		kerneltest.Refused(t, state.Set(params[0], make([]float32, 12)), "vector")
	})
}
