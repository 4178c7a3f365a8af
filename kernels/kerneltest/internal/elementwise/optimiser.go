package elementwise

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// rescaleCases are those of Scale or, with the factor 0, of Zero.
func rescaleCases(l *rig.List, factor float32) {
	add := func(s rig.Shape, variants ...rig.Variant) {
		l.Add(s, func(r *rig.Rig) {
			values := r.Normal(s.Rows.Live, s.Cols, 1)
			if factor == 0 && s.Rows.Live > 0 {
				values.Data[0] = math.NaN()
			}
			x, live := r.Changed("X", s.Rows, values), r.Live(s.Rows)
			r.Launch(func() error {
				if factor == 0 {
					return r.Device.Zero(kernels.Zero{X: x, Live: live})
				}
				return r.Device.Scale(kernels.Scale{X: x, Factor: factor, Live: live})
			})
			r.Expect("X", x, s.Rows.Live, rig.Scaled(values, float64(factor)), 0)
		}, variants...)
	}
	l.EachShape(add)
	add(rig.Shape{Rows: rig.Whole(1), Cols: 100003})
}

type clipCase struct {
	dense     int
	sparse    rig.Shape // absent without columns
	deviation float64
	maxNorm   float32
	spoiler   float64 // if not 0, it replaces the last value
}

func (c clipCase) String() string {
	return fmt.Sprintf("n%d,%v,deviation%v,max%v,spoiler%v", c.dense, c.sparse, c.deviation, c.maxNorm, c.spoiler)
}

func clipCases(l *rig.List) {
	add := func(c clipCase, variants ...rig.Variant) { l.Add(c, c.run, variants...) }
	for _, n := range []int{1, 33, 1023, 1024, 1025, 100003} {
		add(clipCase{dense: n, deviation: 1, maxNorm: 0.001})
	}
	add(clipCase{dense: 1001, sparse: rig.UsualShape, deviation: 1, maxNorm: 2}, rig.EveryVariant...)
	add(clipCase{dense: 1001, sparse: rig.UsualShape, deviation: 1, maxNorm: 1000})
	add(clipCase{dense: 0, sparse: rig.Shape{Rows: rig.Whole(7), Cols: 2056}, deviation: 1, maxNorm: 2})
	add(clipCase{dense: 77, sparse: rig.Shape{Rows: rig.Partial(0, 9), Cols: 8}, deviation: 1, maxNorm: 2})
	add(clipCase{dense: 77, sparse: rig.Shape{Rows: rig.Partial(9001, 9100), Cols: 4}, deviation: 1, maxNorm: 2})
	for _, deviation := range []float64{0, 1e-12, 1e-4, 1e12} {
		add(clipCase{dense: 3000, sparse: rig.UsualShape, deviation: deviation})
	}
	for _, spoiler := range []float64{math.NaN(), math.Inf(-1), 1e30} {
		add(clipCase{dense: 3000, deviation: 1, spoiler: spoiler})
		add(clipCase{dense: 3000, sparse: rig.UsualShape, deviation: 1, maxNorm: 1, spoiler: spoiler})
	}
}

func (c clipCase) run(r *rig.Rig) {
	const least = 3
	dense, sparse := r.Normal(1, c.dense, c.deviation), r.Normal(c.sparse.Rows.Live, c.sparse.Cols, c.deviation)
	counted := [][]float64{dense.Data, sparse.Data[min(least, sparse.Rows)*sparse.Cols:]}
	norm, factor := reference.Clip(float64(c.maxNorm), counted...)
	finite := 1.0
	if c.spoiler != 0 {
		last := counted[min(sparse.Rows, 1)]
		last[len(last)-1], norm, factor, finite = c.spoiler, math.Inf(1), 0, 0
	}
	args := kernels.ClipGradients{
		Dense: r.Changed("Dense", rig.Whole(1), dense), MaxNorm: c.maxNorm,
		Norm: r.Output("Norm", kernels.F32, 1, 1), Finite: r.Output("Finite", kernels.I32, 1, 1),
	}
	if c.sparse.Cols > 0 {
		args.Sparse = r.SparseRows(c.sparse.Rows, reference.FirstRows(sparse.Rows), sparse, least)
	}
	r.Launch(func() error { return r.Device.ClipGradients(args) })
	r.Expect("Norm", args.Norm, 1, rig.AsRow(norm), rig.F32Bound(rig.AsRow(norm)))
	r.Expect("Finite", args.Finite, 1, rig.AsRow(finite), 0)
	r.Expect("Dense", args.Dense, 1, rig.Scaled(dense, factor), factor*rig.F32Bound(dense))
	r.Expect("Values", args.Sparse.Values, sparse.Rows, rig.Scaled(sparse, factor), factor*rig.F32Bound(sparse))
}

