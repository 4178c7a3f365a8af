package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

// piecesParams is PiecesParams in src/elementwise/gradients.cu.
type piecesParams struct {
	x                                 matrix
	extent                            extent
	ids, factors, limbs, deviceFactor driver.Pointer
	factor                            float32
	least                             int32
}

type clipParams struct {
	limbs, norm, factor, finite driver.Pointer
	maxNorm                     float32
}

var (
	rescaleKernel    = newKernel[piecesParams]("gradients", "rescale")
	addSquaresKernel = newKernel[piecesParams]("gradients", "add_squares")
	chooseClipKernel = newKernel[clipParams]("gradients", "choose_clip")
)

// overPieces launches a kernel whose warps walk the pieces of x's live rows.
func (o *operation) overPieces(k kernel[piecesParams], x, live kernels.Tensor, params piecesParams) {
	const warpThreads, pieceCols = 32, 1024
	blocksPerMultiprocessor := 8
	if k == addSquaresKernel { // which has more registers, and more loads in flight
		blocksPerMultiprocessor = 4
	}
	grid := threadGrid(x.Rows * number.CeilDiv(x.Cols, pieceCols) * warpThreads)
	grid.Blocks = min(grid.Blocks, o.multiprocessors*blocksPerMultiprocessor)
	params.x, params.extent = o.matrix(x), o.extent(x, live)
	k.launch(o, grid, &params)
}

func (d *device) Zero(args kernels.Zero) error {
	return d.run(check.Zero(args, kernels.BF16), func(o *operation) { o.overPieces(rescaleKernel, args.X, args.Live, piecesParams{}) })
}

func (d *device) Scale(args kernels.Scale) error {
	return d.run(check.Scale(args, kernels.BF16), func(o *operation) {
		o.overPieces(rescaleKernel, args.X, args.Live, piecesParams{factor: args.Factor})
	})
}

func (d *device) ClipGradients(args kernels.ClipGradients) error {
	const limbCount = 32 // kLimbs
	return d.run(check.ClipGradients(args, kernels.BF16), func(o *operation) {
		limbs, factor, sparse := o.scratch(kernels.I64, 1, limbCount), o.scratch(kernels.F32, 1, 1), args.Sparse
		clip := clipParams{o.address(limbs), o.address(args.Norm), o.address(factor), o.address(args.Finite), args.MaxNorm}
		ids, weights := o.address(sparse.IDs), o.update(sparse.Factors.Weights)
		overBoth := func(k kernel[piecesParams]) {
			params := piecesParams{limbs: clip.limbs, deviceFactor: clip.factor}
			o.overPieces(k, args.Dense, kernels.Tensor{}, params)
			params.ids, params.factors, params.least = ids, o.address(weights), int32(sparse.Least)
			o.overPieces(k, sparse.Values, sparse.Live, params)
		}
		o.zero(limbs)
		overBoth(addSquaresKernel)
		chooseClipKernel.launch(o, driver.Grid{Blocks: 1, Threads: 1}, &clip)
		overBoth(rescaleKernel)
		o.overPieces(rescaleKernel, weights, kernels.Tensor{}, piecesParams{deviceFactor: clip.factor})
	})
}

type adamWParams struct {
	weights, grads, mean, variance, working matrix
	extent                                  extent
	step                                    driver.Pointer
	beta1, beta2, eps, weightDecay          float32
}

var adamWKernel = newKernel[adamWParams]("elementwise", "adamw")

func (d *device) AdamW(args kernels.AdamW) error {
	return d.run(check.AdamW(args, kernels.BF16), func(o *operation) {
		adamWKernel.launch(o, vectorGrid(args.Weights), &adamWParams{
			weights: o.matrix(o.update(args.Weights)), grads: o.matrix(o.update(args.Grads)),
			mean: o.matrix(o.update(args.Mean)), variance: o.matrix(o.update(args.Variance)),
			working: o.matrix(o.update(args.Working)), extent: o.extent(args.Weights, args.Live), step: o.address(args.Step),
			beta1: args.Beta1, beta2: args.Beta2, eps: args.Eps, weightDecay: args.WeightDecay,
		})
	})
}
