package cuda

import (
	"math/bits"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type quantizeHeadsParams struct {
	x, codes, scales, amaxes              matrix
	groups                                driver.Pointer
	extent                                extent
	heads, headSize, headStride, allHeads int32
	teamBits                              int32
}

var (
	headsAmaxKernel     = newKernel[quantizeHeadsParams]("quantize_heads", "heads_amax")
	headsQuantizeKernel = newKernel[quantizeHeadsParams]("quantize_heads", "heads_quantize")
)

func (d *device) QuantizeHeads(args kernels.QuantizeHeads) error {
	const rowsEach, warpBits = 16, 5 // the first is kRowsEach in src/quantize/quantize_heads.cu
	return d.run(check.QuantizeHeads(args, kernels.BF16), func(o *operation) {
		rows, heads := args.X.Rows, args.Heads
		if rows == 0 || heads.Cols() == 0 {
			return
		}
		var x, codes kernels.Tensor
		if heads.Stride%vectorValues == 0 {
			x, codes = o.input(args.X), o.output(args.Codes)
		} else {
			heads.Stride = number.RoundUp(heads.Stride, vectorValues)
			x, codes = o.scratch(kernels.BF16, rows, heads.Cols()), o.scratch(kernels.E4M3, rows, heads.Cols())
			o.repackHeads(args.X, x, heads.Count, heads.Size)
			o.writeBacks = append(o.writeBacks, func() { o.repackHeads(codes, args.Codes, heads.Count, heads.Size) })
		}
		amaxes := o.scratch(kernels.F32, rows, heads.Count)
		teamBits := min(bits.Len(uint(max(heads.Size-1, 0)/vectorValues)), warpBits)
		params := &quantizeHeadsParams{
			x: o.matrix(x), codes: o.matrix(codes), scales: o.matrix(args.Scales), amaxes: o.matrix(amaxes),
			groups: o.address(args.Groups), extent: o.extent(x, args.Live), teamBits: int32(teamBits),
			heads: int32(heads.Count), headSize: int32(heads.Size), headStride: int32(heads.Stride), allHeads: number.Bit(args.AllHeads),
		}
		o.zero(amaxes)
		headsAmaxKernel.launch(o, threadGrid(number.CeilDiv(rows, rowsEach)*heads.Count<<teamBits), params)
		headsQuantizeKernel.launch(o, vectorGrid(x), params)
	})
}
