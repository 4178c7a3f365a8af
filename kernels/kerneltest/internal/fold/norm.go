package fold

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// period is how many rows differ. It is a prime, so no two tiles are alike.
const period = 67

// normCase is a norm of so many columns, and a product of its result with n.
type normCase struct {
	rows                        rig.Extent
	width, n                    int
	affine, rms, shift, gate    bool // shift is the norm's Bias
	offCentre, within, kept     bool // within: X lies in Out
	fp8, bias, silu, pre, added bool // added: there is a Residual
	inPlace                     bool // which is C
}

func (c normCase) String() string {
	return fmt.Sprintf("R%v,C%d,N%d%s", c.rows, c.width, c.n, rig.Flags(
		"affine", c.affine, "rms", c.rms, "shift", c.shift, "gate", c.gate, "offCentre", c.offCentre, "within", c.within, "kept", c.kept,
		"fp8", c.fp8, "bias", c.bias, "silu", c.silu, "pre", c.pre, "residual", c.added, "inPlace", c.inPlace,
	))
}

func (c normCase) add(l *rig.List, variants ...rig.Variant) { l.Add(c, c.run, variants...) }

// drawn gives a case a random size, terms and epilogue.
func (c normCase) drawn(l *rig.List) normCase {
	c.rows, c.n = l.AnyExtent(900), l.UpTo(600)
	c.rms, c.shift, c.kept = c.affine && l.UpTo(3) == 1, c.affine && l.Coin(), l.Coin() && !c.fp8
	c.bias, c.added = l.Coin(), l.Coin()
	c.inPlace = c.added && l.Coin()
	return c
}

