package gemm

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/golden"
	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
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
	m        rig.Extent
	n, k     int
	epilogue epilogue
	zeros    bool // A is all zero
}

func (c matMulFP8Case) String() string {
	return fmt.Sprintf("%s,M%v,N%d,K%d%v%s", quantize.BlockName(c.scaling.a), c.m, c.n, c.k, c.epilogue, rig.Flags("zeros", c.zeros))
}

// accumulateCase is the form of a weight gradient.
type accumulateCase struct {
	m, n int
	k    rig.Extent
}

func (c accumulateCase) String() string { return fmt.Sprintf("accumulate,M%d,N%d,K%v", c.m, c.n, c.k) }

func matMulFP8Cases(l *rig.List) {
	add := func(c matMulFP8Case, variants ...rig.Variant) { l.Add(c, c.run, variants...) }
	accumulate := func(c accumulateCase, variants ...rig.Variant) { l.Add(c, c.run, variants...) }
	for _, s := range scalings {
		add(matMulFP8Case{scaling: s, m: rig.Whole(128), n: 128, k: 128})
		add(matMulFP8Case{scaling: s, m: rig.Whole(300), n: 300, k: 600})
		add(matMulFP8Case{scaling: s, m: rig.Whole(1), n: 1, k: 1})
		add(matMulFP8Case{scaling: s, m: rig.Whole(1), n: 3416, k: 50, epilogue: epilogue{bias: true}})
		add(matMulFP8Case{scaling: s, m: rig.Whole(7), n: 200, k: 576, epilogue: epilogue{bias: true}})
		add(matMulFP8Case{scaling: s, m: rig.Whole(20), n: 136, k: 2100, epilogue: fullEpilogue})
		add(matMulFP8Case{scaling: s, m: rig.Whole(520), n: 123, k: 6200, epilogue: fullEpilogue}) // a few rows past whole waves of two multiprocessors
		add(matMulFP8Case{scaling: s, m: rig.Whole(70), n: 140, k: 300, zeros: true})
		add(matMulFP8Case{scaling: s, m: rig.Partial(150, 300), n: 51, k: 270, epilogue: fullEpilogue}, rig.EveryVariant...)
	}
	for _, s := range scalings[:2] {
		add(matMulFP8Case{scaling: s, m: rig.Whole(20000), n: 520, k: 40})
		add(matMulFP8Case{scaling: s, m: rig.Partial(40001, 40960), n: 40, k: 900, epilogue: fullEpilogue})
		for _, e := range deepEpilogues {
			add(matMulFP8Case{scaling: s, m: rig.Partial(900, 1100), n: 301, k: 1200, epilogue: e})
		}
		for _, rows := range rig.LiveExtents {
			add(matMulFP8Case{scaling: s, m: rows, n: 136, k: 144})
		}
		for _, e := range epilogues {
			add(matMulFP8Case{scaling: s, m: rig.Partial(150, 300), n: 200, k: 50, epilogue: e})
		}
	}
	for i, edge := range rig.TileEdges {
		n, k := rig.TileEdges[(i+4)%len(rig.TileEdges)], rig.TileEdges[(i+8)%len(rig.TileEdges)]
		add(matMulFP8Case{scaling: blockScaling, m: rig.Whole(edge), n: n, k: k})
		add(matMulFP8Case{scaling: scalings[1+i%3], m: rig.Whole(edge), n: n, k: k})
		accumulate(accumulateCase{edge, n, rig.Whole(k)})
	}
	for _, rows := range rig.LiveExtents {
		accumulate(accumulateCase{136, 72, rows})
	}
	accumulate(accumulateCase{50, 101, rig.Partial(150, 300)}, rig.EveryVariant...)
	accumulate(accumulateCase{40, 72, rig.Partial(6001, 8192)})
	accumulate(accumulateCase{1500, 1700, rig.Whole(20)})
	for range rig.RandomCases {
		s, e := scalings[l.Random.IntN(len(scalings))], epilogues[l.Random.IntN(len(epilogues))]
		add(matMulFP8Case{scaling: s, m: l.AnyExtent(400), n: l.UpTo(300), k: l.UpTo(400), epilogue: e}, l.AnyVariant())
		accumulate(accumulateCase{l.UpTo(200), l.UpTo(200), l.AnyExtent(400)}, l.AnyVariant())
	}
	l.Add("DeepGEMM", multiplyGolden)
}

