package kerneltest

import (
	"cmp"
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type normCase struct {
	shape
	kind                    kernels.NormKind
	heads                   kernels.Heads // replaces the shape's columns
	gate, dropout           bool
	inPlace, residual       bool
	quantized               kernels.Block
	onlyQuantized           bool
	offCentre, nearlyVanish bool
}

func (c normCase) String() string {
	return [...]string{"layer,", "unit,"}[c.kind] + c.shape.String() + flags(
		headsName(c.heads), c.heads.Count > 0, "gate", c.gate, "dropout", c.dropout, "inPlace", c.inPlace, "residual", c.residual,
		blockName(c.quantized), c.quantized.Rows > 0, "noOut", c.onlyQuantized, "offCentre", c.offCentre, "tiny", c.nearlyVanish)
}

func headsName(h kernels.Heads) string { return fmt.Sprintf("H%dx%din%d", h.Count, h.Size, h.Stride) }

var normHeads = []kernels.Heads{
	{Count: 2, Size: 25, Stride: 32}, {Count: 1, Size: 50, Stride: 56}, {Count: 8, Size: 32, Stride: 32},
	{Count: 3, Size: 5, Stride: 7}, {Count: 8, Size: 1, Stride: 8}, {Count: 64, Size: 50, Stride: 64},
}

func headsShape(heads kernels.Heads) shape { return shape{partial(21, 30), heads.Cols()} }

// sharedNormCases are those of both directions.
func sharedNormCases(l *list, add func(normCase, ...variant)) {
	for _, kind := range []kernels.NormKind{kernels.LayerNorm, kernels.UnitNorm} {
		l.eachShape(func(s shape, variants ...variant) {
			add(normCase{shape: s, kind: kind, gate: l.coin(), dropout: l.coin()}, variants...)
		})
		for options := range 4 {
			add(normCase{shape: shape{whole(40), 200}, kind: kind, gate: options&1 != 0, dropout: options&2 != 0})
		}
		for _, heads := range normHeads {
			add(normCase{shape: headsShape(heads), kind: kind, heads: heads, gate: true, dropout: true}, padded, odd)
		}
		add(normCase{shape: headsShape(normHeads[0]), kind: kind, heads: normHeads[0]})
		add(normCase{shape: usualShape, kind: kind, offCentre: true})
		add(normCase{shape: usualShape, kind: kind, nearlyVanish: true})
	}
}

func normCases(l *list) {
	add := func(c normCase, variants ...variant) { l.add(c, c.forward, variants...) }
	sharedNormCases(l, add)
	add(normCase{shape: usualShape, gate: true, inPlace: true}, padded, odd)
	for _, block := range blocks[:2] {
		for _, cols := range []int{1, 50, 128, 129, 256, 300, 1025, kernels.MaxRowWidth} {
			add(normCase{shape: shape{whole(19), cols}, quantized: block, gate: l.coin(), dropout: l.coin()})
		}
		add(normCase{shape: shape{partial(50, 70), 270}, quantized: block, gate: true, dropout: true}, everyVariant...)
		add(normCase{shape: shape{partial(50, 70), 270}, kind: kernels.UnitNorm, quantized: block, onlyQuantized: true}, padded, odd)
		add(normCase{shape: headsShape(normHeads[5]), heads: normHeads[5], quantized: block, gate: true})
	}
}

func normBackwardCases(l *list) {
	add := func(c normCase, variants ...variant) { l.add(c, c.backward, variants...) }
	sharedNormCases(l, add)
	for _, inPlace := range []bool{false, true} {
		add(normCase{shape: usualShape, residual: true, inPlace: inPlace}, padded, odd)
		add(normCase{shape: shape{whole(9), 1100}, kind: kernels.UnitNorm, residual: true, inPlace: inPlace})
		add(normCase{shape: headsShape(normHeads[0]), heads: normHeads[0], gate: true, dropout: true, residual: true, inPlace: inPlace})
	}
}

func (c normCase) draw(r *rig) matrix {
	return r.normal(c.rows.live, cmp.Or(c.heads.Count*c.heads.Size, c.cols), 1)
}

func (c normCase) input(r *rig, name string, values matrix) kernels.Tensor {
	return r.input(name, r.float, c.rows, spread(values, c.heads, math.NaN()))
}

func (c normCase) setUp(r *rig) (kernels.Norm, reference.Norm) {
	const eps = float32(1e-6)
	host := reference.Norm{Kind: c.kind, Eps: float64(eps), X: c.draw(r)}
	switch {
	case c.offCentre: // the variance is lost if it is taken as E[x²] − E[x]²
		host.X = host.X.Map(func(value float64) float64 { return reference.BF16(100 + value) })
	case c.nearlyVanish: // Eps decides the result
		host.X = host.X.Map(func(value float64) float64 { return math.Ldexp(value, [...]int{-10, -24}[c.kind]) })
		clear(host.X.Row(0))
	}
	args := kernels.Norm{Kind: c.kind, Eps: eps, Heads: c.heads, X: c.input(r, "X", host.X), Live: r.live(c.rows)}
	if c.gate {
		host.Gate = c.draw(r)
		args.Gate = c.input(r, "Gate", host.Gate)
	}
	if c.dropout {
		args.Dropout, host.Dropout = r.dropout(0.2, c.rows)
		host.Dropout.Heads = c.heads
	}
	return args, host
}

func (c normCase) forward(r *rig) {
	args, host := c.setUp(r)
	args.Out = r.outputOr("Out", c.inPlace, args.X)
	quantized := r.quantizedOutput("Quantized", c.quantized, c.rows.capacity, c.cols)
	if !c.onlyQuantized {
		args.Quantized = quantized
	}
	r.launch(func() error { return r.device.Norm(args) })
	rows := reference.FirstRows(c.rows.live)
	exact, plain := twice(r, host.Forward)
	r.expectRows("Out", args.Out, rows, c.heads, exact, r.bound(valueFactor, exact, plain))
	if c.quantized.Rows == 0 {
		return
	}
	want := reference.Quantize(r.download(args.Out, rows), c.quantized, 0)
	if c.onlyQuantized {
		args.Out, args.Quantized = kernels.Tensor{}, quantized
		r.launch(func() error { return r.device.Norm(args) })
	}
	r.expectQuantized("Quantized", quantized, want)
}

func (c normCase) backward(r *rig) {
	forward, host := c.setUp(r)
	dOut, residual := c.draw(r), matrix{}
	args := kernels.NormBackward{Norm: forward, DOut: c.input(r, "DOut", dOut)}
	like := args.X
	if c.residual {
		residual = c.draw(r)
		args.Residual = c.input(r, "Residual", residual)
		like = args.Residual
	}
	args.DX = r.outputOr("DX", c.inPlace, like)
	if c.gate {
		args.DGate = r.outputOr("DGate", false, args.X)
	}
	r.launch(func() error { return r.device.NormBackward(args) })
	exact, plain := twice(r, func(round reference.Rounding) reference.NormGradients { return host.Backward(round, dOut, residual) })
	rows, bound := reference.FirstRows(c.rows.live), r.bound(gradientFactor, exact.DX, plain.DX)
	if c.cols <= 2 {
		// So narrow a row has no freedom left, and its gradient is the difference of equal terms.
		bound = max(bound, f32Bound(dOut)*steepness(host))
	}
	r.expectRows("DX", args.DX, rows, c.heads, exact.DX, bound)
	if c.gate {
		r.expectRows("DGate", args.DGate, rows, c.heads, exact.DGate, r.bound(gradientFactor, exact.DGate, plain.DGate))
	}
}

// steepness is the most that a norm of one or two columns magnifies a row.
func steepness(n reference.Norm) float64 {
	steepest := 0.0
	for row := range n.X.Rows {
		x := n.X.Row(row)
		if n.Kind == kernels.LayerNorm {
			steepest = max(steepest, 1/math.Hypot((x[0]-x[len(x)-1])/2, math.Sqrt(n.Eps)))
		} else {
			steepest = max(steepest, 1/max(math.Abs(x[0]), math.Abs(x[len(x)-1]), n.Eps))
		}
	}
	return steepest
}
