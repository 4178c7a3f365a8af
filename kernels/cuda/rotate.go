package cuda

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type rotateParams struct {
	x, out               matrix
	extent               extent
	positions            driver.Pointer
	headSize, headStride int32
	log2Ratio, halfTurns float32
}

var rotateKernel = newKernel[rotateParams]("blocks", "rotate_pairs")

func (d *device) Rotate(args kernels.Rotate) error {
	return d.run(check.Rotate(args, kernels.BF16), func(o *operation) {
		halfTurns := float32(1 / math.Pi)
		if args.Inverse {
			halfTurns = -halfTurns
		}
		rotateKernel.launch(o, vectorGrid(args.X), &rotateParams{
			x: o.matrix(o.input(args.X)), out: o.matrix(o.output(args.Out)), extent: o.extent(args.X, args.Live),
			positions: o.address(args.Positions), headSize: int32(args.Heads.Size), headStride: int32(args.Heads.Stride),
			log2Ratio: float32(-math.Log2(float64(args.Base)) / float64(args.Heads.Size)), halfTurns: halfTurns,
		})
	})
}
