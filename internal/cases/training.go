package cases

import (
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/reference"
	"github.com/transducer/transducer/kernels"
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

func adamWCases(l *list) {
	add := func(n, step int, decay float32, working bool, variants ...variant) {
		name := fmt.Sprintf("n%d,step%d%s", n, step, flags("decay", decay > 0, "working", working))
		l.add(name, func(r *rig) { adamW(r, n, step, decay, working) }, variants...)
	}
	for _, n := range []int{1, 3, 4, 7, 8, 9, 255, 256, 257, 1025, 600001} {
		add(n, 3, 0.1, true)
	}
	add(1001, 1, 0, true, everyVariant...)
	l.add("skipped", skippedAdamW, everyVariant...)
	add(1001, 1000, 0.1, false, padded, odd)
	for range randomCases {
		add(l.upTo(5000), l.upTo(50), float32(l.random.IntN(2))/4, l.coin(), l.anyVariant())
	}
}

func adamW(r *rig, n, step int, decay float32, working bool) {
	// The rate and Eps are large enough for a mistake in either to pass the bound.
	args := kernels.AdamW{Beta1: 0.9, Beta2: 0.98, Eps: 0.01, WeightDecay: decay}
	host := reference.AdamW{Rate: 0.25, Beta1: float64(args.Beta1), Beta2: float64(args.Beta2), Eps: float64(args.Eps), WeightDecay: float64(decay), Step: step}
	weights, grads, mean, variance := r.normal(1, n, 1), r.normal(1, n, 1), r.normal(1, n, 0.1), r.normal(1, n, 0.1).Map(math.Abs)
	for i := 1; i < n; i += 5 { // as for an item that no batch has held yet
		grads.Data[i], mean.Data[i], variance.Data[i] = 0, 0, 0
	}
	state := func(name string, values matrix) kernels.Tensor {
		return r.fill(r.output(name, kernels.F32, 1, n), 1, values)
	}
	args.Weights, args.Grads, args.Mean, args.Variance = state("Weights", weights), state("Grads", grads), state("Mean", mean), state("Variance", variance)
	first, second := host.Corrections()
	args.Step = r.constant("Step", kernels.F32, matrix{Rows: 1, Cols: 3, Data: []float64{host.Rate, first, second}})
	if working {
		args.Working = r.output("Working", r.float, 1, n)
	}
	r.launch(func() error { return r.device.AdamW(args) })
	host.Update(weights.Data, grads.Data, mean.Data, variance.Data)
	r.expect("Weights", args.Weights, 1, weights, f32Bound(weights))
	r.expect("Mean", args.Mean, 1, mean, f32Bound(mean))
	r.expect("Variance", args.Variance, 1, variance, f32Bound(variance))
	r.expect("Grads", args.Grads, 1, reference.New(1, n), 0)
	if working {
		r.expect("Working", args.Working, 1, r.download(args.Weights, []int{0}).Map(rounding(r.float)), 0)
	}
}

// skippedAdamW declares no outputs, so that any write is a fault.
func skippedAdamW(r *rig) {
	state := func(name string, dtype kernels.DType) kernels.Tensor {
		return r.constant(name, dtype, r.normal(1, 1001, 1))
	}
	args := kernels.AdamW{
		Weights: state("Weights", kernels.F32), Grads: state("Grads", kernels.F32), Mean: state("Mean", kernels.F32), Variance: state("Variance", kernels.F32),
		Working: state("Working", r.float), Step: r.constant("Step", kernels.F32, r.normal(1, 3, 1)), WeightDecay: 0.1, Live: r.live(partial(0, 1)),
	}
	r.launch(func() error { return r.device.AdamW(args) })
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

var trainingOperations = []operationCases{
	{"CrossEntropy", crossEntropyCases},
	{"Zero", func(l *list) { rescaleCases(l, 0) }},
	{"Scale", func(l *list) { rescaleCases(l, 0.375) }},
	{"ClipGradients", clipCases},
	{"DrawRows", drawCases},
	{"ClaimRows", claimCases},
	{"GatherRows", func(l *list) { sparseCases(l, sparseCase.gather) }},
	{"AddRows", func(l *list) { sparseCases(l, sparseCase.add) }},
	{"RowAdagrad", func(l *list) { sparseCases(l, sparseCase.adagrad) }},
	{"InvalidTraining", func(l *list) { l.add("all", invalidOptimisers) }},
}
