package cuda

import (
	"cmp"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// These mirror src/gemm/matmul_ampere.cu.
const (
	ampereProductThreads = 128
	ampereStepDepth      = 32
)

type ampereScales struct {
	values              matrix
	rowShift, stepShift int32
}

type ampereProductParams struct {
	a, b, residual, c, pre matrix
	aScales, bScales       ampereScales
	bias, live             driver.Pointer
	rows, cols, depth      int32
	cIsF32, silu           int32
	addsToC, splitRows     int32
}

// ampereTile is a kernel, and the part of C that each of its blocks computes.
type ampereTile struct {
	kernel     kernel[ampereProductParams]
	rows, cols int
}

func (t ampereTile) count(c kernels.Tensor) int {
	return number.CeilDiv(c.Rows, t.rows) * number.CeilDiv(c.Cols, t.cols)
}

type ampereTiles struct {
	small, large ampereTile
}

func newAmpereTiles(name string, largeCols int) ampereTiles {
	declared := func(size string) kernel[ampereProductParams] {
		return newAmpereKernel[ampereProductParams]("matmul_ampere", "matmul_ampere_"+name+"_"+size)
	}
	return ampereTiles{ampereTile{declared("small"), 64, 64}, ampereTile{declared("large"), 128, largeCols}}
}

var (
	ampereLayoutTiles = [...]ampereTiles{
		kernels.NT: newAmpereTiles("nt", 128), kernels.NN: newAmpereTiles("nn", 128), kernels.TN: newAmpereTiles("tn", 128),
	}
	ampereScaledTiles = newAmpereTiles("scaled", 64) // which keep two sums for each element
)

// choose takes the large tile if it fills the card, and splits K, where it may, until the card is full.
func (tiles ampereTiles) choose(c kernels.Tensor, depth int, addsToC bool, multiprocessors int) (t ampereTile, splits int) {
	const blocksEach, leastSplitDepth = 2, 8 * ampereStepDepth
	mostSplits := 1
	if addsToC {
		mostSplits = max(depth/leastSplitDepth, 1)
	}
	t = tiles.large
	if c.Rows <= t.rows/2 || c.Cols <= t.cols/2 || t.count(c)*mostSplits < multiprocessors {
		t = tiles.small
	}
	return t, min(max(blocksEach*multiprocessors/t.count(c), 1), mostSplits)
}

func (o *operation) matMulAmpere(args kernels.MatMul) {
	params := &ampereProductParams{depth: int32(args.A.Cols)}
	if args.Layout == kernels.TN {
		params.depth, params.addsToC = int32(args.A.Rows), 1
	}
	o.multiplyAmpere(ampereLayoutTiles[args.Layout], args, params)
}

func (o *operation) matMulFP8Ampere(args kernels.MatMulFP8) {
	scales := func(q kernels.Quantized) ampereScales {
		const wholeRow = 1 << 30 // steps
		return ampereScales{o.matrix(q.Scales), log2(q.Block.Rows), log2(cmp.Or(q.Block.Cols/ampereStepDepth, wholeRow))}
	}
	widened := kernels.MatMul{A: o.widen(args.A.Codes), B: o.widen(args.B.Codes), C: args.C, Epilogue: args.Epilogue, Live: args.Live}
	o.multiplyAmpere(ampereScaledTiles, widened, &ampereProductParams{
		aScales: scales(args.A), bScales: scales(args.B), depth: int32(args.A.Codes.Cols), addsToC: number.Bit(args.Accumulate),
	})
}

// multiplyAmpere completes params, which hold what the kind of product decides, and launches it.
func (o *operation) multiplyAmpere(tiles ampereTiles, args kernels.MatMul, params *ampereProductParams) {
	c, addsToC := args.C, params.addsToC != 0
	if c.Rows == 0 || c.Cols == 0 {
		return
	}
	operand := func(t kernels.Tensor) matrix {
		t = o.input(t)
		t.Stride = number.RoundUp(t.Stride, vectorValues) // a single row's may be odd, and even empty copies must be aligned
		return o.matrix(t)
	}
	t, splits := tiles.choose(c, int(params.depth), addsToC, o.multiprocessors)
	grid := driver.Grid{Blocks: t.count(c), BlocksY: splits, Threads: ampereProductThreads}
	params.rows, params.cols = int32(c.Rows), int32(c.Cols)
	if addsToC {
		c, params.splitRows = o.splitSum(c, splits, 1)
	} else {
		c = o.output(c)
	}
	params.a, params.b, params.c = operand(args.A), operand(args.B), o.matrix(c)
	params.residual, params.pre = o.matrix(o.input(args.Residual)), o.matrix(o.output(args.Pre))
	params.bias, params.live = o.address(o.input(args.Bias)), o.address(args.Live)
	params.cIsF32, params.silu = number.Bit(c.Type == kernels.F32), number.Bit(args.SiLU)
	t.kernel.launch(o, grid, params)
}

type widenParams struct {
	codes, out matrix
	extent     extent
}

var widenKernel = newAmpereKernel[widenParams]("widen", "widen_e4m3")

// widen returns FP8 codes as bf16, exactly and without their scales, in scratch memory.
func (o *operation) widen(codes kernels.Tensor) kernels.Tensor {
	out := o.scratch(kernels.BF16, codes.Rows, codes.Cols)
	widenKernel.launch(o, vectorGrid(out), &widenParams{o.matrix(o.input(codes)), o.matrix(out), o.extent(out, kernels.Tensor{})})
	return out
}
