package cpu

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/kernels"
)

func open(t testing.TB, threads int) *device {
	d := newDevice(threads)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig makes seeded tensors on a device.
type rig struct {
	testing.TB
	*device
	random  *rand.Rand
	tensors []kernels.Tensor
}

func newRig(t testing.TB, threads int) *rig {
	return &rig{TB: t, device: open(t, threads), random: rand.New(rand.NewPCG(1, 2))}
}

func filled[E kernels.Element](r *rig, dtype kernels.DType, rows, cols int, value func(i int) E) kernels.Tensor {
	t, err := kernels.NewTensor(r.device, dtype, rows, cols)
	must(r, err)
	values := make([]E, rows*cols)
	for i := range values {
		values[i] = value(i)
	}
	must(r, kernels.Upload(r.device, t, values))
	r.tensors = append(r.tensors, t)
	return t
}

func (r *rig) normal(rows, cols int) kernels.Tensor {
	return filled(r, kernels.F32, rows, cols, func(int) float32 { return float32(r.random.NormFloat64()) / 4 })
}

func (r *rig) ids(rows, cols, below int) kernels.Tensor {
	return filled(r, kernels.I32, rows, cols, func(int) int32 { return int32(r.random.IntN(below)) })
}

func (r *rig) list(values ...int32) kernels.Tensor {
	return filled(r, kernels.I32, 1, len(values), func(i int) int32 { return values[i] })
}

// times rise by gaps that are log-uniform from a second to a month.
func (r *rig) times(n int) kernels.Tensor {
	var now int64
	return filled(r, kernels.I64, 1, n, func(int) int64 {
		now += int64(math.Pow(30*86400, r.random.Float64()))
		return now
	})
}

func (r *rig) dropout(rows int) kernels.Dropout {
	return kernels.Dropout{Rate: 0.2, Random: kernels.Random{Keys: r.times(rows)}}
}

func (r *rig) schedule(capacity kernels.Capacity, batch kernels.Batch) kernels.Schedule {
	schedule, err := kernels.NewSchedule(r.device, capacity, batch)
	must(r, err)
	return schedule
}

// workload is an operation on tensors that are ready, and its floating-point operations if they are counted.
type workload struct {
	name  string
	flops int
	run   func() error
}

func (r *rig) product(name string, layout kernels.Layout, m, n, k int, silu bool) workload {
	args := kernels.MatMul{Layout: layout, C: r.normal(m, n)}
	switch layout {
	case kernels.NT:
		args.A, args.B = r.normal(m, k), r.normal(n, k)
	case kernels.NN:
		args.A, args.B = r.normal(m, k), r.normal(k, n)
	case kernels.TN:
		args.A, args.B = r.normal(k, m), r.normal(k, n)
	}
	if silu {
		args.Epilogue = kernels.Epilogue{SiLU: true, Pre: r.normal(m, n)}
	}
	return workload{name, 2 * m * n * k, func() error { return r.MatMul(args) }}
}

// step lists the operations of a training step, and of a search, at the widths
// of the paper's small model.
func (r *rig) step(lengths []int) []workload {
	const width, items, negatives = 50, 3953, 128
	heads := kernels.Heads{Count: 2, Size: 25, Stride: 32}
	offsets, scores := []int32{0}, 0
	for i, length := range lengths {
		offsets = append(offsets, offsets[i]+int32(length))
		scores += heads.Count * length * (length + 1) / 2
	}
	users, rows, cols := len(lengths), int(offsets[len(lengths)]), heads.Cols()
	schedule := r.schedule(kernels.Capacity{Sequences: users, Queries: rows, Keys: rows, Backward: true},
		kernels.Batch{Queries: kernels.Slots{Offsets: offsets}, Mask: kernels.Mask{Causal: true}})

	uvqk, dUVQK, times := r.normal(rows, 4*cols), r.normal(rows, 4*cols), r.times(rows+1)
	attention := kernels.HSTUBackward{
		HSTU: kernels.HSTU{
			Q: uvqk.SliceCols(2*cols, cols), K: uvqk.SliceCols(3*cols, cols), V: uvqk.SliceCols(cols, cols), Out: r.normal(rows, cols),
			Heads: heads, Schedule: schedule, Alpha: 1, Scale: 1.0 / 211,
			Bias: kernels.RelativeBias{
				QueryTimes: times.SliceCols(1, rows), KeyTimes: times.SliceCols(0, rows),
				Position: r.normal(1, 421), Time: r.normal(1, kernels.TimeBuckets),
			},
		},
		DOut: r.normal(rows, cols), DQ: dUVQK.SliceCols(2*cols, cols), DK: dUVQK.SliceCols(3*cols, cols), DV: dUVQK.SliceCols(cols, cols),
		DPosition: r.normal(1, 421), DTime: r.normal(1, kernels.TimeBuckets),
	}
	norm := kernels.NormBackward{
		Norm: kernels.Norm{Eps: 1e-6, X: r.normal(rows, width), Out: r.normal(rows, width)},
		DOut: r.normal(rows, width), Residual: r.normal(rows, width), DX: r.normal(rows, width),
	}
	gated := kernels.NormBackward{
		Norm: kernels.Norm{
			Eps: 1e-6, Heads: heads, X: attention.Out, Gate: uvqk.SliceCols(0, cols), Dropout: r.dropout(rows), Out: r.normal(rows, cols),
		},
		DOut: r.normal(rows, cols), DX: r.normal(rows, cols), DGate: dUVQK.SliceCols(0, cols),
	}
	table := r.normal(items, width)
	embed := kernels.EmbedBackward{
		Embed: kernels.Embed{
			Items: kernels.Lookup{Table: table, IDs: r.ids(1, rows, items)}, Scale: 7,
			Positions: kernels.Lookup{Table: r.normal(211, width), IDs: r.ids(1, rows, 200)},
			Dropout:   gated.Dropout, Out: r.normal(rows, width),
		},
		DOut: norm.DOut, DItems: r.normal(items, width), DPositions: r.normal(211, width),
	}
	draw := kernels.SampleNegatives{Random: gated.Dropout.Random, Count: items, Out: r.ids(rows, negatives, items)}
	loss := kernels.SampledSoftmaxBackward{
		SampledSoftmax: kernels.SampledSoftmax{
			Queries: norm.X, Table: table, Positives: embed.Items.IDs, Negatives: draw.Out, Temperature: 0.05,
			Loss: r.normal(1, 1), DQueries: r.normal(rows, width), DScores: r.normal(rows, 1+negatives),
		},
		DTable: embed.DItems,
	}
	silu := kernels.SiLUBackward{Pre: uvqk, DOut: dUVQK, DPre: r.normal(rows, 4*cols)}
	sum := kernels.ColumnSum{X: norm.DOut, Sum: r.normal(1, width)}
	search := kernels.Search{Queries: r.normal(users, width), Items: table, First: 1, ExcludedOffsets: r.list(offsets...), Excluded: embed.Items.IDs}
	top := kernels.TopK{Search: search, IDs: r.ids(users, 10, 1), Scores: r.normal(users, 10)}
	rank := kernels.Rank{Search: search, Targets: r.ids(1, users, items), Ranks: r.ids(1, users, 1)}
	return []workload{
		{"Embed", 0, func() error { return r.Embed(embed.Embed) }},
		{"Norm", 0, func() error { return r.Norm(norm.Norm) }},
		r.product("Project", kernels.NT, rows, 4*cols, width, true),
		{"HSTU", 4 * heads.Size * scores, func() error { return r.HSTU(attention.HSTU) }},
		{"GatedNorm", 0, func() error { return r.Norm(gated.Norm) }},
		r.product("Output", kernels.NT, rows, width, cols, false),
		{"SampleNegatives", 0, func() error { return r.SampleNegatives(draw) }},
		{"SampledSoftmax", 0, func() error { return r.SampledSoftmax(loss.SampledSoftmax) }},
		{"SampledSoftmaxBackward", 0, func() error { return r.SampledSoftmaxBackward(loss) }},
		{"ColumnSum", 0, func() error { return r.ColumnSum(sum) }},
		r.product("OutputWeights", kernels.TN, width, cols, rows, false),
		{"GatedNormBackward", 0, func() error { return r.NormBackward(gated) }},
		{"HSTUBackward", 10 * heads.Size * scores, func() error { return r.HSTUBackward(attention) }},
		{"SiLUBackward", 0, func() error { return r.SiLUBackward(silu) }},
		r.product("ProjectInput", kernels.NN, rows, width, 4*cols, false),
		r.product("ProjectWeights", kernels.TN, 4*cols, width, rows, false),
		{"NormBackward", 0, func() error { return r.NormBackward(norm) }},
		{"EmbedBackward", 0, func() error { return r.EmbedBackward(embed) }},
		{"TopK", 2 * users * items * width, func() error { return r.TopK(top) }},
		{"Rank", 2 * users * items * width, func() error { return r.Rank(rank) }},
	}
}
