package kerneltest

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// affineCase is a normCase with learned terms. In the forward pass, inPlace puts X within Out.
type affineCase struct {
	normCase
	rms, bias bool
}

func (c affineCase) String() string { return c.normCase.String() + flags("rms", c.rms, "bias", c.bias) }

func sharedAffineCases(l *list, add func(normCase, ...variant)) {
	l.eachShape(func(s shape, variants ...variant) {
		add(normCase{shape: s, gate: l.coin(), dropout: l.coin()}, variants...)
	})
	for _, gate := range []bool{false, true} {
		for _, heads := range normHeads {
			add(normCase{shape: headsShape(heads), heads: heads, gate: gate, dropout: l.coin()}, padded, odd)
		}
		add(normCase{shape: shape{partial(21, 30), 512}, gate: gate}, padded, view)
		add(normCase{shape: usualShape, gate: gate, offCentre: true})
		add(normCase{shape: usualShape, gate: gate, nearlyVanish: true})
	}
}

// affineAdder lists cases with a kind of norm and a bias that are drawn.
func affineAdder(l *list, run func(affineCase, *rig)) func(normCase, ...variant) {
	return func(plain normCase, variants ...variant) {
		c := affineCase{plain, l.coin() && !plain.offCentre, l.coin()}
		l.add(c, func(r *rig) { run(c, r) }, variants...)
	}
}

func affineNormCases(l *list) {
	add, block := affineAdder(l, affineCase.forward), kernels.Block1x128
	sharedAffineCases(l, add)
	add(normCase{shape: usualShape, gate: true, inPlace: true}, padded, odd)
	add(normCase{shape: shape{partial(21, 30), 256}, gate: true, inPlace: true, quantized: block}, padded, replayed)
	add(normCase{shape: headsShape(normHeads[0]), heads: normHeads[0], gate: true, inPlace: true})
	for _, cols := range []int{1, 50, 128, 129, 256, 300, 1025, kernels.MaxRowWidth} {
		add(normCase{shape: shape{whole(19), cols}, quantized: block, dropout: l.coin()})
	}
	for _, cols := range []int{128, 384, 512, 1024} {
		add(normCase{shape: shape{partial(19, 25), cols}, quantized: block, gate: true, dropout: l.coin(), onlyQuantized: l.coin()}, padded, odd)
	}
	for _, cols := range []int{16, 128, 512, 2048} { // whole blocks of these have no column to mask
		add(normCase{shape: shape{partial(259, 300), cols}, quantized: block})
		add(normCase{shape: shape{partial(70, 80), max(cols, 256)}, quantized: block, gate: true, onlyQuantized: l.coin()})
	}
	add(normCase{shape: shape{partial(50, 70), 270}, quantized: block, onlyQuantized: true}, everyVariant...)
	add(normCase{shape: headsShape(normHeads[5]), heads: normHeads[5], quantized: block, gate: true})
}

func affineNormBackwardCases(l *list) {
	add := affineAdder(l, affineCase.backward)
	sharedAffineCases(l, add)
	for options := range 4 {
		c := normCase{shape: usualShape, residual: true, inPlace: options&1 != 0, gate: options&2 != 0}
		add(c, padded, odd)
		c.shape, c.heads = headsShape(normHeads[0]), normHeads[0]
		add(c)
	}
	// More rows than a GPU's blocks take in one round, with teams within a warp and across warps.
	add(normCase{shape: shape{partial(2301, 2400), 264}, gate: true})
	add(normCase{shape: shape{whole(1101), 520}})
}

// outHeads are those of Out.
func (c affineCase) outHeads() kernels.Heads {
	heads := c.heads
	if c.gate {
		heads.Count *= 3
	}
	return heads
}

