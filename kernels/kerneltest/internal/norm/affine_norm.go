package norm

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// affineCase is a normCase with learned terms. In the forward pass, inPlace puts X within Out.
type affineCase struct {
	normCase
	rms, bias bool
}

func (c affineCase) String() string {
	return c.normCase.String() + rig.Flags("rms", c.rms, "bias", c.bias)
}

func sharedAffineCases(l *rig.List, add func(normCase, ...rig.Variant)) {
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		add(normCase{Shape: s, gate: l.Coin(), dropout: l.Coin()}, variants...)
	})
	for _, gate := range []bool{false, true} {
		for _, heads := range rig.NormHeads {
			add(normCase{Shape: headsShape(heads), heads: heads, gate: gate, dropout: l.Coin()}, rig.Padded, rig.Odd)
		}
		add(normCase{Shape: rig.Shape{Rows: rig.Partial(21, 30), Cols: 512}, gate: gate}, rig.Padded, rig.View)
		add(normCase{Shape: rig.UsualShape, gate: gate, offCentre: true})
		add(normCase{Shape: rig.UsualShape, gate: gate, nearlyVanish: true})
	}
}

// affineAdder lists cases with a kind of norm and a bias that are drawn.
func affineAdder(l *rig.List, run func(affineCase, *rig.Rig)) func(normCase, ...rig.Variant) {
	return func(plain normCase, variants ...rig.Variant) {
		c := affineCase{plain, l.Coin() && !plain.offCentre, l.Coin()}
		l.Add(c, func(r *rig.Rig) { run(c, r) }, variants...)
	}
}

func affineNormCases(l *rig.List) {
	add, block := affineAdder(l, affineCase.forward), kernels.Block1x128
	sharedAffineCases(l, add)
	add(normCase{Shape: rig.UsualShape, gate: true, inPlace: true}, rig.Padded, rig.Odd)
	add(normCase{Shape: rig.Shape{Rows: rig.Partial(21, 30), Cols: 256}, gate: true, inPlace: true, quantized: block}, rig.Padded, rig.Replayed)
	add(normCase{Shape: headsShape(rig.NormHeads[0]), heads: rig.NormHeads[0], gate: true, inPlace: true})
	for _, cols := range []int{1, 50, 128, 129, 256, 300, 1025, kernels.MaxRowWidth} {
		add(normCase{Shape: rig.Shape{Rows: rig.Whole(19), Cols: cols}, quantized: block, dropout: l.Coin()})
	}
	for _, cols := range []int{128, 384, 512, 1024} {
		add(normCase{Shape: rig.Shape{Rows: rig.Partial(19, 25), Cols: cols}, quantized: block, gate: true, dropout: l.Coin(), onlyQuantized: l.Coin()}, rig.Padded, rig.Odd)
	}
	for _, cols := range []int{16, 128, 512, 2048} { // whole blocks of these have no column to mask
		add(normCase{Shape: rig.Shape{Rows: rig.Partial(259, 300), Cols: cols}, quantized: block})
		add(normCase{Shape: rig.Shape{Rows: rig.Partial(70, 80), Cols: max(cols, 256)}, quantized: block, gate: true, onlyQuantized: l.Coin()})
	}
	add(normCase{Shape: rig.Shape{Rows: rig.Partial(50, 70), Cols: 270}, quantized: block, onlyQuantized: true}, rig.EveryVariant...)
	add(normCase{Shape: headsShape(rig.NormHeads[5]), heads: rig.NormHeads[5], quantized: block, gate: true})
}

func affineNormBackwardCases(l *rig.List) {
	add := affineAdder(l, affineCase.backward)
	sharedAffineCases(l, add)
	for options := range 4 {
		c := normCase{Shape: rig.UsualShape, residual: true, inPlace: options&1 != 0, gate: options&2 != 0}
		add(c, rig.Padded, rig.Odd)
		c.Shape, c.heads = headsShape(rig.NormHeads[0]), rig.NormHeads[0]
		add(c)
	}
	// More rows than a GPU's blocks take in one round, with teams within a warp and across warps.
	add(normCase{Shape: rig.Shape{Rows: rig.Partial(2301, 2400), Cols: 264}, gate: true})
	add(normCase{Shape: rig.Shape{Rows: rig.Whole(1101), Cols: 520}})
}

// outHeads are those of Out.
func (c affineCase) outHeads() kernels.Heads {
	heads := c.heads
	if c.gate {
		heads.Count *= 3
	}
	return heads
}

