package cases

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/internal/reference"
	"github.com/transducer/transducer/kernels"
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

func invalidOptimisers(r *rig) {
	rows := kernels.SparseRows{IDs: r.list(6), Values: r.f32s(6, 16), Live: r.list(1)}
	table := r.f32s(9, 16)
	refusals(r, r.device.Scale, kernels.Scale{X: table, Factor: 2, Live: r.list(1)}, map[string]func(*kernels.Scale){
		"a factor of 0": func(a *kernels.Scale) { a.Factor = 0 },
	})
	r.expectRefusal("Zero of FP8 codes", r.device.Zero(kernels.Zero{X: r.zeros(kernels.E4M3, 2, 16)}))
	refusals(r, r.device.ClipGradients, kernels.ClipGradients{Dense: r.f32s(1, 16), Sparse: rows, Norm: r.f32s(1, 1), Finite: r.list(1)},
		map[string]func(*kernels.ClipGradients){
			"a negative limit": func(a *kernels.ClipGradients) { a.MaxNorm = -1 },
			"rows without ids": func(a *kernels.ClipGradients) { a.Sparse.IDs = kernels.Tensor{} },
		})
	refusals(r, r.device.CrossEntropy, kernels.CrossEntropy{
		Scores: table, Offsets: r.f32s(1, 16), Targets: r.list(9), Temperature: 1, Live: r.list(1), Total: r.list(1), Loss: r.f32s(1, 1), DScores: r.floats(9, 16),
	}, map[string]func(*kernels.CrossEntropy){"no temperature": func(a *kernels.CrossEntropy) { a.Temperature = 0 }})
	refusals(r, r.device.DrawRows, kernels.DrawRows{Pool: r.f32s(1, 8), Table: table}, map[string]func(*kernels.DrawRows){
		"an empty pool": func(a *kernels.DrawRows) { a.Pool.Cols = 0 },
	})
	refusals(r, r.device.ClaimRows, kernels.ClaimRows{
		Set: kernels.RowSet{IDs: r.list(6), Count: r.list(1), Buckets: r.list(32)}, TableRows: 9, IDs: r.list(4), Places: r.list(4), Live: r.list(1),
	}, map[string]func(*kernels.ClaimRows){
		"too few buckets": func(a *kernels.ClaimRows) { a.Set.Buckets.Cols = 16 },
		"no power of two": func(a *kernels.ClaimRows) { a.Set.Buckets.Cols = 31 },
		"in place":        func(a *kernels.ClaimRows) { a.Places = a.IDs },
	})
	refusals(r, r.device.GatherRows, kernels.GatherRows{Table: table, IDs: r.list(6), Out: r.floats(6, 16), Live: r.list(1)}, nil)
	refusals(r, r.device.AddRows, kernels.AddRows{Rows: rows, Table: table}, map[string]func(*kernels.AddRows){
		"a negative least id": func(a *kernels.AddRows) { a.Rows.Least = -1 },
	})
	refusals(r, r.device.RowAdagrad, kernels.RowAdagrad{Table: table, Squares: r.f32s(1, 9), Grads: rows, Eps: 1}, map[string]func(*kernels.RowAdagrad){
		"no Eps": func(a *kernels.RowAdagrad) { a.Eps = 0 },
	})
}