func (c affineCase) setUp(r *rig) (kernels.AffineNorm, reference.AffineNorm) {
	plain, norm := c.normCase.setUp(r)
	if c.rms {
		norm.Kind = kernels.RMSNorm
	}
	norm.Dropout.Heads = c.outHeads()
	args := kernels.AffineNorm{Kind: norm.Kind, Eps: plain.Eps, Heads: c.heads, X: plain.X, Gate: plain.Gate, Dropout: plain.Dropout, Live: plain.Live}
	host := reference.AffineNorm{Norm: norm, Weight: r.normal(1, norm.X.Cols, 1)}
	args.Weight = r.constant("Weight", kernels.F32, spread(host.Weight, c.heads, math.NaN()))
	if c.bias {
		host.Bias = r.normal(1, norm.X.Cols, 1)
		args.Bias = r.constant("Bias", kernels.F32, spread(host.Bias, c.heads, math.NaN()))
	}
	return args, host
}

func (c affineCase) forward(r *rig) {
	args, host := c.setUp(r)
	out := r.output("Out", r.float, c.rows.capacity, args.OutCols())
	if c.inPlace {
		args.X = r.fill(out.SliceCols(c.cols, c.cols), c.rows.live, spread(host.X, c.heads, math.NaN()))
	}
	quantized := r.quantizedOutput("Quantized", c.quantized, c.rows.capacity, out.Cols)
	args.Out = out
	if !c.onlyQuantized {
		args.Quantized = quantized
	}
	run := func() error { return r.device.AffineNorm(args) }
	r.launch(run)
	rows := reference.FirstRows(c.rows.live)
	exact, plain := twice(r, host.Forward)
	r.expectRows("Out", out, rows, c.outHeads(), exact, r.bound(valueFactor, exact, plain))
	if quantized.Present() {
		want := reference.Quantize(r.download(out, rows), c.quantized, 0)
		if c.onlyQuantized {
			args.Out, args.Quantized = kernels.Tensor{}, quantized
			r.launch(run)
		}
		r.expectQuantized("Quantized", quantized, want)
	}
}

func (c affineCase) backward(r *rig) {
	forward, host := c.setUp(r)
	dOut, residual := r.normal(c.rows.live, forward.OutCols()/c.cols*host.X.Cols, 1), matrix{}
	args := kernels.AffineNormBackward{AffineNorm: forward, DOut: r.input("DOut", r.float, c.rows, spread(dOut, c.outHeads(), math.NaN()))}
	args.DX = r.outputOr("DX", false, args.X)
	if c.residual {
		residual = c.draw(r)
		if args.Residual = c.input(r, "Residual", residual); c.inPlace {
			args.DX = r.writable(args.Residual)
		}
	}
	if c.gate {
		args.DGate = r.outputOr("DGate", false, args.X)
	}
	var weightStart, biasStart matrix
	args.DWeight, weightStart = r.accumulator("DWeight", 1, c.cols, 1)
	if c.bias {
		args.DBias, biasStart = r.accumulator("DBias", 1, c.cols, 1)
	}
	r.launch(func() error { return r.device.AffineNormBackward(args) })

	exact, plain := twice(r, func(round reference.Rounding) reference.AffineNormGradients {
		return host.Backward(round, dOut, residual)
	})
	bound := func(exact, plain matrix) float64 { return r.bound(gradientFactor, exact, plain) }
	rows, cancelling := reference.FirstRows(c.rows.live), 0.0
	if c.cols <= 2 { // as in normCase.backward
		cancelling = f32Bound(dOut) * steepness(host.Norm)
	}
	r.expectRows("DX", args.DX, rows, c.heads, exact.DX, max(bound(exact.DX, plain.DX), cancelling))
	r.expectSum("DWeight", args.DWeight, weightStart, spread(exact.DWeight, c.heads, 0), bound(exact.DWeight, plain.DWeight))
	if c.gate {
		r.expectRows("DGate", args.DGate, rows, c.heads, exact.DGate, bound(exact.DGate, plain.DGate))
	}
	if c.bias {
		r.expectSum("DBias", args.DBias, biasStart, spread(exact.DBias, c.heads, 0), bound(exact.DBias, plain.DBias))
	}
}
