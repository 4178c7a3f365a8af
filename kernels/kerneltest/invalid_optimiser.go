package kerneltest

import (
	"github.com/transducer/transducer/kernels"
)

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
