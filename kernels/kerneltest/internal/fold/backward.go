package fold

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// backwardCase is the gradients of a normCase, from that of its product.
type backwardCase struct{ normCase }

func backwardCases(l *rig.List) {
	add := func(c normCase, variants ...rig.Variant) { l.Add(c, backwardCase{c}.run, variants...) }
	for _, gate := range []bool{false, true} {
		stu := normCase{rows: rig.Partial(600, 800), width: 320, n: 512, affine: true, shift: true, gate: gate, within: gate, added: !gate}
		add(stu, rig.Padded, rig.Replayed, rig.Odd)
		stu.rows, stu.width, stu.offCentre = rig.Whole(140), 512, true
		add(stu)
		for _, rows := range rig.LiveExtents {
			add(normCase{rows: rows, width: 448, n: 264, affine: true, gate: gate})
		}
	}
	for range rig.RandomCases {
		gated := normCase{width: 64 * l.UpTo(9), affine: true, gate: true, within: l.Coin()}.drawn(l)
		gated.n, gated.added, gated.inPlace = 256+l.UpTo(280), false, false
		add(gated, rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
		add(normCase{width: 256 + 64*l.UpTo(5), affine: l.UpTo(3) > 1}.drawn(l), rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
	}
}

func (c backwardCase) run(r *rig.Rig) {
	forward, host := c.norm(r)
	dOut, weights := r.Normal(host.X.Rows, c.n, 1), r.Normal(forward.OutCols(), c.n, 1/math.Sqrt(float64(c.n)))
	product := kernels.MatMul{
		Layout: kernels.NN, A: r.Input("A", r.Float, c.rows, dOut), B: r.Constant("B", r.Float, weights.Transposed()),
		C: r.Output("C", r.Float, c.rows.Capacity, weights.Rows), Live: forward.Live,
	}
	args := kernels.AffineNormBackward{AffineNorm: forward, DOut: product.C, DX: r.OutputOr("DX", false, forward.X)}
	var weightStart, biasStart, residual reference.Matrix
	if c.gate {
		args.DGate = r.OutputOr("DGate", false, forward.X)
	}
	if c.added {
		residual = r.Normal(c.rows.Live, c.width, 1)
		if args.Residual = r.Input("Residual", r.Float, c.rows, residual); c.inPlace {
			args.DX = r.Writable(args.Residual)
		}
	}
	if c.shift {
		args.DBias, biasStart = r.Accumulator("DBias", 1, c.width, 1)
	}
	var op kernels.Linkable = kernels.NormBackward{Norm: plainNorm(forward), DOut: args.DOut, Residual: args.Residual, DX: args.DX}
	if c.affine {
		args.DWeight, weightStart = r.Accumulator("DWeight", 1, c.width, 1)
		op = args
	}
	r.Launch(func() error {
		return r.Device.Chain(kernels.Chain{Links: []kernels.Link{{Op: product, Passing: true}, {Op: op}}})
	})

	everyRow := func(m reference.Matrix) reference.Matrix { return reference.Generate(c.rows.Live, m.Cols, m.At) }
	if host.X = everyRow(host.X); c.gate {
		host.Gate = everyRow(host.Gate)
	}
	dNormed := everyRow(reference.Product(dOut, weights))
	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.AffineNormGradients {
		if !c.affine {
			return reference.AffineNormGradients{NormGradients: host.Norm.Backward(round, dNormed.Map(round), residual)}
		}
		return host.Backward(round, dNormed.Map(round), residual)
	})
	bound := func(exact, plain reference.Matrix) float64 { return r.Bound(rig.GradientFactor, exact, plain) }
	r.Expect("DX", args.DX, c.rows.Live, exact.DX, bound(exact.DX, plain.DX))
	if c.gate {
		r.Expect("DGate", args.DGate, c.rows.Live, exact.DGate, bound(exact.DGate, plain.DGate))
	}
	if c.affine {
		r.ExpectSum("DWeight", args.DWeight, weightStart, exact.DWeight, bound(exact.DWeight, plain.DWeight))
	}
	if c.shift {
		r.ExpectSum("DBias", args.DBias, biasStart, exact.DBias, bound(exact.DBias, plain.DBias))
	}
}
