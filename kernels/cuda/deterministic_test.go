package cuda_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// crowd makes inputs in which thousands of rows meet in each sum.
type crowd struct {
	*testing.T
	device kernels.Device
	random *rand.Rand
}

const crowdRows, crowdCols, crowdItems = 20000, 72, 500

func filled[E kernels.Element](c crowd, dtype kernels.DType, rows, cols int, draw func() E) kernels.Tensor {
	t, err := kernels.NewTensor(c.device, dtype, rows, cols)
	c.must(err)
	values := make([]E, rows*cols)
	for i := range values {
		values[i] = draw()
	}
	c.must(kernels.Upload(c.device, t, values))
	return t
}

func (c crowd) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// floats vary widely in size, so that the order of their sum shows.
func (c crowd) floats(dtype kernels.DType, rows, cols int) kernels.Tensor {
	return filled(c, dtype, rows, cols, func() float32 { return float32(math.Ldexp(c.random.NormFloat64(), -c.random.IntN(12))) })
}

// ids are skewed: some come thousands of times, and others a few.
func (c crowd) ids(rows, cols int) kernels.Tensor {
	return filled(c, kernels.I32, rows, cols, func() int32 { return int32(math.Pow(c.random.Float64(), 6) * crowdItems) })
}

func (c crowd) fp8() kernels.Quantized {
	scaleRows, scaleCols := kernels.Block1x128.Grid(crowdCols, crowdRows)
	codes := filled(c, kernels.E4M3, crowdCols, crowdRows, func() byte { return byte(c.random.IntN(0x7F) | c.random.IntN(2)<<7) })
	return kernels.Quantized{Codes: codes, Scales: c.floats(kernels.F32, scaleRows, scaleCols), Block: kernels.Block1x128}
}

// crowdedSums gives operations that add to an F32 tensor of so many rows, alike on any device.
var crowdedSums = map[string]struct {
	rows    int
	prepare func(c crowd, sum kernels.Tensor) func() error
}{
	"ColumnSum": {1, func(c crowd, sum kernels.Tensor) func() error {
		args := kernels.ColumnSum{X: c.floats(kernels.BF16, crowdRows, crowdCols), Sum: sum}
		return func() error { return c.device.ColumnSum(args) }
	}},
	"MatMul": {crowdCols, func(c crowd, sum kernels.Tensor) func() error {
		args := kernels.MatMul{Layout: kernels.TN, A: c.floats(kernels.BF16, crowdRows, crowdCols), B: c.floats(kernels.BF16, crowdRows, crowdCols), C: sum}
		return func() error { return c.device.MatMul(args) }
	}},
	"MatMulFP8": {crowdCols, func(c crowd, sum kernels.Tensor) func() error {
		args := kernels.MatMulFP8{A: c.fp8(), B: c.fp8(), C: sum, Accumulate: true}
		return func() error { return c.device.MatMulFP8(args) }
	}},
	"EmbedBackward": {crowdItems, func(c crowd, sum kernels.Tensor) func() error {
		args := kernels.EmbedBackward{DOut: c.floats(kernels.BF16, crowdRows, crowdCols), DItems: sum}
		args.Items, args.Scale = kernels.Lookup{Table: c.floats(kernels.BF16, crowdItems, crowdCols), IDs: c.ids(1, crowdRows)}, 1.7
		args.Dropout = kernels.Dropout{Rate: 0.2, Random: kernels.Random{Keys: filled(c, kernels.I64, 1, crowdRows, c.random.Int64)}}
		return func() error { return c.device.EmbedBackward(args) }
	}},
	"SampledSoftmaxBackward": {crowdItems, func(c crowd, sum kernels.Tensor) func() error {
		const negatives = 7
		args := kernels.SampledSoftmaxBackward{DTable: sum, SampledSoftmax: kernels.SampledSoftmax{
			Queries: c.floats(kernels.BF16, crowdRows, crowdCols), Table: c.floats(kernels.BF16, crowdItems, crowdCols), Temperature: 1,
			Positives: c.ids(1, crowdRows), Negatives: c.ids(crowdRows, negatives), DScores: c.floats(kernels.F32, crowdRows, 1+negatives),
		}}
		return func() error { return c.device.SampledSoftmaxBackward(args) }
	}},
}

func TestDeterministicSumsRepeatAndAgreeWithRacingOnes(t *testing.T) {
	eachPath(t, true, func(t *testing.T, device kernels.Device) {
		racing := testenv.GPU(t)
		for name, operation := range crowdedSums {
			t.Run(name, func(t *testing.T) {
				runner := func(device kernels.Device) func() []float32 {
					c := crowd{t, device, rand.New(rand.NewPCG(1, 2))}
					sum := c.floats(kernels.F32, operation.rows, crowdCols)
					launch := operation.prepare(c, sum)
					return func() []float32 {
						c.must(kernels.Upload(device, sum, make([]float32, sum.Rows*sum.Cols)))
						c.must(launch())
						values, err := kernels.Download[float32](device, sum)
						c.must(err)
						return values
					}
				}
				run, want := runner(device), runner(racing)()
				first := run()
				bound := 1e-3 * float64(max(slices.Max(want), -slices.Min(want))) // Hopper's FP8 sums keep about 14 bits
				for i, value := range first {
					if !(math.Abs(float64(value-want[i])) < bound) {
						t.Fatalf("element %d is %v, and %v in a racing order", i, value, want[i])
					}
				}
				for repeat := range 10 {
					if !slices.Equal(run(), first) {
						t.Fatalf("run %d differs from the first", repeat+2)
					}
				}
			})
		}
	})
}
