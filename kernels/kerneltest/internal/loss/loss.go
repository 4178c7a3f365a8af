package loss

import (
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/norm"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func negativesCases(l *rig.List) {
	add := func(s rig.Shape, first, count int, variants ...rig.Variant) {
		l.Add(fmt.Sprintf("%v,first%d,count%d", s, first, count), func(r *rig.Rig) {
			args := kernels.SampleNegatives{First: first, Count: count, Out: r.Output("Out", kernels.I32, s.Rows.Capacity, s.Cols), Live: r.Live(s.Rows)}
			var random reference.Random
			args.Random, random = r.Keys(s.Rows)
			r.Launch(func() error { return r.Device.SampleNegatives(args) })
			r.Expect("Out", args.Out, s.Rows.Live, random.Negatives(s.Cols, first, count), 0)
		}, variants...)
	}
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) { add(s, 1, 3952, variants...) })
	add(rig.UsualShape, 7, 1)
	add(rig.UsualShape, 0, math.MaxInt32)
}

type softmaxCase struct {
	rig.Shape
	items, negatives int
	temperature      float32
	stray, zeroItem  bool
}

func (c softmaxCase) String() string {
	return fmt.Sprintf("%v,V%d,negatives%d,temperature%v%s", c.Shape, c.items, c.negatives, c.temperature, rig.Flags("strayIDs", c.stray, "zeroItem", c.zeroItem))
}

func softmaxCases(l *rig.List, run func(softmaxCase, *rig.Rig)) {
	add := func(c softmaxCase, variants ...rig.Variant) { l.Add(c, func(r *rig.Rig) { run(c, r) }, variants...) }
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		add(softmaxCase{Shape: s, items: 40, negatives: 9, temperature: 0.05, stray: l.Coin()}, variants...)
	})
	for _, negatives := range []int{1, 31, 32, 33, 127, 128, 129, 512, 1500} {
		add(softmaxCase{Shape: rig.Shape{Rows: rig.Whole(21), Cols: 50}, items: 700, negatives: negatives, temperature: 0.05})
	}
	add(softmaxCase{Shape: rig.Shape{Rows: rig.Whole(70), Cols: 256}, items: 2000, negatives: 128, temperature: 0.05})
	add(softmaxCase{Shape: rig.Shape{Rows: rig.Whole(70), Cols: 16}, items: 20000, negatives: 16, temperature: 1})
	add(softmaxCase{Shape: rig.UsualShape, items: 1, negatives: 4, temperature: 1})
	add(softmaxCase{Shape: rig.UsualShape, items: 3, negatives: 128, temperature: 1})
	// A GPU sorts 4,096 pairs of token and candidate at a time, from as many lists of that length.
	add(softmaxCase{Shape: rig.Shape{Rows: rig.Partial(300, 350), Cols: 12}, items: 3, negatives: 128, temperature: 1})
	add(softmaxCase{Shape: rig.Shape{Rows: rig.Whole(70), Cols: 4}, items: 140000, negatives: 128, temperature: 1})
	many := softmaxCase{Shape: rig.Shape{Rows: rig.Whole(4200), Cols: 4}, items: 5000, negatives: 4096, temperature: 1}
	l.AddLarge(many, func(r *rig.Rig) { run(many, r) })
	add(softmaxCase{Shape: rig.Shape{Rows: rig.Whole(70), Cols: 8}, items: 40, negatives: 32, temperature: 0.005}) // exp overflows F32 unless the maximum comes off
	add(softmaxCase{Shape: rig.UsualShape, items: 40, negatives: 9, temperature: 1, zeroItem: true})
}

func (c softmaxCase) setUp(r *rig.Rig) (kernels.SampledSoftmax, reference.SampledSoftmax) {
	host := reference.SampledSoftmax{
		Queries: r.Normal(c.Rows.Live, c.Cols, 1/math.Sqrt(float64(c.Cols))), Table: r.Normal(c.items, c.Cols, 0.1),
		Positives:   r.IDs(c.Rows.Live, c.items, c.stray),
		Negatives:   reference.Generate(c.Rows.Live, c.negatives, func(int, int) float64 { return float64(r.ID(c.items, c.stray)) }),
		Temperature: float64(c.temperature),
	}
	if c.zeroItem {
		clear(host.Table.Row(0))
	}
	return kernels.SampledSoftmax{
		Queries: r.Input("Queries", r.Float, c.Rows, host.Queries), Table: r.Constant("Table", r.Float, host.Table),
		Positives:   rig.Integers(r, "Positives", kernels.I32, c.Rows.Capacity, host.Positives),
		Negatives:   r.Input("Negatives", kernels.I32, c.Rows, host.Negatives),
		Temperature: c.temperature, Live: r.Live(c.Rows),
	}, host
}

