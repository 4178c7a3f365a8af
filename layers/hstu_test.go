package layers

import (
	"cmp"
	"errors"
	"maps"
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

type denseSource uint8

const (
	denseParameter denseSource = iota + 1
	denseComputed              // an input that gets a gradient
	denseGiven                 // an input that needs none
)

type hstuCase struct {
	heads, valueHeads kernels.Heads
	batch             kernels.Batch
	relative          bool
	dense             denseSource
	denseHeads        int
	fp8               Grouping
}

func hstuCases() map[string]hstuCase {
	two, causal := PaddedHeads(2, 32), kernels.Mask{Causal: true}
	whole := kernels.Slots{Offsets: []int32{0, 140, 140, 141, 200}}
	queries := kernels.Slots{Offsets: []int32{0, 135, 140, 150, 170}, Lengths: []int32{131, 0, 9, 20}}
	keys := kernels.Slots{Offsets: []int32{0, 150, 155, 160, 230}, Lengths: []int32{145, 3, 4, 70}}
	apart := kernels.Batch{Queries: queries, Keys: keys, Mask: causal}
	targets := kernels.Mask{Causal: true, Contexts: []int32{3, 0, 0, 1}, Targets: []int32{8, 0, 1, 5}, TargetGroup: 2}
	spans := slices.Repeat([]kernels.Span{{Start: 50, End: 130}, {Start: 0, End: 3}, {Start: 9, End: 20}}, 170)
	pages := kernels.Pages{Offsets: []int32{0, 0, 2, 3, 5}, IDs: []int32{5, 1, 2, 0, 4}, Lengths: []int32{0, 64, 1, 40}}
	return map[string]hstuCase{
		"causal":             {heads: PaddedHeads(2, 25), batch: kernels.Batch{Queries: whole, Mask: causal}, relative: true},
		"no mask":            {heads: PaddedHeads(1, 256), batch: kernels.Batch{Queries: whole}},
		"targets":            {heads: two, batch: kernels.Batch{Queries: whole, Mask: targets}},
		"spans":              {heads: two, batch: kernels.Batch{Queries: queries, Keys: keys, Mask: kernels.Mask{Spans: spans}}},
		"value heads":        {heads: PaddedHeads(2, 72), valueHeads: PaddedHeads(2, 20), batch: apart, relative: true},
		"dense parameter":    {heads: two, batch: apart, dense: denseParameter, denseHeads: 2, relative: true},
		"dense computed":     {heads: two, batch: apart, dense: denseComputed, denseHeads: 1},
		"dense given":        {heads: two, batch: apart, dense: denseGiven, denseHeads: 2},
		"cache":              {heads: two, batch: kernels.Batch{Queries: queries, Keys: keys, Pages: pages, Mask: causal}, relative: true},
		"fp8 by row":         {heads: two, batch: apart, fp8: ByRow},
		"fp8 by block":       {heads: two, valueHeads: PaddedHeads(2, 20), batch: apart, fp8: ByBlock, relative: true},
		"fp8 by head":        {heads: two, batch: kernels.Batch{Queries: queries, Mask: causal}, fp8: ByHead},
		"fp8 by sequence":    {heads: two, batch: apart, fp8: BySequence},
		"fp8 by tensor":      {heads: two, batch: apart, fp8: ByTensor},
		"fp8 and dense bias": {heads: two, batch: apart, fp8: ByBlock, dense: denseComputed, denseHeads: 2},
	}
}

// hstuRig builds a graph around the layer, with every operand drawn on the host too.
type hstuRig struct {
	t *testing.T
	*graph.Builder
	device    kernels.Device
	random    *rand.Rand
	gradients map[string]*graph.Value
}

// draw gives values whose size varies by row and along it, so that the grouping of FP8 shows.
func (r *hstuRig) draw(rows, cols int) reference.Matrix {
	return reference.Generate(rows, cols, func(row, col int) float64 {
		return reference.BF16(r.random.NormFloat64() * (0.2 + float64((row/40+2*col/cols)%3)/3))
	})
}

func narrowed(m reference.Matrix) []float32 {
	values := make([]float32, len(m.Data))
	for i, value := range m.Data {
		values[i] = float32(value)
	}
	return values
}

// tensor uploads m in heads, with NaN in their padding and in the rows that have no group.
func (r *hstuRig) tensor(m reference.Matrix, heads kernels.Heads, groups []int) kernels.Tensor {
	tensor := testkit.Must(kernels.NewTensor(r.device, r.Float(), m.Rows, heads.Cols()))(r.t)
	testkit.Check(r.t, kernels.Upload(r.device, tensor, narrowed(reference.Generate(m.Rows, heads.Cols(), func(row, col int) float64 {
		if col%heads.Stride >= heads.Size || groups != nil && groups[row] < 0 {
			return math.NaN()
		}
		return m.At(row, col/heads.Stride*heads.Size+col%heads.Stride)
	}))))
	return tensor
}

func (r *hstuRig) times(name string, count int) ([]int64, *graph.Value) {
	times := make([]int64, count)
	for i := range times {
		times[i] = r.random.Int64N(1 << r.random.IntN(30))
	}
	tensor := testkit.Must(kernels.NewTensor(r.device, kernels.I64, 1, count))(r.t)
	testkit.Check(r.t, kernels.Upload(r.device, tensor, times))
	return times, r.External(name, tensor)
}

func (r *hstuRig) copied(from *graph.Value, to kernels.DType, backward func(list) list) *graph.Value {
	out := r.New(graph.Shape{Type: to, Rows: from.Rows, Cols: from.Cols})
	r.Apply(graph.Op{Name: "copy", In: list{from}, Out: list{out}, Wrt: list{from}, Backward: backward, Launch: func(f *graph.Frame) error {
		return f.Device.Copy(kernels.Copy{From: f.Tensor(from), To: f.Tensor(out)})
	}})
	return out
}

// computed is a value in the arena whose gradient becomes an output.
func (r *hstuRig) computed(name string, tensor kernels.Tensor) *graph.Value {
	return r.copied(r.Parameter(name, tensor), tensor.Type, func(d list) list {
		r.gradients[name] = r.copied(d[0], kernels.F32, nil)
		r.Output(r.gradients[name])
		return list{r.gradients[name]}
	})
}

// hostGroups numbers the groups of rows up to a capacity, with −1 for unused rows.
func hostGroups(slots kernels.Slots, grouping Grouping, rows int) []int {
	groups := slices.Repeat([]int{-1}, rows)
	for _, s := range reference.Sequences(kernels.Batch{Queries: slots}) {
		for i := range s.Queries {
			groups[s.FirstQuery+i] = [...]int{ByRow: s.FirstQuery + i, ByBlock: 2*s.Index + i/128, ByHead: s.Index, BySequence: s.Index, ByTensor: 0}[grouping]
		}
	}
	return groups
}

func (c hstuCase) run(t *testing.T, device kernels.Device) {
	const queryRows, keyRows = 256, 240
	r := &hstuRig{t, graph.NewBuilder(device.Info()), device, rand.New(rand.NewPCG(5, 6)), map[string]*graph.Value{}}
	capacity := kernels.Capacity{Sequences: 5, Queries: queryRows, Keys: keyRows, Longest: 150, Spans: 3, Backward: c.batch.Pages.IDs == nil}
	if !capacity.Backward {
		capacity.CacheRows, capacity.PageSize, capacity.Pages = 192, 32, 6
	}
	layer := HSTU{Heads: c.heads, ValueHeads: c.valueHeads, Alpha: 0.25, Scale: 0.125, FP8: c.fp8}
	host := reference.HSTU{Heads: c.heads.Count, Batch: c.batch, Alpha: 0.25, Scale: 0.125}
	in := Sequences{Schedule: NewSchedule(r.Builder, "schedule", capacity, device.ScheduleLen(capacity))}
	valueHeads, keySlots := cmp.Or(c.valueHeads, c.heads), c.batch.Keys
	if keySlots.Offsets == nil {
		keySlots = c.batch.Queries
	}

	// The reference has the same quantised operands, so FP8's own error is not allowed for.
	operand := func(name string, m, scales *reference.Matrix, heads kernels.Heads, slots kernels.Slots, rows int) *graph.Value {
		*m = r.draw(rows, logical(axis{heads}))
		groups := hostGroups(slots, c.fp8, rows)
		value := r.computed(name, r.tensor(*m, heads, groups))
		if c.fp8 != 0 {
			*m, *scales = reference.QuantizeHeads(*m, heads.Count, groups, rows, c.fp8 == BySequence || c.fp8 == ByTensor)
			*m = m.Map(func(code float64) float64 { return reference.E4M3Value(byte(code)) })
		}
		return value
	}
	q := operand("q", &host.Q, &host.Scales.Q, c.heads, c.batch.Queries, queryRows)
	k := operand("k", &host.K, &host.Scales.K, c.heads, keySlots, keyRows)
	v := operand("v", &host.V, &host.Scales.V, valueHeads, keySlots, keyRows)

	params := map[*Param]reference.Matrix{}
	if c.relative {
		host.Bias.QueryTimes, in.QueryTimes = r.times("query times", queryRows)
		host.Bias.KeyTimes, in.KeyTimes = r.times("key times", keyRows)
		host.Bias.Position, host.Bias.Time = r.draw(1, 99), r.draw(1, kernels.TimeBuckets)
		layer.PositionBias, layer.TimeBias = NewVector("position", 99, nil), NewVector("time", kernels.TimeBuckets, nil)
		params[layer.PositionBias], params[layer.TimeBias] = host.Bias.Position, host.Bias.Time
	}
	longest := Width(capacity.Longest)
	host.DenseBias = reference.DenseBias{Values: r.draw(capacity.Sequences*c.denseHeads*longest.Size, longest.Size), Heads: c.denseHeads}
	switch values := host.DenseBias.Values; c.dense {
	case denseParameter:
		layer.DenseBias = NewMatrix("dense", Width(values.Rows), longest, nil)
		params[layer.DenseBias] = values
	case denseComputed:
		in.DenseBias = r.computed("dense", r.tensor(values, longest, nil))
	case denseGiven:
		in.DenseBias = r.External("dense", r.tensor(values, longest, nil))
	}
	if rows := capacity.CacheRows; rows > 0 {
		host.Cache = reference.Cache{K: r.draw(rows, logical(axis{c.heads})), V: r.draw(rows, logical(axis{valueHeads})), PageSize: capacity.PageSize}
		in.Cache.K = r.External("cached keys", r.tensor(host.Cache.K, c.heads, nil))
		in.Cache.V = r.External("cached values", r.tensor(host.Cache.V, valueHeads, nil))
		host.Cache.Times, in.Cache.Times = r.times("cached times", rows)
	}
	state := testkit.Must(NewTrainable(device, slices.Collect(maps.Keys(params)), TrainOptions{}))(t)
	for param, values := range params {
		testkit.Check(t, state.Set(param, narrowed(values)))
	}

	dOut := r.draw(queryRows, logical(axis{valueHeads}))
	out := r.copied(layer.Forward(r.Builder, q, k, v, in), kernels.F32, func(list) list {
		return list{r.External("dOut", r.tensor(dOut, valueHeads, hostGroups(c.batch.Queries, 0, queryRows)))}
	})
	r.Output(out)
	if capacity.Backward {
		r.Backward(out)
	}
	spy := &kerneltest.Spy{Device: device}
	plan := testkit.Must(r.Lower(graph.NewArena(spy)))(t)
	spy.Buffers = nil
	// The plan is recorded over an empty batch, and then replayed in an arena of NaN.
	testkit.Check(t, errors.Join(in.Schedule.Fill(device, plan, kernels.Batch{}), plan.Start(), spy.PoisonArena()))
	testkit.Check(t, errors.Join(in.Schedule.Fill(device, plan, c.batch), plan.Start(), plan.Download()))

	queries, keys := reference.FirstRows(int(slices.Max(c.batch.Queries.Offsets))), reference.FirstRows(int(slices.Max(keySlots.Offsets)))
	expect := func(name string, got []float32, want reference.Matrix) {
		// In bf16, a few roundings of the largest result. A GPU also rounds the weights of FP8 values to FP8.
		bound := kerneltest.Bound(device, 1e-5, 4.0/256)
		if c.fp8 != 0 && name == "out" && device.Info().FP8 {
			bound = 1.0 / 16
		}
		if ofLargest, _ := testkit.Errors(got, narrowed(want)); !(ofLargest <= bound) || want.Largest() == 0 {
			t.Errorf("%s is off by %.1e of its largest value, %v", name, ofLargest, want.Largest())
		}
	}
	expectOutput := func(name string, value *graph.Value, heads kernels.Heads, want reference.Matrix) {
		var got []float32
		for row := range want.Rows {
			for head := range slices.Chunk(graph.Row[float32](plan, value, row), heads.Stride) {
				got = append(got, head[:heads.Size]...)
			}
		}
		expect(name, got, want)
	}
	expectOutput("out", out, valueHeads, host.Forward(reference.Exact, queries))
	if !capacity.Backward {
		return
	}
	want := host.Backward(reference.Exact, queries, keys, dOut)
	expectOutput("dq", r.gradients["q"], c.heads, want.DQ)
	expectOutput("dk", r.gradients["k"], c.heads, want.DK)
	expectOutput("dv", r.gradients["v"], valueHeads, want.DV)
	if c.dense == denseComputed {
		expectOutput("the dense bias's gradient", r.gradients["dense"], longest, want.DDenseBias)
	}
	for param, gradient := range map[*Param]reference.Matrix{layer.PositionBias: want.DPosition, layer.TimeBias: want.DTime, layer.DenseBias: want.DDenseBias} {
		if param != nil {
			expect(param.Name+"'s gradient", testkit.Must(state.Gradient(param))(t), gradient)
		}
	}
}

func TestHSTUForwardAndGradients(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for name, c := range hstuCases() {
			t.Run(name, func(t *testing.T) { c.run(t, device) })
		}
	})
}

