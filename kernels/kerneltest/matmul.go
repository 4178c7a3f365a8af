package kerneltest

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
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
	return flags("bias", e.bias, "silu", e.silu, "pre", e.pre, "residual", e.residual, "inPlace", e.inPlace)
}

// run makes C and the epilogue's tensors, launches multiply and checks what it wrote.
func (e epilogue) run(r *rig, rows extent, product matrix, multiply func(kernels.Tensor, kernels.Epilogue) error) {
	c := r.output("C", r.float, rows.capacity, product.Cols)
	args, host := kernels.Epilogue{SiLU: e.silu}, reference.Epilogue{SiLU: e.silu}
	if e.bias {
		host.Bias = r.normal(1, product.Cols, 1)
		args.Bias = r.constant("Bias", kernels.F32, host.Bias)
	}
	if e.pre {
		args.Pre = r.output("Pre", r.float, rows.capacity, product.Cols)
	}
	if e.residual {
		host.Residual = r.normal(product.Rows, product.Cols, 1)
		if e.inPlace {
			args.Residual = r.fill(c, rows.live, host.Residual)
		} else {
			args.Residual = r.input("Residual", r.float, rows, host.Residual)
		}
	}
	r.launch(func() error { return multiply(c, args) })
	exact, plain := twice(r, func(round reference.Rounding) reference.Activated { return host.Apply(round, product) })
	r.expect("C", c, rows.live, exact.Out, r.bound(valueFactor, exact.Out, plain.Out))
	if e.pre {
		r.expect("Pre", args.Pre, rows.live, exact.Pre, r.bound(valueFactor, exact.Pre, plain.Pre))
	}
}

// matMulCase multiplies the rows of A, of width inner, to give n columns. With TN
// the rows are summed over, and C is inner × n.
type matMulCase struct {
	layout   kernels.Layout
	rows     extent
	n, inner int
	f32      bool
	epilogue epilogue
}

func (c matMulCase) String() string {
	if c.layout == kernels.TN {
		return fmt.Sprintf("TN,M%d,N%d,K%v", c.inner, c.n, c.rows)
	}
	return fmt.Sprintf("%s,M%v,N%d,K%d%s%v", [...]string{"NT", "NN"}[c.layout], c.rows, c.n, c.inner, flags("f32", c.f32), c.epilogue)
}

func matMulCases(l *list) {
	add := func(c matMulCase, variants ...variant) { l.add(c, c.run, variants...) }
	for _, layout := range []kernels.Layout{kernels.NT, kernels.NN, kernels.TN} {
		shape := func(rows extent, n, inner int) matMulCase {
			return matMulCase{layout: layout, rows: rows, n: n, inner: inner}
		}
		for _, size := range [][3]int{{128, 128, 64}, {256, 256, 512}, {1, 1, 1}, {1, 3416, 50}, {7, 200, 576}, {300, 1, 70}, {70, 300, 1}, {33, 136, 4100}} {
			add(shape(whole(size[0]), size[1], size[2]))
		}
		for i, edge := range tileEdges {
			add(shape(whole(edge), tileEdges[(i+4)%len(tileEdges)], tileEdges[(i+8)%len(tileEdges)]))
		}
		add(shape(partial(150, 300), 50, 100), everyVariant...)
		for _, rows := range liveExtents {
			add(shape(rows, 136, 72))
		}
		if layout == kernels.TN {
			add(shape(partial(20001, 32768), 50, 200), padded, replayed)
			add(shape(whole(3000), 256, 264))
			add(shape(whole(20), 1500, 1700))
			add(shape(partial(2100, 70000), 264, 500)) // deep enough to split wide tiles
			continue
		}
		// Several tiles for each multiprocessor, with fewer and more steps of K than a pipeline has stages.
		add(shape(whole(20000), 520, 40))
		add(matMulCase{layout, partial(60001, 65536), 72, 456, false, fullEpilogue})
		add(matMulCase{layout, partial(1500, 9000), 250, 456, false, epilogue{bias: true}}) // on few multiprocessors, long enough for wide tiles
		add(shape(whole(3), 40000, 24))
		for _, e := range deepEpilogues {
			add(matMulCase{layout, partial(900, 1100), 301, 600, false, e})
		}
		for _, e := range epilogues {
			add(matMulCase{layout, partial(150, 300), 200, 50, false, e})
		}
		add(matMulCase{layout, partial(150, 300), 51, 70, false, fullEpilogue}, everyVariant...)
		add(matMulCase{layout, whole(2), 264, 2100, false, fullEpilogue})
		add(matMulCase{layout: layout, rows: partial(150, 300), n: 131, inner: 70, f32: true}, everyVariant...)
	}
	for range 2 * randomCases {
		c := matMulCase{layout: kernels.Layout(l.random.IntN(3)), rows: l.anyExtent(400), n: l.upTo(300), inner: l.upTo(300)}
		if c.layout != kernels.TN {
			c.epilogue = epilogues[l.random.IntN(len(epilogues))]
		}
		add(c, l.anyVariant())
	}
	for _, c := range []matMulCase{{rows: whole(1<<21 + 77), n: 1024, inner: 16}, {rows: whole(1<<21 + 77), n: 16, inner: 1024}} {
		l.addLarge(c, c.run)
	}
}

func (c matMulCase) run(r *rig) {
	if c.layout == kernels.TN {
		c.runTransposed(r)
		return
	}
	a, b := r.tall(c.rows.live, c.inner, 1), r.normal(c.n, c.inner, 1/math.Sqrt(float64(c.inner)))
	product := reference.Product(a, b)
	if c.layout == kernels.NN {
		b = b.Transposed()
	}
	args := kernels.MatMul{Layout: c.layout, A: r.input("A", r.float, c.rows, a), B: r.constant("B", r.float, b), Live: r.live(c.rows)}
	if c.f32 {
		args.C = r.output("C", kernels.F32, c.rows.capacity, c.n)
		r.launch(func() error { return r.device.MatMul(args) })
		r.expect("C", args.C, c.rows.live, product, f32Bound(product))
		return
	}
	c.epilogue.run(r, c.rows, product, func(out kernels.Tensor, e kernels.Epilogue) error {
		args.C, args.Epilogue = out, e
		return r.device.MatMul(args)
	})
}

func (c matMulCase) runTransposed(r *rig) {
	a, b := r.tall(c.rows.live, c.inner, 1), r.tall(c.rows.live, c.n, 1)
	sum, start := r.accumulator("C", c.inner, c.n, 1)
	args := kernels.MatMul{Layout: kernels.TN, A: r.input("A", r.float, c.rows, a), B: r.input("B", r.float, c.rows, b), C: sum, Live: r.live(c.rows)}
	r.launch(func() error { return r.device.MatMul(args) })
	product := reference.Product(timesRepeats(a, c.rows.live).Transposed(), b.Transposed())
	r.expectSum("C", sum, start, product, f32Bound(product))
}

// timesRepeats multiplies each row of m by how often it occurs in a tensor of so many rows.
func timesRepeats(m matrix, rows int) matrix {
	return reference.Generate(m.Rows, m.Cols, func(row, col int) float64 {
		return m.At(row, col) * float64((rows-row+m.Rows-1)/m.Rows)
	})
}
