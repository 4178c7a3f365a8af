package gemm

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// epilogue says which parts follow a product.
type epilogue struct{ bias, silu, pre, residual, inPlace bool }

var (
	fullEpilogue = epilogue{bias: true, silu: true, pre: true, residual: true}
	epilogues    = []epilogue{
		{bias: true}, {silu: true}, {silu: true, pre: true}, {residual: true},
		{bias: true, residual: true, inPlace: true}, fullEpilogue,
	}
	// These go with products that are deep and tall enough for one tile's stores to overlap the next tile.
	deepEpilogues = []epilogue{{bias: true}, {residual: true}, fullEpilogue}
)

func (e epilogue) String() string {
	return rig.Flags("bias", e.bias, "silu", e.silu, "pre", e.pre, "residual", e.residual, "inPlace", e.inPlace)
}

// run makes C and the epilogue's tensors, launches multiply and checks what it wrote.
func (e epilogue) run(r *rig.Rig, rows rig.Extent, product reference.Matrix, multiply func(kernels.Tensor, kernels.Epilogue) error) {
	c := r.Output("C", r.Float, rows.Capacity, product.Cols)
	args, host := kernels.Epilogue{SiLU: e.silu}, reference.Epilogue{SiLU: e.silu}
	if e.bias {
		host.Bias = r.Normal(1, product.Cols, 1)
		args.Bias = r.Constant("Bias", kernels.F32, host.Bias)
	}
	if e.pre {
		args.Pre = r.Output("Pre", r.Float, rows.Capacity, product.Cols)
	}
	if e.residual {
		host.Residual = r.Normal(product.Rows, product.Cols, 1)
		if e.inPlace {
			args.Residual = r.Fill(c, rows.Live, host.Residual)
		} else {
			args.Residual = r.Input("Residual", r.Float, rows, host.Residual)
		}
	}
	r.Launch(func() error { return multiply(c, args) })
	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.Activated { return host.Apply(round, product) })
	r.Expect("C", c, rows.Live, exact.Out, r.Bound(rig.ValueFactor, exact.Out, plain.Out))
	if e.pre {
		r.Expect("Pre", args.Pre, rows.Live, exact.Pre, r.Bound(rig.ValueFactor, exact.Pre, plain.Pre))
	}
}

// matMulCase multiplies the rows of A, of width inner, to give n columns. With TN
// the rows are summed over, and C is inner × n.
type matMulCase struct {
	layout   kernels.Layout
	rows     rig.Extent
	n, inner int
	f32      bool
	epilogue epilogue
}

func (c matMulCase) String() string {
	if c.layout == kernels.TN {
		return fmt.Sprintf("TN,M%d,N%d,K%v", c.inner, c.n, c.rows)
	}
	return fmt.Sprintf("%s,M%v,N%d,K%d%s%v", [...]string{"NT", "NN"}[c.layout], c.rows, c.n, c.inner, rig.Flags("f32", c.f32), c.epilogue)
}

