package layers

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/layers/graph"
)

// matrix is a host matrix for the references.
type matrix struct {
	rows, cols int
	values     []float32
}

func randomMatrix(random *rand.Rand, rows, cols int, deviation float64) matrix {
	m := matrix{rows, cols, make([]float32, rows*cols)}
	for i := range m.values {
		m.values[i] = number.ToBF16(float32(deviation * random.NormFloat64())).Float32()
	}
	return m
}

func (m matrix) transposed() matrix {
	out := matrix{m.cols, m.rows, make([]float32, len(m.values))}
	for i, value := range m.values {
		out.values[i%m.cols*m.rows+i/m.cols] = value
	}
	return out
}

// times returns m·otherᵀ.
func (m matrix) times(other matrix) matrix {
	out := matrix{m.rows, other.rows, make([]float32, m.rows*other.rows)}
	for i := range out.values {
		var sum float64
		for k, value := range m.values[i/out.cols*m.cols:][:m.cols] {
			sum += float64(value) * float64(other.values[i%out.cols*m.cols+k])
		}
		out.values[i] = float32(sum)
	}
	return out
}

// throughFP8 returns the values that FP8 keeps of m.
func (m matrix) throughFP8(block kernels.Block) matrix {
	blockOf := func(i int) [2]int { return [2]int{i / m.cols / block.Rows, i % m.cols / block.Cols} }
	largest := map[[2]int]float32{}
	for i, value := range m.values {
		largest[blockOf(i)] = max(largest[blockOf(i)], value, -value)
	}
	out := matrix{m.rows, m.cols, make([]float32, len(m.values))}
	for i, value := range m.values {
		scale := number.E4M3Scale(largest[blockOf(i)])
		out.values[i] = number.ToE4M3(value*(1/scale)).Float32() * scale
	}
	return out
}

// linearRun is y = x·weightᵀ + bias and its gradients, from dy.
type linearRun struct{ y, dx, dWeight, dBias []float32 }

// runLinear runs the layer on the live rows of a plan twice their number, in an arena of NaN.
func runLinear(t *testing.T, device kernels.Device, fp8 bool, x, weight, bias, dy matrix) linearRun {
	layer := Linear{Weight: NewMatrix("weight", Width(weight.rows), Width(weight.cols), nil), Bias: NewVector("bias", bias.cols, nil), FP8: fp8}
	state := testkit.Must(NewTrainable(device, []*Param{layer.Weight, layer.Bias}, TrainOptions{}))(t)
	b := graph.NewBuilder(device.Info())
	live := b.Input("live", kernels.I32, 1)
	copyOp := func(name string, from, to *graph.Value, backward func(list) list) *graph.Value {
		b.Apply(graph.Op{Name: name, In: list{from}, Out: list{to}, Wrt: list{from}, Backward: backward, Launch: func(f *graph.Frame) error {
			return f.Device.Copy(kernels.Copy{From: f.Tensor(from), To: f.Tensor(to), Live: f.Tensor(live)})
		}})
		return to
	}
	onDevice := func(m matrix) (kernels.Tensor, *graph.Value) {
		tensor := testkit.Must(kernels.NewTensor(device, b.Float(), 2*m.rows, m.cols))(t)
		testkit.Check(t, kernels.Upload(device, tensor.SliceRows(0, m.rows), m.values))
		return tensor, b.New(graph.Shape{Type: b.Float(), Rows: tensor.Rows, Cols: m.cols, Live: live})
	}
	output := func(v *graph.Value) *graph.Value {
		return b.New(graph.Shape{Type: kernels.F32, Rows: v.Rows, Cols: v.Cols})
	}

	var dx *graph.Value
	xTensor, input := onDevice(x)
	copyOp("x", b.Parameter("x", xTensor), input, func(dInput list) list {
		dx = copyOp("dx", dInput[0], output(input), nil)
		return list{dx}
	})
	product := layer.Forward(b, Operand{Value: input}, nil)
	y := copyOp("y", product, output(product), func(list) list {
		dyTensor, dProduct := onDevice(dy)
		return list{copyOp("dy", b.External("dy", dyTensor), dProduct, nil)}
	})
	testkit.Check(t, errors.Join(state.Set(layer.Weight, weight.values), state.Set(layer.Bias, bias.values)))
	b.Backward(y)
	b.Output(y, dx)

	spy := &kerneltest.Spy{Device: device}
	plan := testkit.Must(b.Lower(graph.NewArena(spy)))(t)
	spy.Buffers = nil
	testkit.Check(t, errors.Join(plan.Start(), spy.PoisonArena())) // with no live rows, this only makes the arena
	graph.Fill[int32](plan, live, 1)[0] = int32(x.rows)
	testkit.Check(t, errors.Join(plan.Start(), plan.Download()))
	run := linearRun{dWeight: testkit.Must(state.Gradient(layer.Weight))(t), dBias: testkit.Must(state.Gradient(layer.Bias))(t)}
	for row := range x.rows {
		run.y, run.dx = append(run.y, graph.Row[float32](plan, y, row)...), append(run.dx, graph.Row[float32](plan, dx, row)...)
	}
	return run
}