func (c affineCase) setUp(r *rig.Rig) (kernels.AffineNorm, reference.AffineNorm) {
	plain, norm := c.normCase.setUp(r)
	if c.rms {
		norm.Kind = kernels.RMSNorm
	}
	norm.Dropout.Heads = c.outHeads()
	args := kernels.AffineNorm{Kind: norm.Kind, Eps: plain.Eps, Heads: c.heads, X: plain.X, Gate: plain.Gate, Dropout: plain.Dropout, Live: plain.Live}
	host := reference.AffineNorm{Norm: norm, Weight: r.Normal(1, norm.X.Cols, 1)}
	args.Weight = r.Constant("Weight", kernels.F32, rig.Spread(host.Weight, c.heads, math.NaN()))
	if c.bias {
		host.Bias = r.Normal(1, norm.X.Cols, 1)
		args.Bias = r.Constant("Bias", kernels.F32, rig.Spread(host.Bias, c.heads, math.NaN()))
	}
	return args, host
}

func (c affineCase) forward(r *rig.Rig) {
	args, host := c.setUp(r)
	out := r.Output("Out", r.Float, c.Rows.Capacity, args.OutCols())
	if c.inPlace {
		args.X = r.Fill(out.SliceCols(c.Cols, c.Cols), c.Rows.Live, rig.Spread(host.X, c.heads, math.NaN()))
	}
	quantized := quantize.QuantizedOutput(r, "Quantized", c.quantized, c.Rows.Capacity, out.Cols)
	args.Out = out
	if !c.onlyQuantized {
		args.Quantized = quantized
	}
	run := func() error { return r.Device.AffineNorm(args) }
	r.Launch(run)
	rows := reference.FirstRows(c.Rows.Live)
	exact, plain := rig.Twice(r, host.Forward)
	r.ExpectRows("Out", out, rows, c.outHeads(), exact, r.Bound(rig.ValueFactor, exact, plain))
	if quantized.Present() {
		want := reference.Quantize(r.Download(out, rows), c.quantized, 0)
		if c.onlyQuantized {
			args.Out, args.Quantized = kernels.Tensor{}, quantized
			r.Launch(run)
		}
		quantize.ExpectQuantized(r, "Quantized", quantized, want)
	}
}

func (c affineCase) backward(r *rig.Rig) {
	forward, host := c.setUp(r)
	dOut, residual := r.Normal(c.Rows.Live, forward.OutCols()/c.Cols*host.X.Cols, 1), reference.Matrix{}
	args := kernels.AffineNormBackward{AffineNorm: forward, DOut: r.Input("DOut", r.Float, c.Rows, rig.Spread(dOut, c.outHeads(), math.NaN()))}
	args.DX = r.OutputOr("DX", false, args.X)
	if c.residual {
		residual = c.draw(r)
		if args.Residual = c.input(r, "Residual", residual); c.inPlace {
			args.DX = r.Writable(args.Residual)
		}
	}
	if c.gate {
		args.DGate = r.OutputOr("DGate", false, args.X)
	}
	var weightStart, biasStart reference.Matrix
	args.DWeight, weightStart = r.Accumulator("DWeight", 1, c.Cols, 1)
	if c.bias {
		args.DBias, biasStart = r.Accumulator("DBias", 1, c.Cols, 1)
	}
	r.Launch(func() error { return r.Device.AffineNormBackward(args) })

	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.AffineNormGradients {
		return host.Backward(round, dOut, residual)
	})
	bound := func(exact, plain reference.Matrix) float64 { return r.Bound(rig.GradientFactor, exact, plain) }
	rows, cancelling := reference.FirstRows(c.Rows.Live), 0.0
	if c.Cols <= 2 { // as in normCase.backward
		cancelling = rig.F32Bound(dOut) * Steepness(host.Norm)
	}
	r.ExpectRows("DX", args.DX, rows, c.heads, exact.DX, max(bound(exact.DX, plain.DX), cancelling))
	r.ExpectSum("DWeight", args.DWeight, weightStart, rig.Spread(exact.DWeight, c.heads, 0), bound(exact.DWeight, plain.DWeight))
	if c.gate {
		r.ExpectRows("DGate", args.DGate, rows, c.heads, exact.DGate, bound(exact.DGate, plain.DGate))
	}
	if c.bias {
		r.ExpectSum("DBias", args.DBias, biasStart, rig.Spread(exact.DBias, c.heads, 0), bound(exact.DBias, plain.DBias))
	}
}