func (c matMulFP8Case) run(r *rig.Rig) {
	distinct := c.m.Live
	if c.scaling.a.Rows == 1 {
		distinct = min(distinct, rig.Period)
	}
	x, size := quantize.Uneven(r, distinct, c.k), 1/math.Sqrt(float64(c.k))
	if c.zeros {
		clear(x.Data)
	}
	a := reference.Quantize(x, c.scaling.a, 0)
	b := reference.Quantize(quantize.Uneven(r, c.n, c.k).Map(func(value float64) float64 { return value * size }), c.scaling.b, 0)
	c.check(r, a, b, reference.Product(a.Values(), b.Values()))
}

func (c matMulFP8Case) check(r *rig.Rig, a, b reference.Quantized, product reference.Matrix) {
	args := kernels.MatMulFP8{A: quantizedInput(r, "A", a, c.m, c.k), B: quantizedInput(r, "B", b, rig.Whole(c.n), c.k), Live: r.Live(c.m)}
	c.epilogue.run(r, c.m, product, func(out kernels.Tensor, e kernels.Epilogue) error {
		args.C, args.Epilogue = out, e
		return r.Device.MatMulFP8(args)
	})
}

func (c accumulateCase) run(r *rig.Rig) {
	operand := func(rows int) reference.Quantized {
		return reference.Quantize(rig.Resized(quantize.Uneven(r, rows, c.k.Live), rows, quantize.ZeroedUpTo(c.k)), kernels.Block1x128, 0)
	}
	a, b := operand(c.m), operand(c.n)
	sum, start := r.Accumulator("C", c.m, c.n, 1)
	args := kernels.MatMulFP8{
		A: quantizedInput(r, "A", a, rig.Whole(c.m), c.k.Capacity), B: quantizedInput(r, "B", b, rig.Whole(c.n), c.k.Capacity),
		C: sum, Accumulate: true, Live: r.Live(c.k),
	}
	r.Launch(func() error { return r.Device.MatMulFP8(args) })
	product := reference.Product(a.Values(), b.Values())
	r.ExpectSum("C", sum, start, product, r.Bound(rig.ValueFactor, product, product.Map(reference.BF16)))
}

func quantizedInput(r *rig.Rig, name string, q reference.Quantized, rows rig.Extent, cols int) kernels.Quantized {
	scaleRows, scaleCols := q.Block.Grid(rows.Capacity, cols)
	liveScaleRows, _ := q.Block.Grid(rows.Live, cols)
	return kernels.Quantized{
		Codes:  r.Fill(r.Blank(name+".Codes", kernels.E4M3, rows.Capacity, cols), rows.Live, q.Codes),
		Scales: r.Fill(r.Blank(name+".Scales", kernels.F32, scaleRows, scaleCols), liveScaleRows, q.Scales),
		Block:  q.Block,
	}
}

func multiplyGolden(r *rig.Rig) {
	tensors, err := golden.FP8()
	if !r.OK(err) {
		return
	}
	a := reference.Quantized{Codes: tensors["x_codes"], Scales: tensors["x_scales"], Block: kernels.Block1x128}
	b := reference.Quantized{Codes: tensors["w_codes"], Scales: tensors["w_scales"], Block: kernels.Block128x128}
	matMulFP8Case{m: rig.Whole(a.Codes.Rows), n: b.Codes.Rows, k: a.Codes.Cols}.check(r, a, b, tensors["product"])
}
