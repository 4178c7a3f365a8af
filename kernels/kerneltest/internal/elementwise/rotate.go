package elementwise

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func rotateCases(l *rig.List) {
	add := func(rows rig.Extent, heads kernels.Heads, inverse bool, variants ...rig.Variant) {
		l.Add(fmt.Sprintf("R%v,%s%s", rows, rig.HeadsName(heads), rig.Flags("inverse", inverse)), func(r *rig.Rig) { rotate(r, rows, heads, inverse) }, variants...)
	}
	for _, heads := range []kernels.Heads{
		{Count: 3, Size: 25, Stride: 32}, {Count: 1, Size: 50, Stride: 56}, {Count: 40, Size: 128, Stride: 128}, {Count: 2, Size: 256, Stride: 256},
		{Count: 5, Size: 5, Stride: 6}, {Count: 7, Size: 2, Stride: 2}, {Count: 3, Size: 1, Stride: 8},
	} {
		add(rig.Partial(21, 30), heads, false, rig.Padded, rig.Odd)
		add(rig.Whole(9), heads, true)
	}
	for _, rows := range rig.LiveExtents {
		add(rows, rig.NormHeads[0], l.Coin(), rig.Padded, rig.Replayed)
	}
}

func rotate(r *rig.Rig, rows rig.Extent, heads kernels.Heads, inverse bool) {
	const base, longest = 10000, 8192
	x, positions := r.Normal(rows.Live, heads.Count*heads.Size, 1), r.IDs(rows.Live, longest, false)
	args := kernels.Rotate{
		X: r.Input("X", r.Float, rows, rig.Spread(x, heads, math.NaN())), Out: r.Output("Out", r.Float, rows.Capacity, heads.Cols()),
		Heads: heads, Positions: rig.Integers(r, "Positions", kernels.I32, rows.Capacity, positions), Base: base, Inverse: inverse, Live: r.Live(rows),
	}
	r.Launch(func() error { return r.Device.Rotate(args) })
	for i := 0; inverse && i < len(positions); i++ {
		positions[i] *= -1
	}
	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.Matrix {
		return reference.Rotate(round, x, heads.Size, positions, base)
	})
	r.ExpectRows("Out", args.Out, reference.FirstRows(rows.Live), heads, exact, r.Bound(rig.ValueFactor, exact, plain))
}