func TestLinearForwardAndGradients(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for _, size := range [][3]int{{7, 200, 576}, {150, 140, 50}, {1, 16, 129}} {
			for _, fp8 := range []bool{false, true} {
				t.Run(fmt.Sprint(size, " fp8 ", fp8), func(t *testing.T) { testLinear(t, device, fp8, size[0], size[1], size[2]) })
			}
		}
	})
}

func testLinear(t *testing.T, device kernels.Device, fp8 bool, rows, out, in int) {
	random := rand.New(rand.NewPCG(3, 4))
	x, weight := randomMatrix(random, rows, in, 1), randomMatrix(random, out, in, 1/math.Sqrt(float64(in)))
	bias, dy := randomMatrix(random, 1, out, 1), randomMatrix(random, rows, out, 0.01)
	got := runLinear(t, device, fp8, x, weight, bias, dy)

	// The reference has the same quantised operands, so FP8's own error of about 4% is not allowed for.
	narrow := func(m matrix, block kernels.Block) matrix {
		if fp8 {
			return m.throughFP8(block)
		}
		return m
	}
	y := narrow(x, kernels.Block1x128).times(narrow(weight, kernels.Block128x128))
	for i := range y.values {
		y.values[i] += bias.values[i%out]
	}
	for name, pair := range map[string][2][]float32{
		"y":       {got.y, y.values},
		"dx":      {got.dx, narrow(dy, kernels.Block1x128).times(narrow(weight.transposed(), kernels.Block128x128)).values},
		"dWeight": {got.dWeight, narrow(dy.transposed(), kernels.Block1x128).times(narrow(x.transposed(), kernels.Block1x128)).values},
		"dBias":   {got.dBias, dy.transposed().times(matrix{1, rows, slices.Repeat([]float32{1}, rows)}).values},
	} {
		// In bf16, twice the error of rounding the largest result.
		if ofLargest, _ := testkit.Errors(pair[0], pair[1]); !(ofLargest <= kerneltest.Bound(device, 1e-4, 2.0/256)) {
			t.Errorf("%s is off by %.1e", name, ofLargest)
		}
	}
}

func TestLinearRefusesOtherShapes(t *testing.T) {
	for _, fp8 := range []bool{false, true} {
		for _, widths := range [][2]int{{31, 16}, {32, 17}} {
			b := graph.NewBuilder(kernels.Info{Float: kernels.F32})
			layer := Linear{Weight: NewMatrix("layer.weight", Width(16), Width(32), nil), FP8: fp8}
			layer.Forward(b, Operand{Value: b.Input("x", kernels.F32, widths[0])}, b.Input("residual", kernels.F32, widths[1]))
			_, err := b.Lower(nil)
			kerneltest.Refused(t, err, "layer.weight")
		}
	}
}

func TestOnlyWideLayersGainFromFP8(t *testing.T) {
	for training, least := range map[bool]int{false: minFP8Width, true: minFP8TrainingWidth} {
		for size, want := range map[[2]int]bool{{least, least}: true, {4 * least, least - 1}: false, {least - 1, least}: false} {
			if layer := (Linear{Weight: NewMatrix("", Width(size[0]), Width(size[1]), nil)}); layer.GainsFromFP8(training) != want {
				t.Errorf("%v, training %v: want %v", size, training, want)
			}
		}
	}
}