func adamWCases(l *rig.List) {
	add := func(n, step int, decay float32, working bool, variants ...rig.Variant) {
		name := fmt.Sprintf("n%d,step%d%s", n, step, rig.Flags("decay", decay > 0, "working", working))
		l.Add(name, func(r *rig.Rig) { adamW(r, n, step, decay, working) }, variants...)
	}
	for _, n := range []int{1, 3, 4, 7, 8, 9, 255, 256, 257, 1025, 600001} {
		add(n, 3, 0.1, true)
	}
	add(1001, 1, 0, true, rig.EveryVariant...)
	l.Add("skipped", skippedAdamW, rig.EveryVariant...)
	add(1001, 1000, 0.1, false, rig.Padded, rig.Odd)
	for range rig.RandomCases {
		add(l.UpTo(5000), l.UpTo(50), float32(l.Random.IntN(2))/4, l.Coin(), l.AnyVariant())
	}
}

func adamW(r *rig.Rig, n, step int, decay float32, working bool) {
	// The rate and Eps are large enough for a mistake in either to pass the bound.
	args := kernels.AdamW{Beta1: 0.9, Beta2: 0.98, Eps: 0.01, WeightDecay: decay}
	host := reference.AdamW{Rate: 0.25, Beta1: float64(args.Beta1), Beta2: float64(args.Beta2), Eps: float64(args.Eps), WeightDecay: float64(decay), Step: step}
	weights, grads, mean, variance := r.Normal(1, n, 1), r.Normal(1, n, 1), r.Normal(1, n, 0.1), r.Normal(1, n, 0.1).Map(math.Abs)
	for i := 1; i < n; i += 5 { // as for an item that no batch has held yet
		grads.Data[i], mean.Data[i], variance.Data[i] = 0, 0, 0
	}
	state := func(name string, values reference.Matrix) kernels.Tensor {
		return r.Fill(r.Output(name, kernels.F32, 1, n), 1, values)
	}
	args.Weights, args.Grads, args.Mean, args.Variance = state("Weights", weights), state("Grads", grads), state("Mean", mean), state("Variance", variance)
	first, second := host.Corrections()
	args.Step = r.Constant("Step", kernels.F32, reference.Matrix{Rows: 1, Cols: 3, Data: []float64{host.Rate, first, second}})
	if working {
		args.Working = r.Output("Working", r.Float, 1, n)
	}
	r.Launch(func() error { return r.Device.AdamW(args) })
	host.Update(weights.Data, grads.Data, mean.Data, variance.Data)
	r.Expect("Weights", args.Weights, 1, weights, rig.F32Bound(weights))
	r.Expect("Mean", args.Mean, 1, mean, rig.F32Bound(mean))
	r.Expect("Variance", args.Variance, 1, variance, rig.F32Bound(variance))
	r.Expect("Grads", args.Grads, 1, reference.New(1, n), 0)
	if working {
		r.Expect("Working", args.Working, 1, r.Download(args.Weights, []int{0}).Map(rig.Rounding(r.Float)), 0)
	}
}

// skippedAdamW declares no outputs, so that any write is a fault.
func skippedAdamW(r *rig.Rig) {
	state := func(name string, dtype kernels.DType) kernels.Tensor {
		return r.Constant(name, dtype, r.Normal(1, 1001, 1))
	}
	args := kernels.AdamW{
		Weights: state("Weights", kernels.F32), Grads: state("Grads", kernels.F32), Mean: state("Mean", kernels.F32), Variance: state("Variance", kernels.F32),
		Working: state("Working", r.Float), Step: r.Constant("Step", kernels.F32, r.Normal(1, 3, 1)), WeightDecay: 0.1, Live: r.Live(rig.Partial(0, 1)),
	}
	r.Launch(func() error { return r.Device.AdamW(args) })
}
