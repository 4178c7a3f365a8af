package cuda

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

// quantizeOutput is Quantized in src/quantize/quantize.cu.
type quantizeOutput struct {
	codes, scales matrix
	blockRows     int32
}

type quantizeParams struct {
	x               matrix
	out, transposed quantizeOutput
	extent          extent
	bound           float32
}

var (
	quantizeTileKernels = map[kernels.DType]kernel[quantizeParams]{
		kernels.BF16: newKernel[quantizeParams]("quantize", "quantize_tile_bf16"),
		kernels.F32:  newKernel[quantizeParams]("quantize", "quantize_tile_f32"),
	}
	quantizeLargeKernels = map[kernels.DType]kernel[quantizeParams]{
		kernels.BF16: newKernel[quantizeParams]("quantize", "quantize_large_bf16"),
		kernels.F32:  newKernel[quantizeParams]("quantize", "quantize_large_f32"),
	}
)

func (d *device) Quantize(args kernels.Quantize) error {
	return d.run(check.Quantize(args, kernels.BF16), func(o *operation) {
		x := args.X
		params := quantizeParams{
			x: o.matrix(o.input(x)), out: o.quantizeOutput(args.Out), transposed: o.quantizeOutput(args.Transposed),
			extent: o.extent(x, args.Live), bound: args.Bound,
		}
		if args.Bound == 0 {
			params.bound = float32(math.Inf(1))
		}
		launch := func(byType map[kernels.DType]kernel[quantizeParams], perBlock kernels.Block) {
			down, across := perBlock.Grid(x.Rows, x.Cols)
			byType[x.Type].launch(o, driver.Grid{Blocks: down * across, Threads: blockThreads}, &params)
		}
		switch {
		case !args.Out.Present():
		case args.Out.Block == kernels.BlockRow:
			launch(quantizeLargeKernels, kernels.Block{Rows: blockThreads / 32}) // a row for each warp
			params.out = quantizeOutput{}
		case args.Out.Block == kernels.Block256x256:
			launch(quantizeLargeKernels, args.Out.Block)
			params.out = quantizeOutput{}
		}
		if params.out.codes.data != 0 || args.Transposed.Present() {
			launch(quantizeTileKernels, kernels.Block128x128)
		}
	})
}

func (o *operation) quantizeOutput(q kernels.Quantized) quantizeOutput {
	return quantizeOutput{o.matrix(o.output(q.Codes)), o.matrix(q.Scales), int32(q.Block.Rows)}
}
