package norm

import (
	"cmp"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type normCase struct {
	rig.Shape
	kind                    kernels.NormKind
	heads                   kernels.Heads // replaces the shape's columns
	gate, dropout           bool
	inPlace, residual       bool
	quantized               kernels.Block
	onlyQuantized           bool
	offCentre, nearlyVanish bool
}

func (c normCase) String() string {
	return [...]string{"layer,", "unit,"}[c.kind] + c.Shape.String() + rig.Flags(
		rig.HeadsName(c.heads), c.heads.Count > 0, "gate", c.gate, "dropout", c.dropout, "inPlace", c.inPlace, "residual", c.residual,
		quantize.BlockName(c.quantized), c.quantized.Rows > 0, "noOut", c.onlyQuantized, "offCentre", c.offCentre, "tiny", c.nearlyVanish)
}

func headsShape(heads kernels.Heads) rig.Shape {
	return rig.Shape{Rows: rig.Partial(21, 30), Cols: heads.Cols()}
}

// sharedNormCases are those of both directions.
func sharedNormCases(l *rig.List, add func(normCase, ...rig.Variant)) {
	for _, kind := range []kernels.NormKind{kernels.LayerNorm, kernels.UnitNorm} {
		l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
			add(normCase{Shape: s, kind: kind, gate: l.Coin(), dropout: l.Coin()}, variants...)
		})
		for options := range 4 {
			add(normCase{Shape: rig.Shape{Rows: rig.Whole(40), Cols: 200}, kind: kind, gate: options&1 != 0, dropout: options&2 != 0})
		}
		for _, heads := range rig.NormHeads {
			add(normCase{Shape: headsShape(heads), kind: kind, heads: heads, gate: true, dropout: true}, rig.Padded, rig.Odd)
		}
		add(normCase{Shape: headsShape(rig.NormHeads[0]), kind: kind, heads: rig.NormHeads[0]})
		add(normCase{Shape: rig.UsualShape, kind: kind, offCentre: true})
		add(normCase{Shape: rig.UsualShape, kind: kind, nearlyVanish: true})
	}
}

func normCases(l *rig.List) {
	add := func(c normCase, variants ...rig.Variant) { l.Add(c, c.forward, variants...) }
	sharedNormCases(l, add)
	add(normCase{Shape: rig.UsualShape, gate: true, inPlace: true}, rig.Padded, rig.Odd)
	for _, block := range quantize.Blocks[:2] {
		for _, cols := range []int{1, 50, 128, 129, 256, 300, 1025, kernels.MaxRowWidth} {
			add(normCase{Shape: rig.Shape{Rows: rig.Whole(19), Cols: cols}, quantized: block, gate: l.Coin(), dropout: l.Coin()})
		}
		add(normCase{Shape: rig.Shape{Rows: rig.Partial(50, 70), Cols: 270}, quantized: block, gate: true, dropout: true}, rig.EveryVariant...)
		add(normCase{Shape: rig.Shape{Rows: rig.Partial(50, 70), Cols: 270}, kind: kernels.UnitNorm, quantized: block, onlyQuantized: true}, rig.Padded, rig.Odd)
		add(normCase{Shape: headsShape(rig.NormHeads[5]), heads: rig.NormHeads[5], quantized: block, gate: true})
	}
}

func normBackwardCases(l *rig.List) {
	add := func(c normCase, variants ...rig.Variant) { l.Add(c, c.backward, variants...) }
	sharedNormCases(l, add)
	for _, inPlace := range []bool{false, true} {
		add(normCase{Shape: rig.UsualShape, residual: true, inPlace: inPlace}, rig.Padded, rig.Odd)
		add(normCase{Shape: rig.Shape{Rows: rig.Whole(9), Cols: 1100}, kind: kernels.UnitNorm, residual: true, inPlace: inPlace})
		add(normCase{Shape: headsShape(rig.NormHeads[0]), heads: rig.NormHeads[0], gate: true, dropout: true, residual: true, inPlace: inPlace})
	}
}

