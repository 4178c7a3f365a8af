package loss

import (
	"cmp"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func factorsCases(l *rig.List) {
	add := func(s rig.Shape, items, negatives int, variants ...rig.Variant) {
		c := softmaxCase{Shape: s, items: items, negatives: negatives, temperature: 0.05, stray: l.Coin(), zeroItem: l.Coin()}
		l.Add(c, c.factored, variants...)
	}
	add(rig.Shape{Rows: rig.Partial(25, 40), Cols: 50}, 500, 9, rig.EveryVariant...)
	for _, cols := range []int{3, 8, 24, 128, 520} {
		add(rig.Shape{Rows: rig.Whole(30), Cols: cols}, 400, l.UpTo(20))
	}
	add(rig.Shape{Rows: rig.Whole(70), Cols: 16}, 40, 9) // too few items to factor
	add(rig.Shape{Rows: rig.Partial(0, 8), Cols: 16}, 100, 7)
}

// factored checks the gradient that a backward pass with factors leaves, once they are expanded.
func (c softmaxCase) factored(r *rig.Rig) {
	const weightsPerRow = 4
	forward, host := c.setUp(r)
	dScores := host.Forward(reference.Exact).DScores.Map(reference.F32)
	forward.DScores = r.Input("DScores", kernels.F32, c.Rows, dScores)
	dTable, start := r.Accumulator("DTable", c.items, c.Cols, 0)
	empty := r.Normal(1, weightsPerRow*c.items, 0)
	rows := kernels.SparseRows{IDs: r.Blank("IDs", kernels.I32, 1, c.items), Values: dTable, Factors: kernels.Factors{
		Weights: r.Fill(r.Output("Weights", kernels.F32, 1, empty.Cols), 1, empty), Tokens: r.Output("Tokens", kernels.I32, 1, c.items),
		Queries: r.Input("the copy of Queries", r.Float, c.Rows, host.Queries),
	}}
	backward := kernels.SampledSoftmaxBackward{
		SampledSoftmax: forward, DTable: dTable, Factors: rows.Factors, FirstFactored: rig.Integers(r, "FirstFactored", kernels.I32, 1, []int{r.Random.IntN(2) * c.items / 4}),
	}
	r.Launch(func() error {
		return cmp.Or(r.Device.SampledSoftmaxBackward(backward), r.Device.ExpandRows(kernels.ExpandRows{Rows: rows, Table: forward.Table}))
	})
	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.Matrix { return host.Backward(round, dScores) })
	r.ExpectSum("DTable", dTable, start, exact, r.Bound(rig.GradientFactor, exact, plain))
	r.Expect("Weights", rows.Factors.Weights, 1, empty, 0)
}