func TestHSTURefusals(t *testing.T) {
	type use struct {
		HSTU
		in       Sequences
		capacity kernels.Capacity
		spare    *graph.Value
	}
	cached := func(u *use) { u.capacity.CacheRows, u.in.Cache = 8, Cache{K: u.spare, V: u.spare} }
	table := NewVector("table", kernels.TimeBuckets, nil)
	for cause, spoil := range map[string]func(*use){
		"other widths":          func(u *use) { u.ValueHeads = PaddedHeads(1, 16) },
		"other numbers of rows": func(u *use) { u.capacity.Keys++ },
		"both bias tables":      func(u *use) { u.TimeBias = table },
		"times of queries":      func(u *use) { u.PositionBias, u.TimeBias = table, table },
		"not both":              func(u *use) { u.DenseBias, u.in.DenseBias = NewMatrix("dense", Width(4), Width(4), nil), u.spare },
		"a dense bias of":       func(u *use) { u.in.DenseBias = u.spare },
		"a cache exactly when":  func(u *use) { u.in.Cache.K = u.spare },
		"unknown FP8 grouping":  func(u *use) { u.FP8 = ByTensor + 1 },
		"FP8 with a cache":      func(u *use) { cached(u); u.FP8 = ByRow },
		"has no backward pass":  cached,
		"Capacity.Backward":     func(u *use) { u.capacity.Backward = false },
	} {
		b := graph.NewBuilder(kernels.Info{Float: kernels.F32})
		x := b.Parameter("x", kernels.Tensor{Type: kernels.F32, Rows: 4, Cols: 8})
		u := use{
			HSTU: HSTU{Heads: PaddedHeads(1, 8)}, spare: b.Input("spare", kernels.F32, 8),
			capacity: kernels.Capacity{Sequences: 1, Queries: 4, Keys: 4, Longest: 4, Backward: true},
		}
		spoil(&u)
		u.in.Schedule = NewSchedule(b, "schedule", u.capacity, 1)
		b.Backward(u.Forward(b, x, x, x, u.in))
		_, err := b.Lower(nil)
		kerneltest.Refused(t, err, cause)
	}
}