func matMulCases(l *rig.List) {
	add := func(c matMulCase, variants ...rig.Variant) { l.Add(c, c.run, variants...) }
	for _, layout := range []kernels.Layout{kernels.NT, kernels.NN, kernels.TN} {
		shape := func(rows rig.Extent, n, inner int) matMulCase {
			return matMulCase{layout: layout, rows: rows, n: n, inner: inner}
		}
		for _, size := range [][3]int{{128, 128, 64}, {256, 256, 512}, {1, 1, 1}, {1, 3416, 50}, {7, 200, 576}, {300, 1, 70}, {70, 300, 1}, {33, 136, 4100}} {
			add(shape(rig.Whole(size[0]), size[1], size[2]))
		}
		for i, edge := range rig.TileEdges {
			add(shape(rig.Whole(edge), rig.TileEdges[(i+4)%len(rig.TileEdges)], rig.TileEdges[(i+8)%len(rig.TileEdges)]))
		}
		add(shape(rig.Partial(150, 300), 50, 100), rig.EveryVariant...)
		for _, rows := range rig.LiveExtents {
			add(shape(rows, 136, 72))
		}
		if layout == kernels.TN {
			add(shape(rig.Partial(20001, 32768), 50, 200), rig.Padded, rig.Replayed)
			add(shape(rig.Whole(3000), 256, 264))
			add(shape(rig.Whole(20), 1500, 1700))
			add(shape(rig.Partial(2100, 70000), 264, 500)) // deep enough to split wide tiles
			continue
		}
		// Several tiles for each multiprocessor, with fewer and more steps of K than a pipeline has stages.
		add(shape(rig.Whole(20000), 520, 40))
		add(matMulCase{layout, rig.Partial(60001, 65536), 72, 456, false, fullEpilogue})
		add(matMulCase{layout, rig.Partial(1500, 9000), 250, 456, false, epilogue{bias: true}}) // on few multiprocessors, long enough for wide tiles
		add(shape(rig.Whole(3), 40000, 24))
		// A few rows past whole waves, of 132 multiprocessors and of two.
		add(matMulCase{layout, rig.Whole(16950), 256, 4100, false, fullEpilogue})
		add(matMulCase{layout, rig.Whole(520), 123, 4100, false, fullEpilogue}, rig.Padded, rig.ReplayedOdd)
		for _, e := range deepEpilogues {
			add(matMulCase{layout, rig.Partial(900, 1100), 301, 600, false, e})
		}
		for _, e := range epilogues {
			add(matMulCase{layout, rig.Partial(150, 300), 200, 50, false, e})
		}
		add(matMulCase{layout, rig.Partial(150, 300), 51, 70, false, fullEpilogue}, rig.EveryVariant...)
		add(matMulCase{layout, rig.Whole(2), 264, 2100, false, fullEpilogue})
		add(matMulCase{layout: layout, rows: rig.Partial(150, 300), n: 131, inner: 70, f32: true}, rig.EveryVariant...)
	}
	for range 2 * rig.RandomCases {
		c := matMulCase{layout: kernels.Layout(l.Random.IntN(3)), rows: l.AnyExtent(400), n: l.UpTo(300), inner: l.UpTo(300)}
		if c.layout != kernels.TN {
			c.epilogue = epilogues[l.Random.IntN(len(epilogues))]
		}
		add(c, l.AnyVariant())
	}
	for _, c := range []matMulCase{{rows: rig.Whole(1<<21 + 77), n: 1024, inner: 16}, {rows: rig.Whole(1<<21 + 77), n: 16, inner: 1024}} {
		l.AddLarge(c, c.run)
	}
}

func (c matMulCase) run(r *rig.Rig) {
	if c.layout == kernels.TN {
		c.runTransposed(r)
		return
	}
	a, b := r.Tall(c.rows.Live, c.inner, 1), r.Normal(c.n, c.inner, 1/math.Sqrt(float64(c.inner)))
	product := reference.Product(a, b)
	if c.layout == kernels.NN {
		b = b.Transposed()
	}
	args := kernels.MatMul{Layout: c.layout, A: r.Input("A", r.Float, c.rows, a), B: r.Constant("B", r.Float, b), Live: r.Live(c.rows)}
	if c.f32 {
		args.C = r.Output("C", kernels.F32, c.rows.Capacity, c.n)
		r.Launch(func() error { return r.Device.MatMul(args) })
		r.Expect("C", args.C, c.rows.Live, product, rig.F32Bound(product))
		return
	}
	c.epilogue.run(r, c.rows, product, func(out kernels.Tensor, e kernels.Epilogue) error {
		args.C, args.Epilogue = out, e
		return r.Device.MatMul(args)
	})
}

func (c matMulCase) runTransposed(r *rig.Rig) {
	a, b := r.Tall(c.rows.Live, c.inner, 1), r.Tall(c.rows.Live, c.n, 1)
	sum, start := r.Accumulator("C", c.inner, c.n, 1)
	args := kernels.MatMul{Layout: kernels.TN, A: r.Input("A", r.Float, c.rows, a), B: r.Input("B", r.Float, c.rows, b), C: sum, Live: r.Live(c.rows)}
	r.Launch(func() error { return r.Device.MatMul(args) })
	product := reference.Product(rig.TimesRepeats(a, c.rows.Live).Transposed(), b.Transposed())
	r.ExpectSum("C", sum, start, product, rig.F32Bound(product))
}
