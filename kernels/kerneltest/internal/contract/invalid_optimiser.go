package contract

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

func invalidOptimisers(r *rig.Rig) {
	rows := kernels.SparseRows{IDs: r.Int32s(6), Values: r.F32s(6, 16), Live: r.Int32s(1)}
	table := r.F32s(9, 16)
	rig.Refusals(r, r.Device.Scale, kernels.Scale{X: table, Factor: 2, Live: r.Int32s(1)}, map[string]func(*kernels.Scale){
		"a factor of 0": func(a *kernels.Scale) { a.Factor = 0 },
	})
	r.ExpectRefusal("Zero of FP8 codes", r.Device.Zero(kernels.Zero{X: r.Zeros(kernels.E4M3, 2, 16)}))
	rig.Refusals(r, r.Device.ClipGradients, kernels.ClipGradients{Dense: r.F32s(1, 16), Sparse: rows, Norm: r.F32s(1, 1), Finite: r.Int32s(1)},
		map[string]func(*kernels.ClipGradients){
			"a negative limit": func(a *kernels.ClipGradients) { a.MaxNorm = -1 },
			"rows without ids": func(a *kernels.ClipGradients) { a.Sparse.IDs = kernels.Tensor{} },
		})
	rig.Refusals(r, r.Device.CrossEntropy, kernels.CrossEntropy{
		Scores: table, Offsets: r.F32s(1, 16), Targets: r.Int32s(9), Temperature: 1, Live: r.Int32s(1), Total: r.Int32s(1), Loss: r.F32s(1, 1), DScores: r.Floats(9, 16),
	}, map[string]func(*kernels.CrossEntropy){"no temperature": func(a *kernels.CrossEntropy) { a.Temperature = 0 }})
	rig.Refusals(r, r.Device.DrawRows, kernels.DrawRows{Pool: r.F32s(1, 8), Table: table}, map[string]func(*kernels.DrawRows){
		"an empty pool": func(a *kernels.DrawRows) { a.Pool.Cols = 0 },
	})
	rig.Refusals(r, r.Device.ClaimRows, kernels.ClaimRows{
		Set: kernels.RowSet{IDs: r.Int32s(6), Count: r.Int32s(1), Buckets: r.Int32s(32)}, TableRows: 9, IDs: r.Int32s(4), Places: r.Int32s(4), Live: r.Int32s(1),
	}, map[string]func(*kernels.ClaimRows){
		"too few buckets": func(a *kernels.ClaimRows) { a.Set.Buckets.Cols = 16 },
		"no power of two": func(a *kernels.ClaimRows) { a.Set.Buckets.Cols = 31 },
		"in place":        func(a *kernels.ClaimRows) { a.Places = a.IDs },
	})
	rig.Refusals(r, r.Device.GatherRows, kernels.GatherRows{Table: table, IDs: r.Int32s(6), Out: r.Floats(6, 16), Live: r.Int32s(1)}, nil)
	rig.Refusals(r, r.Device.AddRows, kernels.AddRows{Rows: rows, Table: table}, map[string]func(*kernels.AddRows){
		"a negative least id": func(a *kernels.AddRows) { a.Rows.Least = -1 },
	})
	rig.Refusals(r, r.Device.RowAdagrad, kernels.RowAdagrad{Table: table, Squares: r.F32s(1, 9), Grads: rows, Eps: 1}, map[string]func(*kernels.RowAdagrad){
		"no Eps": func(a *kernels.RowAdagrad) { a.Eps = 0 },
	})
}
