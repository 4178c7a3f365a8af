package cases

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/internal/reference"
	"github.com/transducer/transducer/kernels"
)

var blockOperations = []operationCases{
	{"Activate", func(l *list) { activateCases(l, activateCase.forward) }},
	{"ActivateBackward", func(l *list) { activateCases(l, activateCase.backward) }},
	{"AffineNorm", affineNormCases},
	{"AffineNormBackward", affineNormBackwardCases},
	{"Rotate", rotateCases},
	{"TaskLoss", taskLossCases},
	{"InvalidBlocks", func(l *list) { l.add("all", invalidBlocks) }},
}

type activateCase struct {
	shape
	function                kernels.Activation
	gate, dropout, residual bool
}

func (c activateCase) String() string {
	return [...]string{"identity,", "relu,", "silu,"}[c.function] + c.shape.String() + flags("gate", c.gate, "dropout", c.dropout, "residual", c.residual)
}

func activateCases(l *list, run func(activateCase, *rig)) {
	add := func(c activateCase, variants ...variant) { l.add(c, func(r *rig) { run(c, r) }, variants...) }
	functions := []kernels.Activation{kernels.Identity, kernels.ReLU, kernels.SiLU}
	l.eachShape(func(s shape, variants ...variant) {
		add(activateCase{s, pick(l, functions...), l.coin(), l.coin(), l.coin()}, variants...)
	})
	for _, function := range functions {
		for options := range 4 {
			add(activateCase{shape{whole(9), 75}, function, options&1 != 0, options&2 != 0, options != 1})
		}
	}
	add(activateCase{shape{whole(3), 11008}, kernels.SiLU, true, true, true})
}

func (c activateCase) input(r *rig, name string, wanted bool) (kernels.Tensor, matrix) {
	if !wanted {
		return kernels.Tensor{}, matrix{}
	}
	values := r.normal(c.rows.live, c.cols, 2)
	return r.input(name, r.float, c.rows, values), values
}

func (c activateCase) setUp(r *rig) (args kernels.Activate, host reference.Activate) {
	args.Function, host.Function, args.Live = c.function, c.function, r.live(c.rows)
	args.X, host.X = c.input(r, "X", true)
	args.Gate, host.Gate = c.input(r, "Gate", c.gate)
	args.Residual, host.Residual = c.input(r, "Residual", c.residual)
	if c.dropout {
		args.Dropout, host.Dropout = r.dropout(0.2, c.rows)
	}
	return args, host
}

func (c activateCase) forward(r *rig) {
	args, host := c.setUp(r)
	args.Out = r.outputOr("Out", false, args.X)
	r.launch(func() error { return r.device.Activate(args) })
	exact, plain := twice(r, host.Forward)
	r.expect("Out", args.Out, c.rows.live, exact, r.bound(valueFactor, exact, plain))
}

func (c activateCase) backward(r *rig) {
	forward, host := c.setUp(r)
	dOut, upstream := c.input(r, "DOut", true)
	args := kernels.ActivateBackward{Activate: forward, DOut: dOut, DX: r.outputOr("DX", false, dOut)}
	if c.gate {
		args.DGate = r.outputOr("DGate", false, dOut)
	}
	r.launch(func() error { return r.device.ActivateBackward(args) })
	exact, plain := twice(r, func(round reference.Rounding) reference.NormGradients { return host.Backward(round, upstream) })
	r.expect("DX", args.DX, c.rows.live, exact.DX, r.bound(gradientFactor, exact.DX, plain.DX))
	if c.gate {
		r.expect("DGate", args.DGate, c.rows.live, exact.DGate, r.bound(gradientFactor, exact.DGate, plain.DGate))
	}
}

func rotateCases(l *list) {
	add := func(rows extent, heads kernels.Heads, inverse bool, variants ...variant) {
		l.add(fmt.Sprintf("R%v,%s%s", rows, headsName(heads), flags("inverse", inverse)), func(r *rig) { rotate(r, rows, heads, inverse) }, variants...)
	}
	for _, heads := range []kernels.Heads{
		{Count: 3, Size: 25, Stride: 32}, {Count: 1, Size: 50, Stride: 56}, {Count: 40, Size: 128, Stride: 128}, {Count: 2, Size: 256, Stride: 256},
		{Count: 5, Size: 5, Stride: 6}, {Count: 7, Size: 2, Stride: 2}, {Count: 3, Size: 1, Stride: 8},
	} {
		add(partial(21, 30), heads, false, padded, odd)
		add(whole(9), heads, true)
	}
	for _, rows := range liveExtents {
		add(rows, normHeads[0], l.coin(), padded, replayed)
	}
}

func rotate(r *rig, rows extent, heads kernels.Heads, inverse bool) {
	const base, longest = 10000, 8192
	x, positions := r.normal(rows.live, heads.Count*heads.Size, 1), r.ids(rows.live, longest, false)
	args := kernels.Rotate{
		X: r.input("X", r.float, rows, spread(x, heads, math.NaN())), Out: r.output("Out", r.float, rows.capacity, heads.Cols()),
		Heads: heads, Positions: integers(r, "Positions", kernels.I32, rows.capacity, positions), Base: base, Inverse: inverse, Live: r.live(rows),
	}
	r.launch(func() error { return r.device.Rotate(args) })
	for i := 0; inverse && i < len(positions); i++ {
		positions[i] *= -1
	}
	exact, plain := twice(r, func(round reference.Rounding) matrix { return reference.Rotate(round, x, heads.Size, positions, base) })
	r.expectRows("Out", args.Out, reference.FirstRows(rows.live), heads, exact, r.bound(valueFactor, exact, plain))
}

