package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// joiningNormParams is JoiningParams in src/norm/affine_norm.cu.
type joiningNormParams struct {
	forward           affineForwardParams
	parts             matrix
	splits, splitRows int32
	scale             float32
}

var joiningNormKernel = newKernel[joiningNormParams]("affine_norm", "gated_norm_joining")

// attendAndGate runs attention and, if that splits its jobs, lets the gated norm of its result join their parts. It returns the links that it ran.
func (d *device) attendAndGate(attention kernels.HSTU, norm kernels.AffineNorm) (taken int, err error) {
	err = d.run(nil, func(o *operation) {
		join := o.attend(attention)
		if taken = 1; join.splits == 1 || len(o.writeBacks) > 0 {
			o.join(join)
			return
		}
		// The parts are many times the size of the rows, so each row has a block, and they spread over the card.
		const warp = 32
		team := teamSize(number.CeilDiv(norm.X.Cols, 2))
		grid := driver.Grid{Blocks: number.CeilDiv(norm.X.Rows*team, max(team, warp)), Threads: max(team, warp)}
		joiningNormKernel.launch(o, grid, &joiningNormParams{o.affineForwardParams(norm), join.out.of.parts, join.splits, join.out.of.rowCount, join.out.scale})
		taken = 2
	})
	return taken, err
}

// joinsInNorm reports whether a norm can stand in for the join of attention's parts.
func joinsInNorm(first, second kernels.Linkable) (attention kernels.HSTU, norm kernels.AffineNorm, ok bool) {
	attention, _ = first.(kernels.HSTU)
	norm, _ = second.(kernels.AffineNorm)
	return attention, norm, norm.Gate.Present() && norm.X == attention.Out
}
