package kerneltest

import (
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func negativesCases(l *list) {
	add := func(s shape, first, count int, variants ...variant) {
		l.add(fmt.Sprintf("%v,first%d,count%d", s, first, count), func(r *rig) {
			args := kernels.SampleNegatives{First: first, Count: count, Out: r.output("Out", kernels.I32, s.rows.capacity, s.cols), Live: r.live(s.rows)}
			var random reference.Random
			args.Random, random = r.keys(s.rows)
			r.launch(func() error { return r.device.SampleNegatives(args) })
			r.expect("Out", args.Out, s.rows.live, random.Negatives(s.cols, first, count), 0)
		}, variants...)
	}
	l.eachShape(func(s shape, variants ...variant) { add(s, 1, 3952, variants...) })
	add(usualShape, 7, 1)
	add(usualShape, 0, math.MaxInt32)
}

type softmaxCase struct {
	shape
	items, negatives int
	temperature      float32
	stray, zeroItem  bool
}

func (c softmaxCase) String() string {
	return fmt.Sprintf("%v,V%d,negatives%d,temperature%v%s", c.shape, c.items, c.negatives, c.temperature, flags("strayIDs", c.stray, "zeroItem", c.zeroItem))
}

func softmaxCases(l *list, run func(softmaxCase, *rig)) {
	add := func(c softmaxCase, variants ...variant) { l.add(c, func(r *rig) { run(c, r) }, variants...) }
	l.eachShape(func(s shape, variants ...variant) {
		add(softmaxCase{shape: s, items: 40, negatives: 9, temperature: 0.05, stray: l.coin()}, variants...)
	})
	for _, negatives := range []int{1, 31, 32, 33, 127, 128, 129, 512, 1500} {
		add(softmaxCase{shape: shape{whole(21), 50}, items: 700, negatives: negatives, temperature: 0.05})
	}
	add(softmaxCase{shape: shape{whole(70), 256}, items: 2000, negatives: 128, temperature: 0.05})
	add(softmaxCase{shape: shape{whole(70), 16}, items: 20000, negatives: 16, temperature: 1})
	add(softmaxCase{shape: usualShape, items: 1, negatives: 4, temperature: 1})
	add(softmaxCase{shape: usualShape, items: 3, negatives: 128, temperature: 1})
	add(softmaxCase{shape: shape{whole(70), 8}, items: 40, negatives: 32, temperature: 0.005}) // exp overflows F32 unless the maximum comes off
	add(softmaxCase{shape: usualShape, items: 40, negatives: 9, temperature: 1, zeroItem: true})
}

func (c softmaxCase) setUp(r *rig) (kernels.SampledSoftmax, reference.SampledSoftmax) {
	host := reference.SampledSoftmax{
		Queries: r.normal(c.rows.live, c.cols, 1/math.Sqrt(float64(c.cols))), Table: r.normal(c.items, c.cols, 0.1),
		Positives:   r.ids(c.rows.live, c.items, c.stray),
		Negatives:   reference.Generate(c.rows.live, c.negatives, func(int, int) float64 { return float64(r.id(c.items, c.stray)) }),
		Temperature: float64(c.temperature),
	}
	if c.zeroItem {
		clear(host.Table.Row(0))
	}
	return kernels.SampledSoftmax{
		Queries: r.input("Queries", r.float, c.rows, host.Queries), Table: r.constant("Table", r.float, host.Table),
		Positives:   integers(r, "Positives", kernels.I32, c.rows.capacity, host.Positives),
		Negatives:   r.input("Negatives", kernels.I32, c.rows, host.Negatives),
		Temperature: c.temperature, Live: r.live(c.rows),
	}, host
}

func (c softmaxCase) forward(r *rig) {
	args, host := c.setUp(r)
	args.Loss = r.output("Loss", kernels.F32, 1, 1)
	args.DQueries = r.outputOr("DQueries", false, args.Queries)
	args.DScores = r.output("DScores", kernels.F32, c.rows.capacity, 1+c.negatives)
	r.launch(func() error { return r.device.SampledSoftmax(args) })
	exact, plain := twice(r, host.Forward)
	// With no rival the loss and its gradients are differences of equal terms, of these sizes.
	var logit, dScore float64
	if c.items == 1 {
		logit = f32Tolerance / host.Temperature
		dScore = logit / float64(c.rows.live)
	}
	r.expect("Loss", args.Loss, 1, exact.Loss, max(logit, r.bound(valueFactor, exact.Loss, plain.Loss)))
	r.expect("DQueries", args.DQueries, c.rows.live, exact.DQueries, max(dScore, r.bound(gradientFactor, exact.DQueries, plain.DQueries)))
	r.expect("DScores", args.DScores, c.rows.live, exact.DScores, max(dScore, r.bound(gradientFactor, exact.DScores, plain.DScores)))
}

func (c softmaxCase) backward(r *rig) {
	forward, host := c.setUp(r)
	dScores := host.Forward(reference.Exact).DScores.Map(reference.F32)
	forward.DScores = r.input("DScores", kernels.F32, c.rows, dScores)
	dTable, start := r.accumulator("DTable", c.items, c.cols, 0.01)
	r.launch(func() error {
		return r.device.SampledSoftmaxBackward(kernels.SampledSoftmaxBackward{SampledSoftmax: forward, DTable: dTable})
	})
	exact, plain := twice(r, func(round reference.Rounding) matrix { return host.Backward(round, dScores) })
	bound := r.bound(gradientFactor, exact, plain)
	if c.cols == 1 {
		// A unit vector of one column is ±1, and its gradient the difference of equal terms.
		bound = max(bound, f32Bound(dScores)*host.Queries.Largest()*steepness(reference.Norm{Kind: kernels.UnitNorm, X: host.Table}))
	}
	r.expectSum("DTable", dTable, start, exact, bound)
}

func crossEntropyCases(l *list) {
	add := func(s shape, temperature float32, variants ...variant) {
		l.add(fmt.Sprintf("%v,temperature%v", s, temperature), func(r *rig) { s.crossEntropy(r, temperature) }, variants...)
	}
	for _, cols := range []int{2, 31, 511, 512, 513, 4097, 20001} {
		add(shape{whole(5), cols}, 0.05)
	}
	add(shape{partial(15, 30), 50}, 1, everyVariant...)
	add(shape{partial(0, 8), 9}, 1)
	add(shape{partial(520, 530), 3}, 1)
	add(shape{whole(9), 70}, 0.002) // exp overflows F32 unless the maximum comes off
}

func (s shape) crossEntropy(r *rig, temperature float32) {
	host := reference.CrossEntropy{
		Scores: r.normal(s.rows.live, s.cols, 0.3), Offsets: r.normal(1, s.cols, 2).Data, Targets: r.ids(s.rows.live, s.cols, true),
		Temperature: float64(temperature), Total: 2 * s.rows.live,
	}
	for col := 2; col < s.cols; col += 3 {
		if !slices.Contains(host.Targets, col) {
			host.Offsets[col] = math.Inf(-1)
		}
	}
	args := kernels.CrossEntropy{
		Scores: r.input("Scores", kernels.F32, s.rows, host.Scores), Offsets: r.constant("Offsets", kernels.F32, asRow(host.Offsets...)),
		Targets: integers(r, "Targets", kernels.I32, s.rows.capacity, host.Targets), Temperature: temperature,
		Live: r.live(s.rows), Total: integers(r, "Total", kernels.I32, 1, []int{host.Total}),
		DScores: r.output("DScores", r.float, s.rows.capacity, s.cols),
	}
	var start matrix
	args.Loss, start = r.accumulator("Loss", 1, 1, 1)
	r.launch(func() error { return r.device.CrossEntropy(args) })
	loss, dScores := host.Forward()
	r.expectSum("Loss", args.Loss, start, asRow(loss), f32Bound(asRow(loss)))
	r.expect("DScores", args.DScores, s.rows.live, dScores, r.bound(valueFactor, dScores, dScores.Map(reference.BF16)))
}

func asRow(values ...float64) matrix { return matrix{Rows: 1, Cols: len(values), Data: values} }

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
