package kernels_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// BenchmarkLinear shows from which width FP8 pays in a square linear layer. The input's codes
// cost nothing, since a norm writes them, and the caches are warm, as they are within a model.
func BenchmarkLinear(b *testing.B) {
	const tokens, repeats = 12800, 20
	device, random := testenv.GPU(b), rand.New(rand.NewPCG(1, 0))
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	tensor := func(dtype kernels.DType, rows, cols int) kernels.Tensor {
		t, err := kernels.NewTensor(device, dtype, rows, cols)
		must(err)
		return t
	}
	quantized := func(rows, cols int, block kernels.Block) kernels.Quantized {
		scaleRows, scaleCols := block.Grid(rows, cols)
		return kernels.Quantized{Codes: tensor(kernels.E4M3, rows, cols), Scales: tensor(kernels.F32, scaleRows, scaleCols), Block: block}
	}
	operand := func(rows, cols int, block kernels.Block) kernels.Quantize {
		q := kernels.Quantize{X: tensor(kernels.BF16, rows, cols), Out: quantized(rows, cols, block), Transposed: quantized(cols, rows, block)}
		values := make([]float32, rows*cols)
		for i := range values {
			values[i] = float32(random.NormFloat64())
		}
		must(errors.Join(kernels.Upload(device, q.X, values), device.Quantize(q)))
		return q
	}
	micros := func(launches func() error) float64 {
		program, err := device.Record(func() (err error) {
			for range repeats {
				err = errors.Join(err, launches())
			}
			return err
		})
		must(err)
		defer program.Free()
		timing, err := kerneltest.Repeat(b.Context(), func() (time.Duration, error) { return device.Time(program.Run) })
		must(err)
		return timing.Median.Seconds() * 1e6 / repeats
	}
	for _, width := range []int{256, 512, 1024, 2048} {
		x, dOut, w := operand(tokens, width, kernels.Block1x128), operand(tokens, width, kernels.Block1x128), operand(width, width, kernels.Block128x128)
		out, dW := tensor(kernels.BF16, tokens, width), tensor(kernels.F32, width, width)
		forward := func() error { return device.MatMul(kernels.MatMul{A: x.X, B: w.X, C: out}) }
		forwardFP8 := func() error { return device.MatMulFP8(kernels.MatMulFP8{A: x.Out, B: w.Out, C: out}) }
		training := func() error {
			return errors.Join(forward(), device.MatMul(kernels.MatMul{Layout: kernels.NN, A: dOut.X, B: w.X, C: out}),
				device.MatMul(kernels.MatMul{Layout: kernels.TN, A: dOut.X, B: x.X, C: dW}))
		}
		trainingFP8 := func() error {
			return errors.Join(forwardFP8(), device.Quantize(dOut), device.Quantize(kernels.Quantize{X: x.X, Transposed: x.Transposed}),
				device.MatMulFP8(kernels.MatMulFP8{A: dOut.Out, B: w.Transposed, C: out}),
				device.MatMulFP8(kernels.MatMulFP8{A: dOut.Transposed, B: x.Transposed, C: dW, Accumulate: true}))
		}
		b.Run(fmt.Sprint(width), func(b *testing.B) {
			for unit, launches := range map[string]func() error{"forward": forward, "forward-fp8": forwardFP8, "training": training, "training-fp8": trainingFP8} {
				b.ReportMetric(micros(launches), unit+"-µs")
			}
		})
	}
}
