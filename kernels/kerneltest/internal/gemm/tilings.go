package gemm

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// TilingCases lists, for each kind of product, a few that between them take every path through a tile.
// All are deep enough for eight unequal splits of K.
var TilingCases = map[string]func(*rig.List){
	"nt":    func(l *rig.List) { floatTilingCases(l, kernels.NT) },
	"nn":    func(l *rig.List) { floatTilingCases(l, kernels.NN) },
	"block": func(l *rig.List) { fp8TilingCases(l, blockScaling, scalings[3]) },
	"row":   func(l *rig.List) { fp8TilingCases(l, rowScaling, rowScaling) },
	"tn": func(l *rig.List) {
		c := matMulCase{layout: kernels.TN, rows: rig.Partial(700, 900), n: 301, inner: 270}
		l.Add(c, c.run)
	},
	"gradient": func(l *rig.List) {
		c := accumulateCase{150, 141, rig.Partial(1300, 1500)}
		l.Add(c, c.run)
	},
}

var tilingShapes = []struct {
	rows     rig.Extent
	n        int
	epilogue epilogue
}{
	{rig.Partial(210, 400), 523, epilogue{bias: true}}, // stored during the next tile, with dead tiles
	{rig.Whole(200), 301, fullEpilogue},                // tiles that are not of full height
	{rig.Whole(17), 264, epilogue{bias: true, silu: true, residual: true, inPlace: true}},
}

func floatTilingCases(l *rig.List, layout kernels.Layout) {
	for _, s := range tilingShapes {
		c := matMulCase{layout, s.rows, s.n, 700, false, s.epilogue}
		l.Add(c, c.run)
	}
	c := matMulCase{layout: layout, rows: rig.Partial(70, 150), n: 259, inner: 520, f32: true}
	l.Add(c, c.run, rig.Replayed)
}

func fp8TilingCases(l *rig.List, scalings ...scaling) {
	for i, s := range tilingShapes {
		c := matMulFP8Case{scaling: scalings[i%len(scalings)], m: s.rows, n: s.n, k: 1350, epilogue: s.epilogue}
		l.Add(c, c.run)
	}
}
