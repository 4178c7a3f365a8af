package cuda_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/cuda"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// Small cases would otherwise run apart. On a few multiprocessors, each pair of blocks takes several tiles.
func TestFoldsOnFewMultiprocessors(t *testing.T) {
	device := testenv.GPU(t)
	cuda.ForceFolds(device, 5)
	kerneltest.RunFolds(t, device)
}

func TestFoldsAreDeterministic(t *testing.T) {
	device := testenv.GPUWith(t, cuda.Options{Deterministic: true})
	cuda.ForceFolds(device, 8)
	kerneltest.RunDeterministic(t, device)
}

// The folded plan may err twice as much as the unfused one does, and five times in gradients. The CPU stands in for the exact results.
func TestFoldedPlansAgreeWithUnfused(t *testing.T) {
	device, host, random := testenv.GPU(t), cpu.New(), rand.New(rand.NewPCG(7, 8))
	testkit.CloseLater(t, host)
	cuda.ForceFolds(device, 4)
	for i := range 8 {
		c := layers.STUConfig{Dim: 320 + 64*random.IntN(5), Heads: 2 + random.IntN(3), KeySize: 64 << random.IntN(2), Divisor: 100}
		offsets, fp8 := []int32{0}, i%4 == 3
		for range 8 {
			offsets = append(offsets, offsets[len(offsets)-1]+33+random.Int32N(100))
		}
		if fp8 {
			c.Dim, c.KeySize = 384+i/4*128, 128
		}
		t.Run(fmt.Sprintf("D%d,H%dx%d,fp8=%v", c.Dim, c.Heads, c.KeySize, fp8), func(t *testing.T) {
			names, exact := runSTUs(t, host, c, offsets, false)
			_, unfused := runSTUs(t, &kerneltest.Spy{Device: device, ChainWidth: new(int)}, c, offsets, fp8)
			_, folded := runSTUs(t, device, c, offsets, fp8)
			for i, name := range names[:len(folded)] {
				factor := 5.0
				if i == 0 {
					factor = 2
				}
				_, usual := testkit.Errors(unfused[i], exact[i])
				if _, got := testkit.Errors(folded[i], exact[i]); !(got <= factor*usual) {
					t.Errorf("%s is off by %.1e in relative L2, and by %.1e unfused", name, got, usual)
				}
			}
		})
	}
}

// runSTUs returns the output of two layers, and, unless they are in FP8, the gradients of their parameters.
func runSTUs(t *testing.T, device kernels.Device, c layers.STUConfig, offsets []int32, fp8 bool) (names []string, results [][]float32) {
	stack, rows := []*layers.STU{layers.NewSTU("0.", c), layers.NewSTU("1.", c)}, int(offsets[len(offsets)-1])
	params, random := append(stack[0].Params(), stack[1].Params()...), rand.New(rand.NewPCG(1, 2))
	state := testkit.Must(layers.NewTrainable(device, params, layers.TrainOptions{}))(t)
	defer state.Free()
	for _, p := range params {
		values := p.Draw(random)
		for i := range values {
			values[i] += float32(0.03 * random.NormFloat64())
		}
		testkit.Check(t, state.Set(p, values))
	}
	b, arena := graph.NewBuilder(device.Info()), graph.NewArena(device)
	defer arena.Free()
	drawn := func(name string) *graph.Value {
		tensor := testkit.Must(kernels.NewTensor(device, b.Float(), rows, c.Dim))(t)
		testkit.Check(t, kernels.Upload(device, tensor, layers.NewMatrix("", layers.Width(rows), layers.Width(c.Dim), layers.Normal(1)).Draw(random)))
		return b.External(name, tensor)
	}
	capacity := kernels.Capacity{Sequences: len(offsets) - 1, Queries: rows, Keys: rows, Backward: true}
	schedule, h := layers.NewSchedule(b, "schedule", capacity, device.ScheduleLen(capacity)), drawn("input")
	for _, layer := range stack {
		layer.UVQK.FP8, layer.Output.FP8 = fp8, fp8
		h = layer.Forward(b, h, layers.Tokens{Sequences: layers.Sequences{Schedule: schedule}}, nil)
	}
	out := b.New(graph.Shape{Type: kernels.F32, Rows: rows, Cols: c.Dim})
	b.Apply(graph.Op{
		Name: "widen", In: []*graph.Value{h}, Out: []*graph.Value{out}, Wrt: []*graph.Value{h},
		Launch:   func(f *graph.Frame) error { return f.Device.Copy(kernels.Copy{From: f.Tensor(h), To: f.Tensor(out)}) },
		Backward: func([]*graph.Value) []*graph.Value { return []*graph.Value{drawn("gradient")} },
	})
	if b.Output(out); fp8 {
		params = nil
	} else {
		b.Backward(out)
	}
	plan := testkit.Must(b.Lower(arena))(t)
	defer plan.Free()
	batch := kernels.Batch{Queries: kernels.Slots{Offsets: offsets}, Mask: kernels.Mask{Causal: true}}
	testkit.Check(t, errors.Join(schedule.Fill(device, plan, batch), plan.Start(), plan.Download()))
	names, results = []string{"the output"}, make([][]float32, 1)
	for row := range rows {
		results[0] = append(results[0], graph.Row[float32](plan, out, row)...)
	}
	for _, p := range params {
		names, results = append(names, p.Name+"'s gradient"), append(results, testkit.Must(state.Gradient(p))(t))
	}
	return names, results
}
