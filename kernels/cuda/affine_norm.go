package cuda

import (
	"cmp"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type affineParams struct {
	x, gate                       matrix
	weight, bias                  driver.Pointer
	dropout                       dropout
	extent                        extent
	centred, headSize, headStride int32
	inverseWidth, eps             float32
}

type affineForwardParams struct {
	norm          affineParams
	out           [3]matrix
	codes, scales matrix
}

type affineBackwardParams struct {
	norm                                affineParams
	dOut                                [3]matrix
	residual, dX, dGate, dWeight, dBias matrix
	splitRows                           int32
}

// The kernels, by whether there is a gate.
var (
	affineForwardKernels = map[bool]kernel[affineForwardParams]{
		false: newKernel[affineForwardParams]("affine_norm", "affine_norm_forward"),
		true:  newKernel[affineForwardParams]("affine_norm", "gated_norm_forward"),
	}
	affineBackwardKernels = map[bool]kernel[affineBackwardParams]{
		false: newKernel[affineBackwardParams]("affine_norm", "affine_norm_backward"),
		true:  newKernel[affineBackwardParams]("affine_norm", "gated_norm_backward"),
	}
)

// affineGrid gives each thread two vectors of a row.
func affineGrid(x kernels.Tensor) driver.Grid { return rowGrid(x.Rows, number.CeilDiv(x.Cols, 2)) }

func (o *operation) affineParams(args kernels.AffineNorm) affineParams {
	heads := cmp.Or(args.Heads, kernels.Heads{Count: max(args.X.Cols, 1), Size: 1, Stride: 1})
	return affineParams{
		x: o.matrix(o.input(args.X)), gate: o.matrix(o.input(args.Gate)),
		weight: o.address(o.input(args.Weight)), bias: o.address(o.input(args.Bias)),
		dropout: o.dropout(args.Dropout), extent: o.extent(args.X, args.Live), centred: number.Bit(args.Kind == kernels.LayerNorm),
		headSize: int32(heads.Size), headStride: int32(heads.Stride), inverseWidth: 1 / float32(heads.Count*heads.Size), eps: args.Eps,
	}
}

// thirds cuts t into parts of cols columns, and aligns each with stage, which is input or output.
func (o *operation) thirds(t kernels.Tensor, cols int, stage func(kernels.Tensor) kernels.Tensor) (parts [3]matrix) {
	for i := 0; i*cols < t.Cols; i++ {
		parts[i] = o.matrix(stage(t.SliceCols(i*cols, cols)))
	}
	return parts
}

func (d *device) AffineNorm(args kernels.AffineNorm) error {
	return d.run(check.AffineNorm(args, kernels.BF16), func(o *operation) {
		params := o.affineForwardParams(args)
		affineForwardKernels[args.Gate.Present()].launch(o, affineGrid(args.X), &params)
	})
}

func (o *operation) affineForwardParams(args kernels.AffineNorm) affineForwardParams {
	// The padding of heads has to be zeroed even in place.
	written := check.WithinOut(&args) && args.Heads.Size == args.Heads.Stride
	out := o.thirds(args.Out, args.X.Cols, func(part kernels.Tensor) kernels.Tensor {
		if written && part == args.X {
			return kernels.Tensor{}
		}
		return o.output(part)
	})
	return affineForwardParams{o.affineParams(args), out, o.matrix(o.output(args.Quantized.Codes)), o.matrix(args.Quantized.Scales)}
}

func (d *device) AffineNormBackward(args kernels.AffineNormBackward) error {
	const blocksPerMultiprocessor = 2 // as many as the registers allow
	return d.run(check.AffineNormBackward(args, kernels.BF16), func(o *operation) {
		grid := affineGrid(args.X)
		grid.Blocks = min(grid.Blocks, o.multiprocessors*blocksPerMultiprocessor)
		dWeight, splitRows := o.splitSum(args.DWeight, grid.Blocks, 1)
		var dBias kernels.Tensor
		if args.DBias.Present() {
			dBias, _ = o.splitSum(args.DBias, grid.Blocks, 1)
		}
		affineBackwardKernels[args.Gate.Present()].launch(o, grid, &affineBackwardParams{
			norm: o.affineParams(args.AffineNorm), dOut: o.thirds(args.DOut, args.X.Cols, o.input), residual: o.matrix(o.input(args.Residual)),
			dX: o.matrix(o.output(args.DX)), dGate: o.matrix(o.output(args.DGate)),
			dWeight: o.matrix(dWeight), dBias: o.matrix(dBias), splitRows: splitRows,
		})
	})
}
