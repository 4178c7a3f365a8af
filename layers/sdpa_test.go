package layers

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/layers/graph"
)

type sdpaCase struct {
	SDPA
	batch             kernels.Batch
	bias              denseSource
	biasShape         [4]int
	visible, training bool
	remembers         bool
}

func sdpaCases() map[string]sdpaCase {
	two, causal := PaddedHeads(2, 32), kernels.Mask{Causal: true}
	whole := kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, 100, 100, 101, 120}}, Mask: causal}
	apart := kernels.Batch{
		Queries: kernels.Slots{Offsets: []int32{0, 75, 80, 100}, Lengths: []int32{71, 0, 20}},
		Keys:    kernels.Slots{Offsets: []int32{0, 100, 105, 110}, Lengths: []int32{99, 3, 4}}, Mask: causal,
	}
	cached := apart
	cached.Pages = kernels.Pages{Offsets: []int32{0, 0, 2, 4}, IDs: []int32{5, 1, 2, 0}, Lengths: []int32{0, 64, 40}}
	dropping := SDPA{Heads: two, Dropout: Dropout{Rate: 0.3, Stream: 7}}
	return map[string]sdpaCase{
		"causal":                    {SDPA: SDPA{Heads: PaddedHeads(2, 25), Scale: 0.3}, batch: whole},
		"grouped and value heads":   {SDPA: SDPA{Heads: PaddedHeads(4, 16), ValueHeads: PaddedHeads(4, 20), KeyHeads: 2}, batch: apart},
		"dropout":                   {SDPA: dropping, batch: whole, training: true},
		"no dropout without keys":   {SDPA: dropping, batch: whole},
		"learned bias":              {SDPA: SDPA{Heads: two}, batch: apart, bias: denseParameter, biasShape: [4]int{1, 2, 71, 99}},
		"computed bias and visible": {SDPA: SDPA{Heads: two}, batch: apart, bias: denseComputed, biasShape: [4]int{5, 1, 1, 99}, visible: true},
		"given bias":                {SDPA: SDPA{Heads: two}, batch: apart, bias: denseGiven, biasShape: [4]int{1, 1, 71, 43}},
		"cache":                     {SDPA: SDPA{Heads: two, KeyHeads: 1}, batch: cached},
		"remembered cache":          {SDPA: SDPA{Heads: two}, batch: cached, remembers: true},
	}
}

const sdpaQueries, sdpaKeys = 128, 136

// options adds dropout, the bias and the mask to the layer's inputs and to the reference.
func (c sdpaCase) options(r *hstuRig, in *SDPAInputs, host *reference.SDPA) *Trainable {
	if c.training {
		host.Dropout = reference.Dropout{Rate: c.Dropout.Rate, Random: reference.Random{Stream: c.Dropout.Stream}}
		host.Dropout.Keys, in.Keys = r.times("keys", sdpaQueries)
	}
	if c.visible {
		shown, tensor := make([]byte, 2*99), testkit.Must(kernels.NewTensor(r.device, kernels.Bool, 2, 99))(r.t)
		host.Visible = reference.Broadcast{Sequences: 1, Heads: 2, Queries: 1, Values: reference.Generate(2, 99, func(row, col int) float64 {
			shown[row*99+col] = byte(r.random.IntN(2))
			return float64(shown[row*99+col])
		})}
		testkit.Check(r.t, kernels.Upload(r.device, tensor, shown))
		in.Visible = Broadcast{Values: r.External("visible", tensor), Sequences: 1, Heads: 2, Queries: 1}
	}
	if c.bias == 0 {
		return nil
	}
	shape := c.biasShape
	values, cols := r.draw(shape[0]*shape[1]*shape[2], shape[3]), Width(shape[3])
	host.Bias = reference.Broadcast{Values: values, Sequences: shape[0], Heads: shape[1], Queries: shape[2]}
	in.Bias = Broadcast{Sequences: shape[0], Heads: shape[1], Queries: shape[2]}
	switch c.bias {
	case denseComputed:
		in.Bias.Values = r.computed("bias", r.tensor(values, cols, nil))
	case denseGiven:
		in.Bias.Values = r.External("bias", r.tensor(values, cols, nil))
	case denseParameter:
		in.Bias.Learned = NewMatrix("bias", Width(values.Rows), cols, nil)
		state := testkit.Must(NewTrainable(r.device, []*Param{in.Bias.Learned}, TrainOptions{}))(r.t)
		testkit.Check(r.t, state.Set(in.Bias.Learned, narrowed(values)))
		return state
	}
	return nil
}