func (c softmaxCase) forward(r *rig.Rig) {
	args, host := c.setUp(r)
	args.Loss = r.Output("Loss", kernels.F32, 1, 1)
	args.DQueries = r.OutputOr("DQueries", false, args.Queries)
	args.DScores = r.Output("DScores", kernels.F32, c.Rows.Capacity, 1+c.negatives)
	r.Launch(func() error { return r.Device.SampledSoftmax(args) })
	exact, plain := rig.Twice(r, host.Forward)
	// With no rival the loss and its gradients are differences of equal terms, of these sizes.
	var logit, dScore float64
	if c.items == 1 {
		logit = rig.F32Tolerance / host.Temperature
		dScore = logit / float64(c.Rows.Live)
	}
	r.Expect("Loss", args.Loss, 1, exact.Loss, max(logit, r.Bound(rig.ValueFactor, exact.Loss, plain.Loss)))
	r.Expect("DQueries", args.DQueries, c.Rows.Live, exact.DQueries, max(dScore, r.Bound(rig.GradientFactor, exact.DQueries, plain.DQueries)))
	r.Expect("DScores", args.DScores, c.Rows.Live, exact.DScores, max(dScore, r.Bound(rig.GradientFactor, exact.DScores, plain.DScores)))
}

func (c softmaxCase) backward(r *rig.Rig) {
	forward, host := c.setUp(r)
	dScores := host.Forward(reference.Exact).DScores.Map(reference.F32)
	forward.DScores = r.Input("DScores", kernels.F32, c.Rows, dScores)
	dTable, start := r.Accumulator("DTable", c.items, c.Cols, 0.01)
	r.Launch(func() error {
		return r.Device.SampledSoftmaxBackward(kernels.SampledSoftmaxBackward{SampledSoftmax: forward, DTable: dTable})
	})
	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.Matrix { return host.Backward(round, dScores) })
	bound := r.Bound(rig.GradientFactor, exact, plain)
	if c.Cols == 1 {
		// A unit vector of one column is ±1, and its gradient the difference of equal terms.
		bound = max(bound, rig.F32Bound(dScores)*host.Queries.Largest()*norm.Steepness(reference.Norm{Kind: kernels.UnitNorm, X: host.Table}))
	}
	r.ExpectSum("DTable", dTable, start, exact, bound)
}

func crossEntropyCases(l *rig.List) {
	add := func(s rig.Shape, temperature float32, variants ...rig.Variant) {
		l.Add(fmt.Sprintf("%v,temperature%v", s, temperature), func(r *rig.Rig) { crossEntropy(r, s, temperature) }, variants...)
	}
	for _, cols := range []int{2, 31, 511, 512, 513, 4097, 20001} {
		add(rig.Shape{Rows: rig.Whole(5), Cols: cols}, 0.05)
	}
	add(rig.Shape{Rows: rig.Partial(15, 30), Cols: 50}, 1, rig.EveryVariant...)
	add(rig.Shape{Rows: rig.Partial(0, 8), Cols: 9}, 1)
	add(rig.Shape{Rows: rig.Partial(520, 530), Cols: 3}, 1)
	add(rig.Shape{Rows: rig.Whole(9), Cols: 70}, 0.002) // exp overflows F32 unless the maximum comes off
}

