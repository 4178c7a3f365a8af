package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/weights"
)

// stuStack times STU layers alone, without dropout, over a batch that is on the device already.
type stuStack struct {
	layers.STUConfig
	depth         int
	lengths       []int
	backward, fp8 bool
	skipped       int // rows of the input before the first sequence
}

func stuBenchmarks() []Benchmark {
	forward := stuStack{STUConfig: layers.STUConfig{Dim: 512, Heads: 4, KeySize: 128, Divisor: 2048}, depth: 5, lengths: kerneltest.Jagged(128, 2048)}
	step, fp8 := forward, forward
	step.backward, fp8.fp8 = true, true
	const work = "5 STU layers, D 512, 4 heads; 128 × jagged 2048"
	return []Benchmark{
		{Case: "P1", Pass: "forward", work: work, run: forward.run},
		{Case: "P1", Pass: "step", work: work + ", forward and backward", run: step.run},
		{Case: "P1", Pass: "fp8", work: work + ", linear layers in FP8", run: fp8.run},
	}
}

// run checks the last sequence's output, or its input's gradient, against that sequence alone in f32 on the CPU.
func (s stuStack) run(ctx context.Context, device kernels.Device) (timed result, err error) {
	before := device.Allocated()
	got, err := s.compute(device, func(plan *graph.Plan) (err error) {
		timed, err = wallClock(ctx, device, before, plan.Run)
		return err
	})
	if err != nil {
		return result{}, err
	}
	alone, host, last := s, cpu.New(), len(s.lengths)-1
	alone.lengths, alone.skipped, alone.fp8 = s.lengths[last:], int(s.offsets()[last]), false
	want, err := alone.compute(host, (*graph.Plan).Run)
	if err = errors.Join(err, host.Close()); err != nil {
		return result{}, err
	}
	var miss, length float64
	for i, value := range want {
		miss, length = math.Hypot(miss, float64(got[i]-value)), math.Hypot(length, float64(value))
	}
	tolerance := 0.05
	if s.fp8 { // rounding to e4m3 adds about 0.035
		tolerance = 0.1
	}
	if !(miss <= tolerance*length) {
		return result{}, fmt.Errorf("the last sequence is off by %.1e in relative L2 from the CPU's result", miss/length)
	}
	return timed, nil
}

func (s stuStack) offsets() []int32 {
	offsets := []int32{0}
	for i, length := range s.lengths {
		offsets = append(offsets, offsets[i]+int32(length))
	}
	return offsets
}

// compute builds the plan, hands it to run, and returns the last sequence's rows of the result.
func (s stuStack) compute(device kernels.Device, run func(*graph.Plan) error) ([]float32, error) {
	memory, arena, b := layers.NewWeights(device), graph.NewArena(device), graph.NewBuilder(device.Info())
	defer memory.Free()
	defer arena.Free()
	stack, free, err := s.load(device, memory)
	defer free()
	if err != nil {
		return nil, err
	}
	offsets := s.offsets()
	rows := int(offsets[len(s.lengths)])
	input, err := s.input(device, memory, rows)
	if err != nil {
		return nil, err
	}
	capacity := kernels.Capacity{Sequences: len(s.lengths), Queries: rows, Keys: rows, Backward: s.backward}
	schedule := layers.NewSchedule(b, "schedule", capacity, device.ScheduleLen(capacity))
	h := b.Parameter("input", input)
	for _, layer := range stack {
		h = layer.Forward(b, h, layers.Tokens{Sequences: layers.Sequences{Schedule: schedule}}, nil)
	}
	checked := s.lastSequence(b, h, input)
	if s.backward {
		checked = s.lastSequence(b, b.Backward(checked)[0], input)
	}
	plan, err := b.Lower(arena)
	if err != nil {
		return nil, err
	}
	defer plan.Free()
	causal := kernels.Batch{Queries: kernels.Slots{Offsets: offsets}, Mask: kernels.Mask{Causal: true}}
	if err := errors.Join(schedule.Fill(device, plan, causal), plan.Upload()); err != nil {
		return nil, err
	}
	if err := errors.Join(run(plan), plan.Download()); err != nil {
		return nil, err
	}
	var values []float32
	for row := range checked.Rows {
		values = append(values, graph.Row[float32](plan, checked, row)...)
	}
	return values, nil
}

// lastSequence makes x's last rows an output. If that is taken as a loss, x gets the given gradient.
func (s stuStack) lastSequence(b *graph.Builder, x *graph.Value, gradient kernels.Tensor) *graph.Value {
	out := b.New(graph.Shape{Type: kernels.F32, Rows: s.lengths[len(s.lengths)-1], Cols: x.Cols})
	b.Apply(graph.Op{
		Name: "last sequence", In: []*graph.Value{x}, Out: []*graph.Value{out}, Wrt: []*graph.Value{x},
		Launch: func(f *graph.Frame) error {
			return f.Device.Copy(kernels.Copy{From: f.Tensor(x).SliceRows(x.Rows-out.Rows, out.Rows), To: f.Tensor(out)})
		},
		Backward: func([]*graph.Value) []*graph.Value { return []*graph.Value{b.External("gradient", gradient)} },
	})
	b.Output(out)
	return out
}

// input is normal, and repeats after a prime number of rows.
func (s stuStack) input(device kernels.Device, memory *layers.Weights, rows int) (kernels.Tensor, error) {
	const period = 1021
	values := layers.NewMatrix("", layers.Width(period), layers.Width(s.Dim), layers.Normal(1)).Draw(rand.New(rand.NewPCG(1, 0)))
	tensor, err := memory.NewTensor(device.Info().Float, rows, s.Dim)
	for row := 0; row < rows && err == nil; {
		first := (s.skipped + row) % period
		count := min(period-first, rows-row)
		err = kernels.Upload(device, tensor.SliceRows(row, count), values[first*s.Dim:][:count*s.Dim])
		row += count
	}
	return tensor, err
}

// load makes the same layers on any device.
func (s stuStack) load(device kernels.Device, memory *layers.Weights) (stack []*layers.STU, free func(), err error) {
	var params []*layers.Param
	for i := range s.depth {
		layer := layers.NewSTU(fmt.Sprint(i, "."), s.STUConfig)
		layer.UVQK.FP8, layer.Output.FP8 = s.fp8, s.fp8
		stack, params = append(stack, layer), append(params, layer.Params()...)
	}
	set, free := memory.Load, func() {}
	if s.backward {
		state, err := layers.NewTrainable(device, params, layers.TrainOptions{})
		if err != nil {
			return nil, free, err
		}
		set, free = state.Set, state.Free
	}
	random := rand.New(rand.NewPCG(2, 0))
	for _, p := range params {
		if values := p.Draw(random); s.fp8 && len(p.Shape()) == 2 {
			err = errors.Join(err, loadFP8(memory, p, values))
		} else {
			err = errors.Join(err, set(p, values))
		}
	}
	return stack, free, err
}

func loadFP8(memory *layers.Weights, p *layers.Param, values []float32) error {
	file := &weights.File{Tensors: map[string]weights.Tensor{}}
	if _, err := file.Put(p.Name, weights.E4M3, values, p.Shape()...); err != nil {
		return err
	}
	scales, err := file.Float32(p.Name + weights.ScaleSuffix)
	if err != nil {
		return err
	}
	return memory.LoadFP8(p, file.Tensors[p.Name].Data, scales)
}
