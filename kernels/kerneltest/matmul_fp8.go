package kerneltest

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/golden"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// scaling is the blocks of A and B.
type scaling struct{ a, b kernels.Block }

var (
	blockScaling = scaling{kernels.Block1x128, kernels.Block128x128}
	rowScaling   = scaling{kernels.BlockRow, kernels.BlockRow}
	scalings     = []scaling{blockScaling, rowScaling, {kernels.Block128x128, kernels.Block128x128}, {kernels.Block256x256, kernels.Block256x256}}
)

type matMulFP8Case struct {
	scaling  scaling
	m        extent
	n, k     int
	epilogue epilogue
	zeros    bool // A is all zero
}

func (c matMulFP8Case) String() string {
	return fmt.Sprintf("%s,M%v,N%d,K%d%v%s", blockName(c.scaling.a), c.m, c.n, c.k, c.epilogue, flags("zeros", c.zeros))
}

// accumulateCase is the form of a weight gradient.
type accumulateCase struct {
	m, n int
	k    extent
}

func (c accumulateCase) String() string { return fmt.Sprintf("accumulate,M%d,N%d,K%v", c.m, c.n, c.k) }

func matMulFP8Cases(l *list) {
	add := func(c matMulFP8Case, variants ...variant) { l.add(c, c.run, variants...) }
	accumulate := func(c accumulateCase, variants ...variant) { l.add(c, c.run, variants...) }
	for _, s := range scalings {
		add(matMulFP8Case{scaling: s, m: whole(128), n: 128, k: 128})
		add(matMulFP8Case{scaling: s, m: whole(300), n: 300, k: 600})
		add(matMulFP8Case{scaling: s, m: whole(1), n: 1, k: 1})
		add(matMulFP8Case{scaling: s, m: whole(1), n: 3416, k: 50, epilogue: epilogue{bias: true}})
		add(matMulFP8Case{scaling: s, m: whole(7), n: 200, k: 576, epilogue: epilogue{bias: true}})
		add(matMulFP8Case{scaling: s, m: whole(20), n: 136, k: 2100, epilogue: fullEpilogue})
		add(matMulFP8Case{scaling: s, m: whole(70), n: 140, k: 300, zeros: true})
		add(matMulFP8Case{scaling: s, m: partial(150, 300), n: 51, k: 270, epilogue: fullEpilogue}, everyVariant...)
	}
	for _, s := range scalings[:2] {
		add(matMulFP8Case{scaling: s, m: whole(20000), n: 520, k: 40})
		add(matMulFP8Case{scaling: s, m: partial(40001, 40960), n: 40, k: 900, epilogue: fullEpilogue})
		for _, e := range deepEpilogues {
			add(matMulFP8Case{scaling: s, m: partial(900, 1100), n: 301, k: 1200, epilogue: e})
		}
		for _, rows := range liveExtents {
			add(matMulFP8Case{scaling: s, m: rows, n: 136, k: 144})
		}
		for _, e := range epilogues {
			add(matMulFP8Case{scaling: s, m: partial(150, 300), n: 200, k: 50, epilogue: e})
		}
	}
	for i, edge := range tileEdges {
		n, k := tileEdges[(i+4)%len(tileEdges)], tileEdges[(i+8)%len(tileEdges)]
		add(matMulFP8Case{scaling: blockScaling, m: whole(edge), n: n, k: k})
		add(matMulFP8Case{scaling: scalings[1+i%3], m: whole(edge), n: n, k: k})
		accumulate(accumulateCase{edge, n, whole(k)})
	}
	for _, rows := range liveExtents {
		accumulate(accumulateCase{136, 72, rows})
	}
	accumulate(accumulateCase{50, 101, partial(150, 300)}, everyVariant...)
	accumulate(accumulateCase{40, 72, partial(6001, 8192)})
	accumulate(accumulateCase{1500, 1700, whole(20)})
	for range randomCases {
		s, e := scalings[l.random.IntN(len(scalings))], epilogues[l.random.IntN(len(epilogues))]
		add(matMulFP8Case{scaling: s, m: l.anyExtent(400), n: l.upTo(300), k: l.upTo(400), epilogue: e}, l.anyVariant())
		accumulate(accumulateCase{l.upTo(200), l.upTo(200), l.anyExtent(400)}, l.anyVariant())
	}
	l.add("DeepGEMM", multiplyGolden)
}

func (c matMulFP8Case) run(r *rig) {
	distinct := c.m.live
	if c.scaling.a.Rows == 1 {
		distinct = min(distinct, period)
	}
	x, size := r.uneven(distinct, c.k), 1/math.Sqrt(float64(c.k))
	if c.zeros {
		clear(x.Data)
	}
	a := reference.Quantize(x, c.scaling.a, 0)
	b := reference.Quantize(r.uneven(c.n, c.k).Map(func(value float64) float64 { return value * size }), c.scaling.b, 0)
	c.check(r, a, b, reference.Product(a.Values(), b.Values()))
}

func (c matMulFP8Case) check(r *rig, a, b reference.Quantized, product matrix) {
	args := kernels.MatMulFP8{A: r.quantizedInput("A", a, c.m, c.k), B: r.quantizedInput("B", b, whole(c.n), c.k), Live: r.live(c.m)}
	c.epilogue.run(r, c.m, product, func(out kernels.Tensor, e kernels.Epilogue) error {
		args.C, args.Epilogue = out, e
		return r.device.MatMulFP8(args)
	})
}

func (c accumulateCase) run(r *rig) {
	operand := func(rows int) reference.Quantized {
		return reference.Quantize(resized(r.uneven(rows, c.k.live), rows, zeroedUpTo(c.k)), kernels.Block1x128, 0)
	}
	a, b := operand(c.m), operand(c.n)
	sum, start := r.accumulator("C", c.m, c.n, 1)
	args := kernels.MatMulFP8{
		A: r.quantizedInput("A", a, whole(c.m), c.k.capacity), B: r.quantizedInput("B", b, whole(c.n), c.k.capacity),
		C: sum, Accumulate: true, Live: r.live(c.k),
	}
	r.launch(func() error { return r.device.MatMulFP8(args) })
	product := reference.Product(a.Values(), b.Values())
	r.expectSum("C", sum, start, product, r.bound(valueFactor, product, product.Map(reference.BF16)))
}

func (r *rig) quantizedInput(name string, q reference.Quantized, rows extent, cols int) kernels.Quantized {
	scaleRows, scaleCols := q.Block.Grid(rows.capacity, cols)
	liveScaleRows, _ := q.Block.Grid(rows.live, cols)
	return kernels.Quantized{
		Codes:  r.fill(r.blank(name+".Codes", kernels.E4M3, rows.capacity, cols), rows.live, q.Codes),
		Scales: r.fill(r.blank(name+".Scales", kernels.F32, scaleRows, scaleCols), liveScaleRows, q.Scales),
		Block:  q.Block,
	}
}

func multiplyGolden(r *rig) {
	tensors, err := golden.FP8()
	if !r.ok(err) {
		return
	}
	a := reference.Quantized{Codes: tensors["x_codes"], Scales: tensors["x_scales"], Block: kernels.Block1x128}
	b := reference.Quantized{Codes: tensors["w_codes"], Scales: tensors["w_scales"], Block: kernels.Block128x128}
	matMulFP8Case{m: whole(a.Codes.Rows), n: b.Codes.Rows, k: a.Codes.Cols}.check(r, a, b, tensors["product"])
}