func crossEntropy(r *rig.Rig, s rig.Shape, temperature float32) {
	host := reference.CrossEntropy{
		Scores: r.Normal(s.Rows.Live, s.Cols, 0.3), Offsets: r.Normal(1, s.Cols, 2).Data, Targets: r.IDs(s.Rows.Live, s.Cols, true),
		Temperature: float64(temperature), Total: 2 * s.Rows.Live,
	}
	for col := 2; col < s.Cols; col += 3 {
		if !slices.Contains(host.Targets, col) {
			host.Offsets[col] = math.Inf(-1)
		}
	}
	args := kernels.CrossEntropy{
		Scores: r.Input("Scores", kernels.F32, s.Rows, host.Scores), Offsets: r.Constant("Offsets", kernels.F32, rig.AsRow(host.Offsets...)),
		Targets: rig.Integers(r, "Targets", kernels.I32, s.Rows.Capacity, host.Targets), Temperature: temperature,
		Live: r.Live(s.Rows), Total: rig.Integers(r, "Total", kernels.I32, 1, []int{host.Total}),
		DScores: r.Output("DScores", r.Float, s.Rows.Capacity, s.Cols),
	}
	var start reference.Matrix
	args.Loss, start = r.Accumulator("Loss", 1, 1, 1)
	r.Launch(func() error { return r.Device.CrossEntropy(args) })
	loss, dScores := host.Forward()
	r.ExpectSum("Loss", args.Loss, start, rig.AsRow(loss), rig.F32Bound(rig.AsRow(loss)))
	r.Expect("DScores", args.DScores, s.Rows.Live, dScores, r.Bound(rig.ValueFactor, dScores, dScores.Map(reference.BF16)))
}

func taskLossCases(l *rig.List) {
	add := func(s rig.Shape, variants ...rig.Variant) {
		l.Add(s, func(r *rig.Rig) { taskLoss(r, s, false) }, variants...)
	}
	add(rig.Shape{Rows: rig.Partial(150, 300), Cols: 3}, rig.EveryVariant...)
	add(rig.Shape{Rows: rig.Whole(5000), Cols: 1})
	add(rig.Shape{Rows: rig.Whole(21), Cols: kernels.MaxTasks})
	for _, s := range []rig.Shape{{Rows: rig.Partial(1500, 2048), Cols: 2}, {Rows: rig.Whole(77), Cols: 1}} {
		l.Add(s, func(r *rig.Rig) { taskLoss(r, s, true) })
	}
	for _, rows := range rig.LiveExtents {
		add(rig.Shape{Rows: rows, Cols: l.UpTo(9)})
	}
}

func taskLoss(r *rig.Rig, s rig.Shape, rowOffsets bool) {
	outputs, offsets, regressions := r.Normal(s.Rows.Live, s.Cols, 3), r.Normal(1, s.Cols, 1), r.Random.Uint64()&^3|2
	labels := reference.Generate(s.Rows.Live, s.Cols, func(row, task int) float64 {
		switch {
		case r.Random.IntN(3) == 0:
			outputs.Row(row)[task] = math.NaN()
			return math.NaN()
		case regressions>>task&1 != 0:
			return reference.BF16(r.Random.NormFloat64())
		case row%50 == 7: // eᶻ overflows in F32
			outputs.Row(row)[task] *= 32
		}
		return float64(r.Random.IntN(2))
	})
	if rowOffsets {
		offsets = r.Normal(s.Rows.Capacity, s.Cols, 1)
	}
	args := kernels.TaskLoss{
		Outputs: r.Input("Outputs", kernels.F32, s.Rows, outputs), Offsets: r.Constant("Offsets", kernels.F32, reference.Matrix{Rows: 1, Cols: len(offsets.Data), Data: offsets.Data}),
		Labels:      r.Fill(r.Blank("Labels", kernels.F32, 1, s.Rows.Capacity*s.Cols), 1, reference.Matrix{Rows: 1, Cols: len(labels.Data), Data: labels.Data}),
		Regressions: regressions, Live: r.Live(s.Rows),
		Loss: r.Output("Loss", kernels.F32, 1, 1), DOutputs: r.Output("DOutputs", r.Float, s.Rows.Capacity, s.Cols),
	}
	r.Launch(func() error { return r.Device.TaskLoss(args) })
	loss, gradient := reference.TaskLoss(outputs, offsets, labels, regressions)
	r.Expect("Loss", args.Loss, 1, reference.Matrix{Rows: 1, Cols: 1, Data: []float64{loss}}, rig.F32Tolerance*loss)
	r.Expect("DOutputs", args.DOutputs, s.Rows.Live, gradient, r.Bound(rig.ValueFactor, gradient, gradient.Map(reference.BF16)))
}
