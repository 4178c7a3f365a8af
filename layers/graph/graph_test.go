package graph_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/layers/graph"
)

type list = []*graph.Value

// copied is y = x, in another type if need be. Its backward op Sums if sums is set.
func copied(b *graph.Builder, x *graph.Value, dtype kernels.DType, sums bool) *graph.Value {
	shape := x.Shape
	shape.Type = dtype
	y := b.New(shape)
	b.Apply(graph.Op{
		Name: "copy", In: list{x}, Out: list{y}, Wrt: list{x}, Sums: sums,
		Launch: func(f *graph.Frame) error {
			if f.Addend().Present() {
				return f.Device.Add(kernels.Add{A: f.Tensor(x), B: f.Addend(), Out: f.Tensor(y)})
			}
			return f.Device.Copy(kernels.Copy{From: f.Tensor(x), To: f.Tensor(y)})
		},
		Backward: func(dy list) list { return list{copied(b, dy[0], x.Type, sums)} },
	})
	return y
}

func added(b *graph.Builder, x, y *graph.Value) *graph.Value {
	sum := b.New(x.Shape)
	b.Apply(graph.Op{
		Name: "plus", In: list{x, y}, Out: list{sum}, Wrt: list{x, y},
		Launch: func(f *graph.Frame) error {
			return f.Device.Add(kernels.Add{A: f.Tensor(x), B: f.Tensor(y), Out: f.Tensor(sum)})
		},
		Backward: func(dSum list) list { return list{dSum[0], dSum[0]} },
	})
	return sum
}

// linearGraph is made of copies and sums, so its value at x = 1 equals its gradient.
type linearGraph struct {
	*graph.Builder
	device   kernels.Device
	x        *graph.Value
	gradient kernels.Tensor
}

func filled(t *testing.T, device kernels.Device, dtype kernels.DType, cols int, value float32) kernels.Tensor {
	tensor := testkit.Must(kernels.NewTensor(device, dtype, 1, cols))(t)
	testkit.Check(t, kernels.Upload(device, tensor, slices.Repeat([]float32{value}, cols)))
	return tensor
}

func newLinearGraph(t *testing.T, device kernels.Device, cols int) linearGraph {
	g := linearGraph{Builder: graph.NewBuilder(device.Info()), device: device, gradient: filled(t, device, kernels.F32, cols, 0)}
	parameter := g.Parameter("x", filled(t, device, g.Float(), cols, 1))
	g.x = g.New(parameter.Shape)
	g.Apply(graph.Op{
		Name: "read", In: list{parameter}, Out: list{g.x}, Wrt: list{parameter},
		Launch: func(f *graph.Frame) error {
			return f.Device.Copy(kernels.Copy{From: f.Tensor(parameter), To: f.Tensor(g.x)})
		},
		Backward: func(dx list) list {
			effect := g.Effect(parameter)
			g.Apply(graph.Op{Name: "accumulate", In: dx, Out: list{effect}, Launch: func(f *graph.Frame) error {
				return f.Device.ColumnSum(kernels.ColumnSum{X: f.Tensor(dx[0]), Sum: g.gradient})
			}})
			return list{effect}
		},
	})
	return g
}

// run differentiates the sum of y's elements.
func (g linearGraph) run(t *testing.T, y *graph.Value) (value, gradient []float32, launches []string) {
	ones := g.External("ones", filled(t, g.device, g.Float(), y.Cols, 1))
	out := g.New(graph.Shape{Type: kernels.F32, Rows: 1, Cols: y.Cols})
	g.Apply(graph.Op{
		Name: "loss", In: list{y}, Out: list{out}, Wrt: list{y},
		Launch:   func(f *graph.Frame) error { return f.Device.Copy(kernels.Copy{From: f.Tensor(y), To: f.Tensor(out)}) },
		Backward: func(list) list { return list{copied(g.Builder, ones, g.Float(), false)} },
	})
	g.Output(out)
	g.Backward(out)
	plan := testkit.Must(g.Lower(graph.NewArena(g.device)))(t)
	testkit.Check(t, errors.Join(plan.Start(), plan.Download()))
	return graph.Row[float32](plan, out, 0), testkit.Must(kernels.Download[float32](g.device, g.gradient))(t), plan.Launches()
}

