package kerneltest

import (
	"github.com/transducer/transducer/kernels"
)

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