func (c sdpaCase) run(t *testing.T, device kernels.Device) {
	r := &hstuRig{t, graph.NewBuilder(device.Info()), device, rand.New(rand.NewPCG(7, 8)), map[string]*graph.Value{}}
	capacity := kernels.Capacity{Sequences: 5, Queries: sdpaQueries, Keys: sdpaKeys, Longest: 100, Backward: c.batch.Pages.IDs == nil}
	outHeads, keySlots := cmp.Or(c.ValueHeads, c.Heads), c.batch.Keys
	if keySlots.Offsets == nil {
		keySlots = c.batch.Queries
	}
	count := cmp.Or(c.KeyHeads, c.Heads.Count)
	keyHeads, valueHeads := PaddedHeads(count, c.Heads.Size), PaddedHeads(count, outHeads.Size)
	host := reference.SDPA{
		Q: r.draw(sdpaQueries, logical(axis{c.Heads})), K: r.draw(sdpaKeys, logical(axis{keyHeads})), V: r.draw(sdpaKeys, logical(axis{valueHeads})),
		Heads: c.Heads.Count, KeyHeads: count, Batch: c.batch, Scale: cmp.Or(float64(c.Scale), 1/math.Sqrt(float64(c.Heads.Size))),
	}
	usedQueries, usedKeys := hostGroups(c.batch.Queries, 0, sdpaQueries), hostGroups(keySlots, 0, sdpaKeys)
	q := r.computed("q", r.tensor(host.Q, c.Heads, usedQueries))
	k, v := r.computed("k", r.tensor(host.K, keyHeads, usedKeys)), r.computed("v", r.tensor(host.V, valueHeads, usedKeys))
	var in SDPAInputs
	if !capacity.Backward {
		capacity.CacheRows, capacity.PageSize, capacity.Pages = 192, 32, 6
		host.Cache = reference.Cache{K: r.draw(192, logical(axis{keyHeads})), V: r.draw(192, logical(axis{valueHeads})), PageSize: 32}
		in.Cache = Cache{K: r.External("cached keys", r.tensor(host.Cache.K, keyHeads, nil)), V: r.External("cached values", r.tensor(host.Cache.V, valueHeads, nil))}
	}
	if cache := in.Cache; c.remembers {
		in.Cache, in.Remember = Cache{}, func(_ *graph.Builder, newK, newV, _ *graph.Value) Cache {
			if newK != k || newV != v {
				t.Error("Remember was not given k and v")
			}
			return cache
		}
	}
	in.Schedule = NewSchedule(r.Builder, "schedule", capacity, device.ScheduleLen(capacity))
	state, dOut := c.options(r, &in, &host), r.draw(sdpaQueries, logical(axis{outHeads}))
	out := r.copied(c.Forward(r.Builder, q, k, v, in), kernels.F32, func(list) list {
		return list{r.External("dOut", r.tensor(dOut, outHeads, usedQueries))}
	})
	if r.Output(out); capacity.Backward {
		r.Backward(out)
	}
	spy := &kerneltest.Spy{Device: device}
	plan := testkit.Must(r.Lower(graph.NewArena(spy)))(t)
	spy.Buffers = nil
	testkit.Check(t, errors.Join(
		in.Schedule.Fill(device, plan, kernels.Batch{}), plan.Start(), spy.PoisonArena(),
		in.Schedule.Fill(device, plan, c.batch), plan.Start(), plan.Download()))

	expect := func(name string, got []float32, want reference.Matrix) {
		if ofLargest, _ := testkit.Errors(got, narrowed(want)); !(ofLargest <= kerneltest.Bound(device, 1e-5, 4.0/256)) || want.Largest() == 0 {
			t.Errorf("%s is off by %.1e of its largest value, %v", name, ofLargest, want.Largest())
		}
	}
	rowsOf := func(value *graph.Value, heads kernels.Heads, rows int) (got []float32) {
		for index := range rows * heads.Count {
			got = append(got, graph.Row[float32](plan, value, index/heads.Count)[index%heads.Count*heads.Stride:][:heads.Size]...)
		}
		return got
	}
	queries, keys := reference.FirstRows(int(slices.Max(c.batch.Queries.Offsets))), reference.FirstRows(int(slices.Max(keySlots.Offsets)))
	forward := host.Forward(reference.Exact, queries)
	expect("out", rowsOf(out, outHeads, len(queries)), forward.Out)
	if !capacity.Backward {
		return
	}
	want := host.Backward(reference.Exact, queries, keys, forward, dOut)
	expect("dq", rowsOf(r.gradients["q"], c.Heads, len(queries)), want.DQ)
	expect("dk", rowsOf(r.gradients["k"], keyHeads, len(keys)), want.DK)
	expect("dv", rowsOf(r.gradients["v"], valueHeads, len(keys)), want.DV)
	switch c.bias {
	case denseComputed:
		expect("the bias's gradient", rowsOf(r.gradients["bias"], Width(want.DBias.Cols), want.DBias.Rows), want.DBias)
	case denseParameter:
		expect("the learned bias's gradient", testkit.Must(state.Gradient(in.Bias.Learned))(t), want.DBias)
	}
}