func normCases(l *rig.List) {
	for _, fp8 := range []bool{false, true} {
		stu := normCase{rows: rig.Partial(600, 800), width: 512, n: 520, affine: true, shift: true, bias: true, fp8: fp8}
		stu.add(l, rig.Padded, rig.Replayed, rig.Odd)
		stu.n, stu.offCentre, stu.kept = 136, true, !fp8
		stu.add(l)
		for _, rows := range rig.LiveExtents {
			normCase{rows: rows, width: 384, n: 130, fp8: fp8}.add(l)
		}
	}
	for i := range 3 * rig.RandomCases {
		c := normCase{width: []int{320, 384, 448, 512, 384, 512, 256 + l.UpTo(400)}[i%7], affine: l.Coin(), fp8: i%7 >= 4, silu: l.Coin()}.drawn(l)
		c.gate, c.pre = !c.affine && l.Coin(), c.silu && l.Coin()
		c.add(l, rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
	}
}

func gateCases(l *rig.List) {
	for _, fp8 := range []bool{false, true} {
		stu := normCase{rows: rig.Partial(600, 800), width: 256, n: 512, affine: true, shift: true, gate: true, within: !fp8, added: true, fp8: fp8}
		stu.add(l, rig.Padded, rig.Replayed, rig.Odd)
		stu.width, stu.n, stu.offCentre, stu.kept = 512, 264, true, !fp8
		stu.add(l)
		for _, rows := range rig.LiveExtents {
			normCase{rows: rows, width: 256, n: 260, affine: true, gate: true, added: true, fp8: fp8}.add(l)
		}
	}
	for i := range 2 * rig.RandomCases {
		c := normCase{width: 64 * l.UpTo(10), affine: true, gate: true, fp8: i%3 == 0}.drawn(l)
		if c.within = l.Coin() && !c.fp8; c.fp8 {
			c.width = rig.Pick(l, 256, 384, 512, 768, 1024)
		}
		c.add(l, rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
	}
}

// norm returns the first link with its outputs, and its reference.
func (c normCase) norm(r *rig.Rig) (kernels.AffineNorm, reference.AffineNorm) {
	const eps = float32(1e-6)
	host := reference.AffineNorm{Norm: reference.Norm{Eps: float64(eps), X: r.Normal(min(c.rows.Live, period), c.width, 1)}}
	if c.rms {
		host.Kind = kernels.RMSNorm
	}
	if c.offCentre { // the variance is lost if it is taken as E[x²] − E[x]²
		host.X = host.X.Map(func(value float64) float64 { return reference.BF16(100 + value) })
	}
	args := kernels.AffineNorm{Kind: host.Kind, Eps: eps, X: r.Input("X", r.Float, c.rows, host.X), Live: r.Live(c.rows)}
	if c.gate {
		host.Gate = r.Normal(host.X.Rows, c.width, 1)
		args.Gate = r.Input("Gate", r.Float, c.rows, host.Gate)
	}
	if c.shift {
		host.Bias = r.Normal(1, c.width, 1)
		args.Bias = r.Constant("Norm's bias", kernels.F32, host.Bias)
	}
	cols := c.width
	if c.affine {
		host.Weight = r.Normal(1, c.width, 1)
		args.Weight, cols = r.Constant("Weight", kernels.F32, host.Weight), args.OutCols()
	}
	if c.fp8 {
		args.Quantized = quantize.QuantizedOutput(r, "Quantized", kernels.Block1x128, c.rows.Capacity, cols)
	} else if args.Out = r.Output("Out", r.Float, c.rows.Capacity, cols); c.within {
		args.X = r.Fill(args.Out.SliceCols(c.width, c.width), c.rows.Live, host.X)
	}
	return args, host
}

// plainNorm is a norm that has no learned terms.
func plainNorm(n kernels.AffineNorm) kernels.Norm {
	return kernels.Norm{Eps: n.Eps, X: n.X, Gate: n.Gate, Out: n.Out, Quantized: n.Quantized, Live: n.Live}
}

// epilogue returns the product's output and epilogue, and the reference of that.
func (c normCase) epilogue(r *rig.Rig) (out kernels.Tensor, args kernels.Epilogue, host reference.Epilogue) {
	out, args.SiLU, host.SiLU = r.Output("C", r.Float, c.rows.Capacity, c.n), c.silu, c.silu
	if c.bias {
		host.Bias = r.Normal(1, c.n, 1)
		args.Bias = r.Constant("Bias", kernels.F32, host.Bias)
	}
	if c.pre {
		args.Pre = r.Output("Pre", r.Float, c.rows.Capacity, c.n)
	}
	if c.added {
		if host.Residual = r.Normal(min(c.rows.Live, period), c.n, 1); c.inPlace {
			args.Residual = r.Fill(out, c.rows.Live, host.Residual)
		} else {
			args.Residual = r.Input("Residual", r.Float, c.rows, host.Residual)
		}
	}
	return out, args, host
}

func (c normCase) run(r *rig.Rig) {
	norm, hostNorm := c.norm(r)
	out, epilogue, host := c.epilogue(r)
	links, forward := []kernels.Link{{Op: norm, Passing: !c.kept}, {}}, hostNorm.Forward
	if !c.affine {
		forward = hostNorm.Norm.Forward
		links[0].Op = plainNorm(norm)
	}
	normed, plainNormed := rig.Twice(r, forward)
	weights, plainA := r.Normal(c.n, normed.Cols, 1/math.Sqrt(float64(normed.Cols))), plainNormed
	if c.fp8 {
		q := reference.Quantize(rig.Scaled(quantize.Uneven(r, c.n, normed.Cols), 1/math.Sqrt(float64(normed.Cols))), kernels.Block128x128, 0)
		b := kernels.Quantized{Codes: r.Constant("B", kernels.E4M3, q.Codes), Scales: r.Constant("B's scales", kernels.F32, q.Scales), Block: q.Block}
		links[1].Op = kernels.MatMulFP8{A: norm.Quantized, B: b, C: out, Epilogue: epilogue, Live: norm.Live}
		weights, plainA = q.Values(), reference.Quantize(plainNormed, kernels.Block1x128, 0).Values()
	} else {
		links[1].Op = kernels.MatMul{A: norm.Out, B: r.Constant("B", r.Float, weights), C: out, Epilogue: epilogue, Live: norm.Live}
	}
	r.Launch(func() error { return r.Device.Chain(kernels.Chain{Links: links, Fixed: true}) })

	if c.kept {
		r.Expect("Out", norm.Out, c.rows.Live, normed, r.Bound(rig.ValueFactor, normed, plainNormed))
	}
	exact, plain := host.Apply(reference.Exact, reference.Product(normed, weights)), host.Apply(rig.Rounding(r.Float), reference.Product(plainA, weights))
	dtype := r.Float
	if c.fp8 { // the plain computation includes the rounding to codes, on any device
		dtype = kernels.BF16
	}
	r.Expect("C", out, c.rows.Live, exact.Out, rig.BoundIn(dtype, rig.ValueFactor, exact.Out, plain.Out))
	if c.pre {
		r.Expect("Pre", epilogue.Pre, c.rows.Live, exact.Pre, rig.BoundIn(dtype, rig.ValueFactor, exact.Pre, plain.Pre))
	}
}
