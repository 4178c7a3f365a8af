package cuda

import (
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

var (
	blockFamily = declareFamily(family{
		name: "block", image: "matmul_block", costs: familyCosts{sum: 0.0174, promote: 1.06, line: 0.98},
		tiles:       slices.Concat(tilesOf(64, 32, 64, 96, 128), tilesOf(128, 96, 128, 160, 192, 224, 256)),
		stageScales: func(t tile) int { return t.rows + number.RoundUp(t.cols/min(t.cols&-t.cols, 128), 2) },
	})
	rowFamily      = declareFamily(family{name: "row", image: "matmul_row", costs: familyCosts{sum: 0.0201, scale: 0.0085}, tiles: forwardTiles})
	gradientFamily = declareFamily(family{
		name: "gradient", image: "matmul_block", costs: familyCosts{sum: 0.0327, promote: 1.06, line: 1.73}, addsToC: true,
		tiles:       slices.Concat(tilesOf(64, 64), tilesOf(128, 128)),
		stageScales: func(t tile) int { return t.rows + t.cols },
	})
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