func TestRandomGraphs(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for seed := range uint64(100) {
			random, g := rand.New(rand.NewPCG(seed, 1)), newLinearGraph(t, device, 8)
			values, paths := list{g.x}, []float32{1}
			for range 16 {
				i, j := max(random.IntN(len(values)), random.IntN(len(values))), random.IntN(len(values))
				if random.IntN(2) == 0 || paths[i]+paths[j] > 256 { // more would not be exact in bf16
					values, paths = append(values, copied(g.Builder, values[i], g.Float(), random.IntN(3) > 0)), append(paths, paths[i])
				} else {
					values, paths = append(values, added(g.Builder, values[i], values[j])), append(paths, paths[i]+paths[j])
				}
			}
			value, gradient, launches := g.run(t, values[len(values)-1])
			if want := slices.Repeat(paths[len(paths)-1:], 8); !slices.Equal(value, want) || !slices.Equal(gradient, want) {
				t.Fatalf("seed %d: value %v and gradient %v, want %v, from %v", seed, value, gradient, want, launches)
			}
		}
	})
}

func TestSumOfGradientsFoldsWherePossible(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for _, sums := range []bool{true, false} {
			g := newLinearGraph(t, device, 8)
			_, gradient, launches := g.run(t, added(g.Builder, g.x, copied(g.Builder, g.x, g.Float(), sums)))
			if gradient[0] != 2 || slices.Contains(launches, "add") == sums {
				t.Errorf("with Sums %v: gradient %v from %v", sums, gradient, launches)
			}
		}
	})
}

func TestSplitCopiesOnlyASharedGradient(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		g := newLinearGraph(t, device, 24)
		parts := g.Split(g.x, 3)
		// The first two parts get one and the same gradient, which can lie in only one place.
		_, gradient, launches := g.run(t, added(g.Builder, added(g.Builder, parts[0], parts[1]), added(g.Builder, parts[2], parts[2])))
		if want := append(slices.Repeat([]float32{1}, 16), slices.Repeat([]float32{2}, 8)...); !slices.Equal(gradient, want) {
			t.Errorf("gradient %v, want %v", gradient, want)
		}
		if want := []string{"read", "plus", "plus", "plus", "loss", "copy", "add", "copy", "accumulate"}; !slices.Equal(launches, want) {
			t.Errorf("launches %v, want %v", launches, want)
		}
	})
}

func TestMisuseIsAnError(t *testing.T) {
	device := cpu.New()
	testkit.CloseLater(t, device)
	for says, misuse := range map[string]func(g linearGraph){
		"two inputs":     func(g linearGraph) { g.Input("x", kernels.I32, 1) },
		"no value":       func(g linearGraph) { g.Input("empty", kernels.I32, 0) },
		"does not split": func(g linearGraph) { g.Split(g.x, 3) },
		"has written":    func(g linearGraph) { added(g.Builder, g.x, g.New(g.x.Shape)) },
		"a whole result": func(g linearGraph) { g.Output(g.Split(g.x, 2)[0]) },
		"reach the loss": func(g linearGraph) { g.Backward(copied(g.Builder, g.Split(g.x, 2)[0], kernels.F32, false)) },
		"already":        func(g linearGraph) { g.Backward(g.x); g.Backward(g.x) },
		"no backward": func(g linearGraph) {
			y := g.New(g.x.Shape)
			g.Apply(graph.Op{Name: "opaque", In: list{g.x}, Out: list{y}, Wrt: list{g.x}})
			g.Backward(y)
		},
		"not among its In": func(g linearGraph) {
			other, y := copied(g.Builder, g.x, kernels.F32, false), g.New(g.x.Shape)
			g.Apply(graph.Op{Name: "sly", In: list{other}, Out: list{y}, Launch: func(f *graph.Frame) error {
				return f.Device.Copy(kernels.Copy{From: f.Tensor(g.x), To: f.Tensor(y)})
			}})
			g.Output(y)
		},
	} {
		g := newLinearGraph(t, device, 8)
		misuse(g)
		plan, err := g.Lower(graph.NewArena(device))
		if err == nil {
			err = plan.Run()
		}
		kerneltest.Refused(t, err, says)
	}
}

func TestDOTDrawsWhatIsKept(t *testing.T) {
	b := graph.NewBuilder(kernels.Info{Float: kernels.BF16})
	x := b.Input(`a "b"`, kernels.F32, 4)
	added(b, x, x)
	b.Keep(copied(b, copied(b, x, kernels.BF16, false), kernels.F32, false))
	var dot strings.Builder
	testkit.Check(t, b.WriteDOT(&dot))
	const want = `digraph model {
	node [shape=box];
	op1 [label="copy"];
	"a \"b\"" [shape=ellipse];
	"a \"b\"" -> op1 [label="f32[1, 4]"];
	op2 [label="copy"];
	op1 -> op2 [label="bf16[1, 4]"];
}
`
	if dot.String() != want {
		t.Errorf("got\n%s", dot.String())
	}
}
