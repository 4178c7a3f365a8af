package fold

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// attentionCase is attention of one sequence, and the gated norm of its result. With few queries and many keys, a GPU splits its jobs.
type attentionCase struct {
	rows            rig.Extent
	keys            int
	heads           kernels.Heads
	within, dropout bool
}

func attentionCases(l *rig.List) {
	add := func(c attentionCase, variants ...rig.Variant) {
		l.Add(fmt.Sprintf("R%v,K%d,%s%s", c.rows, c.keys, rig.HeadsName(c.heads), rig.Flags("within", c.within, "dropout", c.dropout)), c.run, variants...)
	}
	add(attentionCase{rig.Partial(9, 32), 520, rig.TightHeads(4, 128), true, false}, rig.Padded, rig.Replayed, rig.Odd)
	add(attentionCase{rig.Whole(3), 4100, rig.PaddedHeads(1, 100), true, false})
	add(attentionCase{rig.Partial(0, 8), 520, rig.TightHeads(2, 128), false, false})
	for range rig.RandomCases / 2 {
		c := attentionCase{rows: l.AnyExtent(20), keys: 512 + l.UpTo(100), heads: rig.PaddedHeads(l.UpTo(7), 64+l.UpTo(64)), within: l.Coin()}
		c.dropout = !c.within && l.Coin()
		add(c, rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
	}
}

func (c attentionCase) run(r *rig.Rig) {
	heads, cols := c.heads, c.heads.Cols()
	drawn := func(name string, dtype kernels.DType, rows rig.Extent) (kernels.Tensor, reference.Matrix) {
		values := r.Normal(rows.Live, heads.Count*heads.Size, 1)
		return r.Input(name, dtype, rows, rig.Spread(values, heads, math.NaN())), values
	}
	batch := kernels.Batch{Queries: rig.Slots([]int{c.rows.Live}, 0, 0), Keys: rig.Slots([]int{c.keys}, 0, 0), Mask: kernels.Mask{Causal: true}}
	capacity := kernels.Capacity{Sequences: 1, Queries: c.rows.Capacity, Keys: c.keys}
	words, err := r.Device.AppendSchedule(nil, capacity, batch)
	r.OK(err)
	attention := kernels.HSTU{
		Heads: heads, Alpha: 0.125, Scale: 1.0 / 64,
		Schedule: kernels.Schedule{Capacity: capacity, Words: rig.Integers(r, "Schedule", kernels.I32, r.Device.ScheduleLen(capacity), words)},
	}
	host := reference.HSTU{Heads: heads.Count, Batch: batch, Alpha: float64(attention.Alpha), Scale: float64(attention.Scale)}
	attention.Q, host.Q = drawn("Q", r.Float, c.rows)
	attention.K, host.K = drawn("K", r.Float, rig.Whole(c.keys))
	attention.V, host.V = drawn("V", r.Float, rig.Whole(c.keys))

	norm := kernels.AffineNorm{Eps: 1e-6, Heads: heads, Out: r.Output("Out", r.Float, c.rows.Capacity, 3*cols), Live: r.Live(c.rows)}
	hostNorm, outHeads := reference.AffineNorm{Norm: reference.Norm{Eps: float64(norm.Eps)}}, heads
	outHeads.Count *= 3
	norm.Gate, hostNorm.Gate = drawn("Gate", r.Float, c.rows)
	norm.Weight, hostNorm.Weight = drawn("Weight", kernels.F32, rig.Whole(1))
	if c.dropout {
		norm.Dropout, hostNorm.Dropout = r.Dropout(0.2, c.rows)
		hostNorm.Dropout.Heads = outHeads
	}
	if norm.X = norm.Out.SliceCols(cols, cols); !c.within {
		norm.X = r.Output("X", r.Float, c.rows.Capacity, cols)
	}
	attention.Out = norm.X
	r.Launch(func() error { return r.Device.Chain(kernels.Chain{Links: []kernels.Link{{Op: attention}, {Op: norm}}}) })

	rows := reference.FirstRows(c.rows.Live)
	attended, plainAttended := rig.Twice(r, func(round reference.Rounding) reference.Matrix { return host.Forward(round, rows) })
	r.ExpectRows("X", norm.X, rows, heads, attended, r.Bound(rig.ValueFactor, attended, plainAttended))
	hostNorm.X = attended
	exact := hostNorm.Forward(reference.Exact)
	hostNorm.X = plainAttended
	r.ExpectRows("Out", norm.Out, rows, outHeads, exact, r.Bound(rig.ValueFactor, exact, hostNorm.Forward(rig.Rounding(r.Float))))
}
