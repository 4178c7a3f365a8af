package cuda

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

var (
	blockFamily = &family{
		kernels:     tiledKernels("matmul_fp8", "matmul_block", smallTile, squareTile, wideTile),
		stageScales: func(t tile) int { return t.rows + 2 },
	}
	rowFamily      = &family{kernels: tiledKernels("matmul_fp8", "matmul_row", smallTile, squareTile, wideTile)}
	gradientFamily = &family{
		kernels:     tiledKernels("matmul_fp8", "matmul_gradient", smallTile, squareTile),
		stageScales: func(t tile) int { return t.rows + t.cols },
		addsToC:     true,
	}
)

func (d *device) MatMulFP8(args kernels.MatMulFP8) error {
	return d.run(check.MatMulFP8(args, kernels.BF16), func(o *operation) {
		if o.ampere {
			o.matMulFP8Ampere(args)
		} else {
			o.multiply(o.fp8Product(args))
		}
	})
}

func (o *operation) fp8Product(args kernels.MatMulFP8) product {
	p := product{family: blockFamily, Epilogue: args.Epilogue, a: args.A, b: args.B, c: args.C, live: args.Live}
	switch {
	case args.Accumulate:
		p.family = gradientFamily
	case args.B.Block == kernels.BlockRow:
		p.family = rowFamily
		p.b.Scales = o.columnAsRow(args.B.Scales)
	}
	return p
}

// columnAsRow returns a single column's values side by side, aligned.
func (o *operation) columnAsRow(column kernels.Tensor) kernels.Tensor {
	if column.Stride != 1 {
		packed := o.scratch(column.Type, 1, column.Rows)
		packed.Rows, packed.Cols, packed.Stride = column.Rows, 1, 1
		o.repack(column, packed)
		column = packed
	}
	column.Rows, column.Cols, column.Stride = 1, column.Rows, column.Rows
	return o.input(column)
}
