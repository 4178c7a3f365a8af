package contract

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

func invalidBlocks(r *rig.Rig) {
	const rows, cols = 6, 128
	row := func() kernels.Tensor { return r.Floats(rows, cols) }
	dropout := kernels.Dropout{Rate: 0.5, Random: r.ZeroKeys(rows)}

	activation := kernels.Activate{X: row(), Gate: row(), Dropout: dropout, Live: r.Int32s(1)}
	rig.Refusals(r, r.Device.ActivateBackward, kernels.ActivateBackward{Activate: activation, DOut: row(), DX: row(), DGate: row()},
		map[string]func(*kernels.ActivateBackward){"DGate without Gate": func(a *kernels.ActivateBackward) { a.Gate = kernels.Tensor{} }})
	activation.Residual, activation.Out = row(), row()
	rig.Refusals(r, r.Device.Activate, activation, map[string]func(*kernels.Activate){
		"unknown function": func(a *kernels.Activate) { a.Function = kernels.SiLU + 1 },
		"Out over Gate":    func(a *kernels.Activate) { a.Out = a.Gate },
	})

	norm := kernels.AffineNorm{Eps: 1, X: row(), Gate: row(), Weight: r.F32s(1, cols), Bias: r.F32s(1, cols), Dropout: dropout, Live: r.Int32s(1)}
	rig.Refusals(r, r.Device.AffineNormBackward, kernels.AffineNormBackward{
		AffineNorm: norm, DOut: r.Floats(rows, 3*cols), Residual: row(), DX: row(), DGate: row(), DWeight: r.F32s(1, cols), DBias: r.F32s(1, cols),
	}, map[string]func(*kernels.AffineNormBackward){
		"no DBias":   func(a *kernels.AffineNormBackward) { a.DBias = kernels.Tensor{} },
		"no DWeight": func(a *kernels.AffineNormBackward) { a.DWeight = kernels.Tensor{} },
	})
	norm.Out, norm.Quantized = r.Floats(rows, 3*cols), r.ZeroFP8(kernels.Block1x128, rows, 3*cols)
	rig.Refusals(r, r.Device.AffineNorm, norm, map[string]func(*kernels.AffineNorm){
		"a unit norm":              func(a *kernels.AffineNorm) { a.Kind = kernels.UnitNorm },
		"no output":                func(a *kernels.AffineNorm) { a.Out, a.Quantized = kernels.Tensor{}, kernels.Quantized{} },
		"a scale for the row":      func(a *kernels.AffineNorm) { a.Quantized = r.ZeroFP8(kernels.BlockRow, rows, 3*cols) },
		"X within Out and dropout": func(a *kernels.AffineNorm) { a.X = a.Out.SliceCols(cols, cols) },
	})

	rig.Refusals(r, r.Device.TaskLoss, kernels.TaskLoss{
		Outputs: r.F32s(rows, 8), Offsets: r.F32s(1, 8), Labels: r.F32s(1, 8*rows), Live: r.Int32s(1), Loss: r.F32s(1, 1), DOutputs: r.Floats(rows, 8),
	}, map[string]func(*kernels.TaskLoss){"too many tasks": func(a *kernels.TaskLoss) {
		a.Outputs, a.Offsets, a.Labels, a.DOutputs = r.F32s(rows, cols), r.F32s(1, cols), r.F32s(1, rows*cols), row()
	}})
	rig.Refusals(r, r.Device.Rotate, kernels.Rotate{X: row(), Out: row(), Heads: rig.TightHeads(2, cols/2), Positions: r.Int32s(rows), Base: 10, Live: r.Int32s(1)},
		map[string]func(*kernels.Rotate){
			"an odd stride": func(a *kernels.Rotate) { a.Heads = rig.TightHeads(cols, 1) },
			"no base":       func(a *kernels.Rotate) { a.Base = 0 },
		})
}
