package kerneltest

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func rotateCases(l *list) {
	add := func(rows extent, heads kernels.Heads, inverse bool, variants ...variant) {
		l.add(fmt.Sprintf("R%v,%s%s", rows, headsName(heads), flags("inverse", inverse)), func(r *rig) { rotate(r, rows, heads, inverse) }, variants...)
	}
	for _, heads := range []kernels.Heads{
		{Count: 3, Size: 25, Stride: 32}, {Count: 1, Size: 50, Stride: 56}, {Count: 40, Size: 128, Stride: 128}, {Count: 2, Size: 256, Stride: 256},
		{Count: 5, Size: 5, Stride: 6}, {Count: 7, Size: 2, Stride: 2}, {Count: 3, Size: 1, Stride: 8},
	} {
		add(partial(21, 30), heads, false, padded, odd)
		add(whole(9), heads, true)
	}
	for _, rows := range liveExtents {
		add(rows, normHeads[0], l.coin(), padded, replayed)
	}
}

func rotate(r *rig, rows extent, heads kernels.Heads, inverse bool) {
	const base, longest = 10000, 8192
	x, positions := r.normal(rows.live, heads.Count*heads.Size, 1), r.ids(rows.live, longest, false)
	args := kernels.Rotate{
		X: r.input("X", r.float, rows, spread(x, heads, math.NaN())), Out: r.output("Out", r.float, rows.capacity, heads.Cols()),
		Heads: heads, Positions: integers(r, "Positions", kernels.I32, rows.capacity, positions), Base: base, Inverse: inverse, Live: r.live(rows),
	}
	r.launch(func() error { return r.device.Rotate(args) })
	for i := 0; inverse && i < len(positions); i++ {
		positions[i] *= -1
	}
	exact, plain := twice(r, func(round reference.Rounding) matrix { return reference.Rotate(round, x, heads.Size, positions, base) })
	r.expectRows("Out", args.Out, reference.FirstRows(rows.live), heads, exact, r.bound(valueFactor, exact, plain))
}