func (c normCase) draw(r *rig.Rig) reference.Matrix {
	return r.Normal(c.Rows.Live, cmp.Or(c.heads.Count*c.heads.Size, c.Cols), 1)
}

func (c normCase) input(r *rig.Rig, name string, values reference.Matrix) kernels.Tensor {
	return r.Input(name, r.Float, c.Rows, rig.Spread(values, c.heads, math.NaN()))
}

func (c normCase) setUp(r *rig.Rig) (kernels.Norm, reference.Norm) {
	const eps = float32(1e-6)
	host := reference.Norm{Kind: c.kind, Eps: float64(eps), X: c.draw(r)}
	switch {
	case c.offCentre: // the variance is lost if it is taken as E[x²] − E[x]²
		host.X = host.X.Map(func(value float64) float64 { return reference.BF16(100 + value) })
	case c.nearlyVanish: // Eps decides the result
		host.X = host.X.Map(func(value float64) float64 { return math.Ldexp(value, [...]int{-10, -24}[c.kind]) })
		clear(host.X.Row(0))
	}
	args := kernels.Norm{Kind: c.kind, Eps: eps, Heads: c.heads, X: c.input(r, "X", host.X), Live: r.Live(c.Rows)}
	if c.gate {
		host.Gate = c.draw(r)
		args.Gate = c.input(r, "Gate", host.Gate)
	}
	if c.dropout {
		args.Dropout, host.Dropout = r.Dropout(0.2, c.Rows)
		host.Dropout.Heads = c.heads
	}
	return args, host
}

func (c normCase) forward(r *rig.Rig) {
	args, host := c.setUp(r)
	args.Out = r.OutputOr("Out", c.inPlace, args.X)
	quantized := quantize.QuantizedOutput(r, "Quantized", c.quantized, c.Rows.Capacity, c.Cols)
	if !c.onlyQuantized {
		args.Quantized = quantized
	}
	r.Launch(func() error { return r.Device.Norm(args) })
	rows := reference.FirstRows(c.Rows.Live)
	exact, plain := rig.Twice(r, host.Forward)
	r.ExpectRows("Out", args.Out, rows, c.heads, exact, r.Bound(rig.ValueFactor, exact, plain))
	if c.quantized.Rows == 0 {
		return
	}
	want := reference.Quantize(r.Download(args.Out, rows), c.quantized, 0)
	if c.onlyQuantized {
		args.Out, args.Quantized = kernels.Tensor{}, quantized
		r.Launch(func() error { return r.Device.Norm(args) })
	}
	quantize.ExpectQuantized(r, "Quantized", quantized, want)
}

func (c normCase) backward(r *rig.Rig) {
	forward, host := c.setUp(r)
	dOut, residual := c.draw(r), reference.Matrix{}
	args := kernels.NormBackward{Norm: forward, DOut: c.input(r, "DOut", dOut)}
	like := args.X
	if c.residual {
		residual = c.draw(r)
		args.Residual = c.input(r, "Residual", residual)
		like = args.Residual
	}
	args.DX = r.OutputOr("DX", c.inPlace, like)
	if c.gate {
		args.DGate = r.OutputOr("DGate", false, args.X)
	}
	r.Launch(func() error { return r.Device.NormBackward(args) })
	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.NormGradients { return host.Backward(round, dOut, residual) })
	rows, bound := reference.FirstRows(c.Rows.Live), r.Bound(rig.GradientFactor, exact.DX, plain.DX)
	if c.Cols <= 2 {
		// So narrow a row has no freedom left, and its gradient is the difference of equal terms.
		bound = max(bound, rig.F32Bound(dOut)*Steepness(host))
	}
	r.ExpectRows("DX", args.DX, rows, c.heads, exact.DX, bound)
	if c.gate {
		r.ExpectRows("DGate", args.DGate, rows, c.heads, exact.DGate, r.Bound(rig.GradientFactor, exact.DGate, plain.DGate))
	}
}

// Steepness is the most that a norm of one or two columns magnifies a row.
func Steepness(n reference.Norm) float64 {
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
