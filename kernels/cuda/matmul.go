package cuda

import (
	"math/bits"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

// matMulParams is MatMulParams in src/gemm/matmul_plan.cuh.
type matMulParams struct {
	a, b, residual, cMap, preMap  driver.TensorMap
	c, pre                        matrix
	aScales, bScales              scales
	bias, live                    driver.Pointer
	rows, cols, depth, splitRows  int32
	cIsF32, silu, hasResidual     int32
	scaleStepShift                int32
	splits, band, stages, buffers int32
	paired, resident              int32
}

// scales is Scales in src/gemm/matmul_plan.cuh.
type scales struct {
	values   matrix
	rowShift int32
}

// A family is one kind of product, compiled for some of the tiles.
type family struct {
	kernels            map[tile]kernel[matMulParams]
	aByDepth, bByDepth bool           // whether the operand's rows run along K
	addsToC            bool           // and so may split K
	stageScales        func(tile) int // that travel with each stage; nil for none
}

func tiledKernels(image, prefix string, tiles ...tile) map[tile]kernel[matMulParams] {
	byTile := map[tile]kernel[matMulParams]{}
	for _, t := range tiles {
		byTile[t] = newHopperKernel[matMulParams](image, prefix+"_"+t.name)
	}
	return byTile
}

var layoutFamilies = [...]*family{
	kernels.NT: {kernels: tiledKernels("matmul", "matmul_nt", smallTile, alternatingTile, wideTile)},
	kernels.NN: {kernels: tiledKernels("matmul", "matmul_nn", smallTile, alternatingTile, wideTile), bByDepth: true},
	kernels.TN: {kernels: tiledKernels("matmul", "matmul_tn", smallTile, squareTile, wideTile), aByDepth: true, bByDepth: true, addsToC: true},
}

// product is a MatMul or a MatMulFP8. bf16 operands have Codes alone.
type product struct {
	*family
	kernels.Epilogue
	a, b    kernels.Quantized
	c, live kernels.Tensor
}

func (p *product) depth() int {
	if p.aByDepth {
		return p.a.Codes.Rows
	}
	return p.a.Codes.Cols
}

func (d *device) MatMul(args kernels.MatMul) error {
	return d.run(check.MatMul(args, kernels.BF16), func(o *operation) { o.matMul(args) })
}

func (o *operation) matMul(args kernels.MatMul) {
	if o.ampere {
		o.matMulAmpere(args)
	} else {
		o.multiply(bf16Product(args))
	}
}

func bf16Product(args kernels.MatMul) product {
	return product{
		family: layoutFamilies[args.Layout], Epilogue: args.Epilogue,
		a: kernels.Quantized{Codes: args.A}, b: kernels.Quantized{Codes: args.B}, c: args.C, live: args.Live,
	}
}

func (o *operation) multiply(p product) {
	if p.c.Rows == 0 || p.c.Cols == 0 || p.addsToC && p.depth() == 0 {
		return
	}
	if p.depth() == 0 { // the copy engine has no empty tensors, and the epilogue must still run
		p.family = layoutFamilies[kernels.NT]
		p.a = kernels.Quantized{Codes: o.scratch(kernels.BF16, p.c.Rows, 1)}
		p.b = kernels.Quantized{Codes: o.scratch(kernels.BF16, p.c.Cols, 1)}
		o.zero(p.a.Codes)
		o.zero(p.b.Codes)
	}
	o.launchProduct(p, p.plan(p.choose(o.multiprocessors), o.multiprocessors))
}

func (o *operation) launchProduct(p product, plan productPlan) {
	var c kernels.Tensor
	var splitRows int32
	if p.addsToC {
		c, splitRows = o.splitSum(p.c, plan.splits, chunkRows)
	} else {
		c = o.output(p.c)
	}
	pre := o.output(p.Pre)
	params := matMulParams{
		a:    o.operandMap(p.a.Codes, p.aByDepth, plan.rows),
		b:    o.operandMap(p.b.Codes, p.bByDepth, plan.cols/plan.grid.Cluster),
		cMap: o.chunkMap(wholeVectors(c)), preMap: o.chunkMap(wholeVectors(pre)), residual: o.chunkMap(o.input(p.Residual)),
		c: o.matrix(c), pre: o.matrix(pre), aScales: o.scales(p.a), bScales: o.scales(p.b), bias: o.address(o.input(p.Bias)),
		rows: int32(p.c.Rows), cols: int32(c.Cols), depth: int32(p.depth()), splitRows: splitRows,
		cIsF32: number.Bit(c.Type == kernels.F32), silu: number.Bit(p.SiLU), hasResidual: number.Bit(p.Residual.Present()),
		scaleStepShift: log2(p.a.Block.Cols / stepBytes),
		splits:         int32(plan.splits), band: int32(plan.band), stages: int32(plan.stages), buffers: int32(plan.buffers),
		paired: number.Bit(plan.paired), resident: number.Bit(plan.resident),
	}
	if live := o.address(p.live); !plan.ignoresLive {
		params.live = live
	}
	p.kernels[plan.tile].launch(o, plan.grid, &params)
}

// operandMap describes one step along K of so many rows or columns of C.
func (o *operation) operandMap(t kernels.Tensor, byDepth bool, span int) driver.TensorMap {
	stepDepth := stepBytes / t.Type.Size()
	if byDepth {
		span = stepDepth
	}
	return o.tensorMap(o.input(t), span, stepDepth, stepBytes)
}

// chunkMap describes the pieces in which an epilogue moves t.
func (o *operation) chunkMap(t kernels.Tensor) driver.TensorMap {
	if t.Cols == 0 {
		return driver.TensorMap{}
	}
	return o.tensorMap(t, chunkRows, chunkRowBytes/t.Type.Size(), chunkRowBytes)
}

// wholeVectors is the part of t that the copy engine can store without writing past a row's end.
func wholeVectors(t kernels.Tensor) kernels.Tensor {
	if t.Present() {
		t.Cols -= t.Cols % (vectorBytes / t.Type.Size())
	}
	return t
}

func (o *operation) scales(q kernels.Quantized) scales {
	if q.Scales.Cols > 1 { // these are read four at a time
		q.Scales = o.input(q.Scales)
	}
	return scales{o.matrix(q.Scales), log2(q.Block.Rows)}
}

// log2 is that of a power of two, and 0 for 0.
func log2(n int) int32 { return int32(bits.Len(uint(n / 2))) }
