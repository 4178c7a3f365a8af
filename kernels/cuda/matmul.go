package cuda

import (
	"math/bits"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

// matMulParams is MatMulParams in src/gemm/matmul_plan.cuh.
type matMulParams struct {
	a, b                         operandMaps
	residual, cMap, preMap       driver.TensorMap
	c, pre                       matrix
	aScales, bScales             scales
	bias, live                   driver.Pointer
	rows, cols, depth, splitRows int32
	cIsF32, silu, hasResidual    int32
	scaleStepShift               int32
	tileRows, splits             int32
	splitSteps, longerSplits     int32
	hasEdgeA, hasEdgeB           int32
	streamsA, streamsB           int32
	band, stages, buffers        int32
	paired, resident             int32
}

// operandMaps is OperandMaps in src/gemm/matmul_plan.cuh.
type operandMaps struct{ whole, edge driver.TensorMap }

// scales is Scales in src/gemm/matmul_plan.cuh.
type scales struct {
	values   matrix
	rowShift int32
}

// forwardTiles are those of a product whose B runs along K, and so can be cut at any multiple of 16 columns.
var forwardTiles = slices.Concat(
	tilesOf(64, 16, 32, 64, 80, 96, 128), tilesOf(128, 64, 96, 128, 144, 160, 176, 192, 208, 224, 240, 256), tilesOf(192, 128, 160),
)

var bf16Costs = familyCosts{sum: 0.0161}

var layoutFamilies = [...]*family{
	kernels.NT: declareFamily(family{
		name: "nt", image: "matmul_nt", costs: bf16Costs,
		tiles: slices.Concat(forwardTiles, tilesOf(192, 192), []tile{alternatingTile}),
	}),
	kernels.NN: declareFamily(family{
		name: "nn", image: "matmul_nn", costs: bf16Costs, bByDepth: true,
		tiles: slices.Concat(tilesOf(64, 64, 128), tilesOf(128, 64, 128, 192, 256), tilesOf(192, 64, 128, 192), []tile{alternatingTile}),
	}),
	kernels.TN: declareFamily(family{
		name: "tn", image: "matmul_tn", costs: bf16Costs, aByDepth: true, bByDepth: true, addsToC: true,
		tiles: slices.Concat(tilesOf(64, 64, 128), tilesOf(128, 128, 192, 256)),
	}),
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
	if o.forcedTiling != nil {
		o.launchProduct(p, p.plan(*o.forcedTiling, o.multiprocessors))
		return
	}
	plan, cost := p.choose(o.multiprocessors)
	if row := p.cut(cost, o.multiprocessors); row > 0 {
		o.multiply(p.sliceRows(0, row))
		o.multiply(p.sliceRows(row, p.c.Rows-row))
	} else {
		o.launchProduct(p, plan)
	}
}

func (o *operation) launchProduct(p product, plan productPlan) {
	params := o.productParams(&p, &plan)
	p.kernels[plan.tile].launch(o, plan.grid, &params)
}

func (o *operation) productParams(p *product, plan *productPlan) matMulParams {
	var c kernels.Tensor
	var splitRows int32
	if p.addsToC {
		c, splitRows = o.splitSum(p.c, plan.splits, chunkRows)
	} else {
		c = o.output(p.c)
	}
	params := o.epilogueParams(p, c, plan.tile)
	params.a, params.hasEdgeA = o.operandMaps(p.a.Codes, p.aByDepth, plan.tileRows)
	params.b, params.hasEdgeB = o.operandMaps(p.b.Codes, p.bByDepth, plan.cols/plan.pair())
	params.aScales, params.bScales, params.scaleStepShift = o.scales(p.a), o.scales(p.b), log2(p.a.Block.Cols/stepBytes)
	params.depth, params.tileRows = int32(p.depth()), int32(plan.tileRows)
	params.splits, params.splitRows = int32(plan.splits), splitRows
	params.splitSteps, params.longerSplits = int32(p.steps()/plan.splits), int32(p.steps()%plan.splits)
	params.streamsA, params.streamsB = number.Bit(plan.streamsA), number.Bit(plan.streamsB)
	params.band, params.stages, params.buffers = int32(plan.band), int32(plan.stages), int32(plan.buffers)
	params.paired, params.resident = number.Bit(plan.paired), number.Bit(plan.resident)
	if live := o.address(p.live); !plan.ignoresLive {
		params.live = live
	}
	return params
}

// epilogueParams fills in what takes a tile's sums to c, which stands for the product's.
func (o *operation) epilogueParams(p *product, c kernels.Tensor, of tile) matMulParams {
	pre := o.output(p.Pre)
	return matMulParams{
		cMap: o.chunkMap(wholeVectors(c), of), preMap: o.chunkMap(wholeVectors(pre), of), residual: o.chunkMap(o.input(p.Residual), of),
		c: o.matrix(c), pre: o.matrix(pre), bias: o.address(o.input(p.Bias)), rows: int32(p.c.Rows), cols: int32(c.Cols),
		cIsF32: number.Bit(c.Type == kernels.F32), silu: number.Bit(p.SiLU), hasResidual: number.Bit(p.Residual.Present()),
	}
}

// operandMaps describes one step along K of so many rows or columns of C.
func (o *operation) operandMaps(t kernels.Tensor, byDepth bool, span int) (maps operandMaps, hasEdge int32) {
	stepDepth := stepBytes / t.Type.Size()
	if byDepth {
		span = stepDepth
	}
	t = o.input(t)
	maps.whole = o.tensorMap(t, span, stepDepth, stepBytes)
	if left := t.Rows % span; left > 0 && !byDepth {
		maps.edge, hasEdge = o.tensorMap(t, left, stepDepth, stepBytes), 1
	}
	return maps, hasEdge
}

// chunkMap describes the pieces in which an epilogue moves t.
func (o *operation) chunkMap(t kernels.Tensor, of tile) driver.TensorMap {
	if t.Cols == 0 {
		return driver.TensorMap{}
	}
	rowBytes := of.chunkCols() * kernels.BF16.Size()
	return o.tensorMap(t, chunkRows, rowBytes/t.Type.Size(), rowBytes)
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