func TestSDPAForwardAndGradients(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for name, c := range sdpaCases() {
			t.Run(name, func(t *testing.T) { c.run(t, device) })
		}
	})
}

func TestSDPARefusals(t *testing.T) {
	type use struct {
		layer    SDPA
		in       SDPAInputs
		capacity kernels.Capacity
		row      Broadcast
	}
	for cause, spoil := range map[string]func(*use){
		"key heads that divides": func(u *use) { u.layer.KeyHeads = 3 },
		"other widths":           func(u *use) { u.layer.KeyHeads = 1 },
		"other numbers of rows":  func(u *use) { u.capacity.Queries++ },
		"not both":               func(u *use) { u.in.Bias = u.row; u.in.Bias.Learned = NewMatrix("bias", Width(1), Width(4), nil) },
		"a float bias":           func(u *use) { u.in.Bias = u.row; u.in.Bias.Heads = 2 },
		"a Bool mask":            func(u *use) { u.in.Visible = u.row },
		"a cache exactly when":   func(u *use) { u.in.Cache.K = u.row.Values },
		"has no backward pass":   func(u *use) { u.capacity.CacheRows, u.in.Cache = 8, Cache{K: u.row.Values, V: u.row.Values} },
		"Capacity.Backward":      func(u *use) { u.capacity.Backward = false },
	} {
		b := graph.NewBuilder(kernels.Info{Float: kernels.F32})
		u := use{
			layer: SDPA{Heads: PaddedHeads(2, 8)}, capacity: kernels.Capacity{Sequences: 1, Queries: 4, Keys: 4, Backward: true},
			row: Broadcast{Values: b.Input("row", kernels.F32, 4), Sequences: 1, Heads: 1, Queries: 1},
		}
		spoil(&u)
		u.in.Schedule = NewSchedule(b, "schedule", u.capacity, 1)
		x := b.Parameter("x", kernels.Tensor{Type: kernels.F32, Rows: 4, Cols: 16})
		b.Backward(u.layer.Forward(b, x, x, x, u.in))
		_, err := b.Lower(nil)
		kerneltest.Refused(t, err, cause)
	}
}
