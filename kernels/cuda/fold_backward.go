package cuda

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// foldBackwardParams is FoldBackwardParams in src/fold/fold_gradients.cuh.
type foldBackwardParams struct {
	fold                foldParams
	_                   [64 - unsafe.Sizeof(foldParams{})%64]byte
	waiting, columnSums driver.Pointer
	dWeight, dBias      matrix
	splitRows           int32
}

// backwardKernel is a product that goes on to the gradients of a norm.
type backwardKernel struct {
	kernel[foldBackwardParams]
	foldLayout
}

// The kernels without a gate are by the norm's width, and those with one by the product's depth, both rounded up to two panels.
var (
	normGradientKernels = declareBackwardKernels("fold_norm_backward", func(width int) foldLayout {
		const letterBytes = chunkRows * 4 * 4
		return foldLayout{tile{rows: foldRows, cols: width / 2}, 12, 1, 512, letterBytes}
	})
	gateGradientKernels = declareBackwardKernels("fold_gate_backward", func(int) foldLayout {
		return foldLayout{tile{rows: foldRows, cols: panelCols}, 12, 1, 512, 0}
	})
)

func declareBackwardKernels(image string, layout func(size int) foldLayout) map[int]backwardKernel {
	all := map[int]backwardKernel{}
	for _, size := range []int{384, 512} {
		all[size] = backwardKernel{newHopperKernel[foldBackwardParams](image, fmt.Sprint(image, "_", size)), layout(size)}
	}
	return all
}

// backwardFold is an input's gradient, and the gradients of the norm that made that input, as one launch.
type backwardFold struct {
	backwardKernel
	product kernels.MatMul
	norm    kernels.AffineNormBackward // of which the learned terms may be absent
}

func planBackwardFold(first kernels.Link, second kernels.Linkable) (f backwardFold, ok bool) {
	f.product, _ = first.Op.(kernels.MatMul)
	switch op := second.(type) {
	case kernels.AffineNormBackward:
		f.norm, ok = op, true
	case kernels.NormBackward:
		f.norm, ok = kernels.AffineNormBackward{AffineNorm: withoutTerms(op.Norm), DOut: op.DOut, Residual: op.Residual, DX: op.DX}, !op.Gate.Present()
	}
	p, n := &f.product, &f.norm
	if !ok || !first.Passing || p.Layout != kernels.NN || p.Epilogue != (kernels.Epilogue{}) || p.C != n.DOut || p.Live != n.Live || !isPlain(&n.AffineNorm) {
		return f, false
	}
	if n.Gate.Present() {
		f.backwardKernel, ok = gateGradientKernels[number.RoundUp(p.A.Cols, 2*panelCols)]
		ok = ok && !n.Residual.Present()
	} else {
		f.backwardKernel, ok = normGradientKernels[number.RoundUp(n.X.Cols, 2*panelCols)]
	}
	read, written := []kernels.Tensor{p.A, p.B, n.X, n.Gate, n.Weight, n.Bias}, []kernels.Tensor{n.DX, n.DGate}
	return f, ok && n.X.Cols%panelCols == 0 && n.X.Cols <= f.terms && whole(n.Residual) && whole(slices.Concat(read, written)...) && !mayOverlap(read, written)
}

func (f *backwardFold) pairTiles() int { return number.CeilDiv(f.norm.X.Rows, f.pairRows()) }

// gains reports whether the fold should be faster than its links. Its tiles take long, so a last wave must be a small part of the whole.
func (f *backwardFold) gains(multiprocessors int) bool {
	const leastWaves = 3
	isFull := !f.sideBySide() || 8*f.norm.X.Cols >= 7*2*f.cols
	return isFull && f.pairTiles() >= leastWaves*multiprocessors/2
}

func (f backwardFold) launch(o *operation) {
	n, grid := &f.norm, f.grid(f.pairTiles(), o.multiprocessors)
	params := foldBackwardParams{fold: o.foldParams(&n.AffineNorm, &product{c: n.DX, Epilogue: kernels.Epilogue{Residual: n.Residual}, live: n.Live}, f.foldLayout)}
	p, splits := &params.fold.product, grid.Blocks
	p.b, _ = o.operandMaps(f.product.B, true, 0)
	if p.depth = int32(f.product.A.Cols); f.sideBySide() {
		p.a, _ = o.operandMaps(f.product.A, false, f.rows/2)
		splits = grid.Blocks / 2 * f.consumerWarps()
	} else {
		p.a.whole, params.fold.normed = o.panelMap(f.product.A), o.chunkMap(n.DGate, f.tile)
		params.waiting = o.address(o.scratch(kernels.BF16, grid.Blocks*f.rows, n.X.Cols))
		params.columnSums = o.address(o.scratch(kernels.F32, grid.Blocks*f.consumerWarps(), 2*n.X.Cols))
	}
	sum := func(gradient kernels.Tensor) matrix {
		if gradient.Present() {
			gradient, params.splitRows = o.splitSum(gradient, splits, 1)
		}
		return o.matrix(gradient)
	}
	params.dWeight, params.dBias = sum(n.DWeight), sum(n.DBias)
	f.kernel.launch(o, grid, &params)
}