func taskLossCases(l *list) {
	add := func(s shape, variants ...variant) { l.add(s, s.taskLoss, variants...) }
	add(shape{partial(150, 300), 3}, everyVariant...)
	add(shape{whole(5000), 1})
	add(shape{whole(21), kernels.MaxTasks})
	for _, rows := range liveExtents {
		add(shape{rows, l.upTo(9)})
	}
}

func (s shape) taskLoss(r *rig) {
	outputs, offsets, regressions := r.normal(s.rows.live, s.cols, 3), r.normal(1, s.cols, 1), r.random.Uint64()&^3|2
	labels := reference.Generate(s.rows.live, s.cols, func(row, task int) float64 {
		switch {
		case r.random.IntN(3) == 0:
			outputs.Row(row)[task] = math.NaN()
			return math.NaN()
		case regressions>>task&1 != 0:
			return reference.BF16(r.random.NormFloat64())
		case row%50 == 7: // eᶻ overflows in F32
			outputs.Row(row)[task] *= 32
		}
		return float64(r.random.IntN(2))
	})
	args := kernels.TaskLoss{
		Outputs: r.input("Outputs", kernels.F32, s.rows, outputs), Offsets: r.constant("Offsets", kernels.F32, offsets),
		Labels:      r.fill(r.blank("Labels", kernels.F32, 1, s.rows.capacity*s.cols), 1, matrix{Rows: 1, Cols: len(labels.Data), Data: labels.Data}),
		Regressions: regressions, Live: r.live(s.rows),
		Loss: r.output("Loss", kernels.F32, 1, 1), DOutputs: r.output("DOutputs", r.float, s.rows.capacity, s.cols),
	}
	r.launch(func() error { return r.device.TaskLoss(args) })
	loss, gradient := reference.TaskLoss(outputs, offsets, labels, regressions)
	r.expect("Loss", args.Loss, 1, matrix{Rows: 1, Cols: 1, Data: []float64{loss}}, f32Tolerance*loss)
	r.expect("DOutputs", args.DOutputs, s.rows.live, gradient, r.bound(valueFactor, gradient, gradient.Map(reference.BF16)))
}

func invalidBlocks(r *rig) {
	const rows, cols = 6, 128
	row := func() kernels.Tensor { return r.floats(rows, cols) }
	dropout := kernels.Dropout{Rate: 0.5, Random: r.zeroKeys(rows)}

	activation := kernels.Activate{X: row(), Gate: row(), Dropout: dropout, Live: r.list(1)}
	refusals(r, r.device.ActivateBackward, kernels.ActivateBackward{Activate: activation, DOut: row(), DX: row(), DGate: row()},
		map[string]func(*kernels.ActivateBackward){"DGate without Gate": func(a *kernels.ActivateBackward) { a.Gate = kernels.Tensor{} }})
	activation.Residual, activation.Out = row(), row()
	refusals(r, r.device.Activate, activation, map[string]func(*kernels.Activate){
		"unknown function": func(a *kernels.Activate) { a.Function = kernels.SiLU + 1 },
		"Out over Gate":    func(a *kernels.Activate) { a.Out = a.Gate },
	})

	norm := kernels.AffineNorm{Eps: 1, X: row(), Gate: row(), Weight: r.f32s(1, cols), Bias: r.f32s(1, cols), Dropout: dropout, Live: r.list(1)}
	refusals(r, r.device.AffineNormBackward, kernels.AffineNormBackward{
		AffineNorm: norm, DOut: r.floats(rows, 3*cols), Residual: row(), DX: row(), DGate: row(), DWeight: r.f32s(1, cols), DBias: r.f32s(1, cols),
	}, map[string]func(*kernels.AffineNormBackward){
		"no DBias":   func(a *kernels.AffineNormBackward) { a.DBias = kernels.Tensor{} },
		"no DWeight": func(a *kernels.AffineNormBackward) { a.DWeight = kernels.Tensor{} },
	})
	norm.Out, norm.Quantized = r.floats(rows, 3*cols), r.zeroFP8(kernels.Block1x128, rows, 3*cols)
	refusals(r, r.device.AffineNorm, norm, map[string]func(*kernels.AffineNorm){
		"a unit norm":              func(a *kernels.AffineNorm) { a.Kind = kernels.UnitNorm },
		"no output":                func(a *kernels.AffineNorm) { a.Out, a.Quantized = kernels.Tensor{}, kernels.Quantized{} },
		"a scale for the row":      func(a *kernels.AffineNorm) { a.Quantized = r.zeroFP8(kernels.BlockRow, rows, 3*cols) },
		"X within Out and dropout": func(a *kernels.AffineNorm) { a.X = a.Out.SliceCols(cols, cols) },
	})

	refusals(r, r.device.TaskLoss, kernels.TaskLoss{
		Outputs: r.f32s(rows, 8), Offsets: r.f32s(1, 8), Labels: r.f32s(1, 8*rows), Live: r.list(1), Loss: r.f32s(1, 1), DOutputs: r.floats(rows, 8),
	}, map[string]func(*kernels.TaskLoss){"too many tasks": func(a *kernels.TaskLoss) {
		a.Outputs, a.Offsets, a.Labels, a.DOutputs = r.f32s(rows, cols), r.f32s(1, cols), r.f32s(1, rows*cols), row()
	}})
	refusals(r, r.device.Rotate, kernels.Rotate{X: row(), Out: row(), Heads: tightHeads(2, cols/2), Positions: r.list(rows), Base: 10, Live: r.list(1)},
		map[string]func(*kernels.Rotate){
			"an odd stride": func(a *kernels.Rotate) { a.Heads = tightHeads(cols, 1) },
			"no base":       func(a *kernels.Rotate) { a.Base = 0 },
		})
}
