package kerneltest

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// changed makes an F32 tensor with values in its live rows, for the operation to change.
func (r *rig) changed(name string, rows extent, values matrix) kernels.Tensor {
	return r.fill(r.output(name, kernels.F32, rows.capacity, values.Cols), rows.live, values)
}

func times(m matrix, factor float64) matrix {
	if factor == 0 {
		return reference.New(m.Rows, m.Cols)
	}
	return m.Map(func(value float64) float64 { return value * factor })
}

// rescaleCases are those of Scale or, with the factor 0, of Zero.
func rescaleCases(l *list, factor float32) {
	add := func(s shape, variants ...variant) {
		l.add(s, func(r *rig) {
			values := r.normal(s.rows.live, s.cols, 1)
			if factor == 0 && s.rows.live > 0 {
				values.Data[0] = math.NaN()
			}
			x, live := r.changed("X", s.rows, values), r.live(s.rows)
			r.launch(func() error {
				if factor == 0 {
					return r.device.Zero(kernels.Zero{X: x, Live: live})
				}
				return r.device.Scale(kernels.Scale{X: x, Factor: factor, Live: live})
			})
			r.expect("X", x, s.rows.live, times(values, float64(factor)), 0)
		}, variants...)
	}
	l.eachShape(add)
	add(shape{whole(1), 100003})
}

type clipCase struct {
	dense     int
	sparse    shape // absent without columns
	deviation float64
	maxNorm   float32
	spoiler   float64 // if not 0, it replaces the last value
}

func (c clipCase) String() string {
	return fmt.Sprintf("n%d,%v,deviation%v,max%v,spoiler%v", c.dense, c.sparse, c.deviation, c.maxNorm, c.spoiler)
}

func clipCases(l *list) {
	add := func(c clipCase, variants ...variant) { l.add(c, c.run, variants...) }
	for _, n := range []int{1, 33, 1023, 1024, 1025, 100003} {
		add(clipCase{dense: n, deviation: 1, maxNorm: 0.001})
	}
	add(clipCase{dense: 1001, sparse: usualShape, deviation: 1, maxNorm: 2}, everyVariant...)
	add(clipCase{dense: 1001, sparse: usualShape, deviation: 1, maxNorm: 1000})
	add(clipCase{dense: 0, sparse: shape{whole(7), 2056}, deviation: 1, maxNorm: 2})
	add(clipCase{dense: 77, sparse: shape{partial(0, 9), 8}, deviation: 1, maxNorm: 2})
	add(clipCase{dense: 77, sparse: shape{partial(9001, 9100), 4}, deviation: 1, maxNorm: 2})
	for _, deviation := range []float64{0, 1e-12, 1e-4, 1e12} {
		add(clipCase{dense: 3000, sparse: usualShape, deviation: deviation})
	}
	for _, spoiler := range []float64{math.NaN(), math.Inf(-1), 1e30} {
		add(clipCase{dense: 3000, deviation: 1, spoiler: spoiler})
		add(clipCase{dense: 3000, sparse: usualShape, deviation: 1, maxNorm: 1, spoiler: spoiler})
	}
}

func (c clipCase) run(r *rig) {
	const least = 3
	dense, sparse := r.normal(1, c.dense, c.deviation), r.normal(c.sparse.rows.live, c.sparse.cols, c.deviation)
	counted := [][]float64{dense.Data, sparse.Data[min(least, sparse.Rows)*sparse.Cols:]}
	norm, factor := reference.Clip(float64(c.maxNorm), counted...)
	finite := 1.0
	if c.spoiler != 0 {
		last := counted[min(sparse.Rows, 1)]
		last[len(last)-1], norm, factor, finite = c.spoiler, math.Inf(1), 0, 0
	}
	args := kernels.ClipGradients{
		Dense: r.changed("Dense", whole(1), dense), MaxNorm: c.maxNorm,
		Norm: r.output("Norm", kernels.F32, 1, 1), Finite: r.output("Finite", kernels.I32, 1, 1),
	}
	if c.sparse.cols > 0 {
		args.Sparse = r.sparseRows(c.sparse.rows, reference.FirstRows(sparse.Rows), sparse, least)
	}
	r.launch(func() error { return r.device.ClipGradients(args) })
	r.expect("Norm", args.Norm, 1, asRow(norm), f32Bound(asRow(norm)))
	r.expect("Finite", args.Finite, 1, asRow(finite), 0)
	r.expect("Dense", args.Dense, 1, times(dense, factor), factor*f32Bound(dense))
	r.expect("Values", args.Sparse.Values, sparse.Rows, times(sparse, factor), factor*f32Bound(sparse))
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
