package cuda

import (
	"cmp"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

type normParams struct {
	x, gate                       matrix
	dropout                       dropout
	extent                        extent
	centred, headSize, headStride int32
	inverseWidth, eps             float32
}

type normForwardParams struct {
	norm               normParams
	out, codes, scales matrix
	scaleMembers       int64
}

type normBackwardParams struct {
	norm                      normParams
	dOut, residual, dX, dGate matrix
}

var (
	normForwardKernel  = newKernel[normForwardParams]("norm", "norm_forward")
	normBackwardKernel = newKernel[normBackwardParams]("norm", "norm_backward")
)

func (o *operation) normParams(args kernels.Norm) normParams {
	width := max(args.X.Cols, 1)
	heads := cmp.Or(args.Heads, kernels.Heads{Count: 1, Size: width, Stride: width})
	return normParams{
		x: o.matrix(o.input(args.X)), gate: o.matrix(o.input(args.Gate)), dropout: o.dropout(args.Dropout),
		extent: o.extent(args.X, args.Live), centred: number.Bit(args.Kind == kernels.LayerNorm),
		headSize: int32(heads.Size), headStride: int32(heads.Stride),
		inverseWidth: 1 / float32(heads.Count*heads.Size), eps: args.Eps,
	}
}

func (d *device) Norm(args kernels.Norm) error {
	const residentThreads = 1024 // of a multiprocessor, as the registers allow
	return d.run(check.Norm(args, kernels.BF16), func(o *operation) {
		grid := rowGrid(args.X.Rows, args.X.Cols)
		grid.Blocks = min(grid.Blocks, o.multiprocessors*residentThreads/grid.Threads)
		normForwardKernel.launch(o, grid, &normForwardParams{
			norm: o.normParams(args), out: o.matrix(o.output(args.Out)),
			codes: o.matrix(o.output(args.Quantized.Codes)), scales: o.matrix(args.Quantized.Scales),
			scaleMembers: int64(cmp.Or(args.Quantized.Block.Cols/vectorValues, maxTeam)),
		})
	})
}

func (d *device) NormBackward(args kernels.NormBackward) error {
	return d.run(check.NormBackward(args, kernels.BF16), func(o *operation) {
		normBackwardKernel.launch(o, rowGrid(args.X.Rows, args.X.Cols), &normBackwardParams{
			norm: o.normParams(args.Norm), dOut: o.matrix(o.input(args.DOut)), residual: o.matrix(o.input(args.Residual)),
			dX: o.matrix(o.output(args.DX)), dGate: o.matrix(o.output(args.DGate)),
		})
	})
}
