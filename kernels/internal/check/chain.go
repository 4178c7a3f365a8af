package check

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
)

// Chain checks every link, so that none runs if one is refused.
func Chain(args kernels.Chain, float kernels.DType) (err error) {
	for i, link := range args.Links {
		switch op := link.Op.(type) {
		case kernels.Norm:
			err = Norm(op, float)
		case kernels.NormBackward:
			err = NormBackward(op, float)
		case kernels.AffineNorm:
			err = AffineNorm(op, float)
		case kernels.AffineNormBackward:
			err = AffineNormBackward(op, float)
		case kernels.Activate:
			err = Activate(op, float)
		case kernels.SiLUBackward:
			err = SiLUBackward(op, float)
		case kernels.MatMul:
			err = MatMul(op, float)
		case kernels.MatMulFP8:
			err = MatMulFP8(op, float)
		case kernels.ColumnSum:
			err = ColumnSum(op, float)
		case kernels.Embed:
			err = Embed(op, float)
		case kernels.HSTU:
			err = HSTU(op, float)
		default:
			err = fmt.Errorf("%w: Op is a %T, which cannot be linked", kernels.ErrInvalid, op)
		}
		if err != nil {
			return fmt.Errorf("link %d of a Chain: %w", i, err)
		}
	}
	return nil
}
