package cuda

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

// foldParams is FoldParams in src/fold/fold_ring.cuh.
type foldParams struct {
	x, gate, residual, normed driver.TensorMap
	product                   alignedMatMulParams
	weight, bias              driver.Pointer
	width, centred, hasGate   int32
	keepsNormed, keepsX       int32
	eps                       float32
}

// alignedMatMulParams has the padding that C gives a struct with tensor maps.
type alignedMatMulParams struct {
	matMulParams
	_ [64 - unsafe.Sizeof(matMulParams{})%64]byte
}

// foldLayout is a kernel's tile, and the sizes of its FoldMemory.
type foldLayout struct {
	tile
	slots, buffers int
	terms          int // the words of the norm's weight, and of its bias
	letterBytes    int // of each of the two that a warp can receive from its twin
}

// sideBySide reports whether a pair's blocks have the same rows. Otherwise they lie one above the other.
func (l foldLayout) sideBySide() bool { return l.letterBytes > 0 }

// pairRows is the height of a pair's tile.
func (l foldLayout) pairRows() int { return l.rows << number.Bit(!l.sideBySide()) }

// foldKernel is a product that makes its own A.
type foldKernel struct {
	kernel[foldParams]
	foldLayout
}

// heldRow is the form in which a kernel of src/fold/fold_norm.cu keeps normalised rows in registers.
type heldRow struct {
	dtype kernels.DType
	width int
}

const (
	foldRows = 2 * slabRows
	// widestFP8Gate bounds the sums that stay with the tensor cores, which keep about 14 bits of them.
	widestFP8Gate = 1024
)

var (
	foldGateKernels = map[kernels.DType]foldKernel{
		kernels.BF16: {newHopperKernel[foldParams]("fold_gate_bf16", "fold_gate_bf16"), foldLayout{tile{rows: foldRows, cols: 256}, 12, 2, 256, 0}},
		kernels.E4M3: {newHopperKernel[foldParams]("fold_gate_fp8", "fold_gate_fp8"), foldLayout{tile{rows: foldRows, cols: 256}, 10, 2, 256, bufferBytes + 32}},
	}
	foldNormKernels = func() map[heldRow]foldKernel {
		all := map[heldRow]foldKernel{}
		declare := func(dtype kernels.DType, name string, layout foldLayout, widths ...int) {
			for _, width := range widths {
				k := newHopperKernel[foldParams]("fold_norm", fmt.Sprint(name, width))
				all[heldRow{dtype, width}] = foldKernel{k, layout}
			}
		}
		declare(kernels.BF16, "fold_norm_", foldLayout{tile{rows: foldRows, cols: 128}, 11, 2, 512, 0}, 320, 384, 448, 512)
		declare(kernels.E4M3, "fold_norm_fp8_", foldLayout{tile{rows: foldRows, cols: 256}, 10, 4, 256, 0}, 384, 512)
		return all
	}()
)

// grid has a pair of blocks for each job, as far as they fit. Their memory mirrors FoldMemory in src/fold/fold_ring.cuh.
func (l foldLayout) grid(jobs, multiprocessors int) driver.Grid {
	const termBytes, barrierBytes = 4, 8
	warpBytes := l.buffers*bufferBytes + 2*barrierBytes + 2*l.letterBytes
	bytes := l.slots*(l.rows*stepBytes+2*barrierBytes) + l.consumerWarps()*warpBytes + 2*l.terms*termBytes
	return driver.Grid{Blocks: 2 * min(jobs, multiprocessors/2), Threads: l.threads(), SharedBytes: bytes, Cluster: 2}
}

// fold is a norm and the product that reads it, as one launch.
type fold struct {
	foldKernel
	norm    kernels.AffineNorm // of which Weight may be absent
	factor  kernels.Tensor     // a Norm's Gate
	product product
	passing bool
}

// launchFold runs the first link, with the second if they are a pair that is too wide for a chain. It runs none if they are not.
func (d *device) launchFold(links []kernels.Link) (taken int, err error) {
	if len(links) < 2 {
		return 0, nil
	}
	first, second := links[0], links[1].Op
	if attention, norm, ok := joinsInNorm(first.Op, second); ok {
		return d.attendAndGate(attention, norm)
	}
	if f, ok := planFold(first, second); ok && (d.foldsAlways || f.gains(d.multiprocessors)) {
		return 2, d.run(nil, f.launch)
	}
	if f, ok := planBackwardFold(first, second); ok && (d.foldsAlways || f.gains(d.multiprocessors)) {
		return 2, d.run(nil, f.launch)
	}
	if product, ok := first.Op.(kernels.MatMul); ok && product.Layout == kernels.TN && min(product.C.Rows, product.C.Cols) > chainWidth {
		if f, ok := d.planBiasFold(product, second); ok {
			return 2, d.run(nil, f.launch)
		}
		return 1, d.MatMul(product)
	}
	return 0, nil
}

func planFold(first kernels.Link, second kernels.Linkable) (f fold, ok bool) {
	switch op := first.Op.(type) {
	case kernels.AffineNorm:
		f.norm = op
	case kernels.Norm:
		f.norm, f.factor = withoutTerms(op), op.Gate
	default:
		return f, false
	}
	n, p := &f.norm, &f.product
	switch op := second.(type) {
	case kernels.MatMul:
		*p, ok = bf16Product(op), op.Layout == kernels.NT && op.A == n.Out && op.C.Type == kernels.BF16 && !n.Quantized.Present()
	case kernels.MatMulFP8:
		*p = product{Epilogue: op.Epilogue, a: op.A, b: op.B, c: op.C, live: op.Live}
		ok = op.A == n.Quantized && op.A.Block == kernels.Block1x128 && !op.Accumulate && first.Passing
	}
	if !ok || !isPlain(n) || n.Live != p.live {
		return f, false
	}
	if f.passing = first.Passing; n.Gate.Present() {
		f.foldKernel, ok = foldGateKernels[p.a.Codes.Type], n.X.Cols%panelCols == 0 && !p.SiLU
		ok = ok && (p.a.Codes.Type == kernels.BF16 || n.X.Cols%(2*stepBytes) == 0 && n.X.Cols <= widestFP8Gate)
	} else {
		f.foldKernel, ok = foldNormKernels[heldRow{p.a.Codes.Type, n.X.Cols}]
	}
	return f, ok && f.isSeparate()
}

// withoutTerms is a Norm, but for its Gate, as one whose learned terms are absent.
func withoutTerms(n kernels.Norm) kernels.AffineNorm {
	return kernels.AffineNorm{Kind: n.Kind, Eps: n.Eps, Heads: n.Heads, X: n.X, Dropout: n.Dropout, Out: n.Out, Quantized: n.Quantized, Live: n.Live}
}

// isPlain reports whether a norm is of a kind that the products know, over columns that all hold values, and drops none.
func isPlain(n *kernels.AffineNorm) bool {
	return n.Kind != kernels.UnitNorm && n.Heads.Size == n.Heads.Stride && n.Dropout.Rate == 0
}

// isSeparate reports whether the tensors can be moved in vectors, and no block writes what another reads.
func (f *fold) isSeparate() bool {
	n, p := &f.norm, &f.product
	read := []kernels.Tensor{n.Gate, f.factor, n.Weight, n.Bias, p.b.Codes, p.Bias}
	results, out := []kernels.Tensor{p.c, p.Pre}, []kernels.Tensor{n.Out}
	if !whole(slices.Concat(read, results, out, []kernels.Tensor{n.X, p.Residual})...) || mayOverlap(results, slices.Concat(read, out, []kernels.Tensor{n.X})) {
		return false
	}
	if !check.WithinOut(n) {
		read = append(read, n.X)
	}
	return !mayOverlap(out, append(read, p.Residual))
}

// pairTiles counts the jobs, each for a pair of blocks.
func (f *fold) pairTiles() int {
	return number.CeilDiv(f.product.c.Rows, f.pairRows()) * number.CeilDiv(f.product.c.Cols, f.cols<<number.Bit(f.sideBySide()))
}

// gains reports whether the fold should be faster than its links. A product of its own has smaller tiles, and few rows stay in the L2 cache anyway.
func (f *fold) gains(multiprocessors int) bool {
	c := f.product.c
	if !f.norm.Gate.Present() { // a pair's first and last rows are normalised by another pair too
		const leastRowTiles = 2
		return c.Rows >= leastRowTiles*f.pairRows()*multiprocessors/2
	}
	// Each column of tiles makes the row afresh.
	widest := 3 * f.cols
	if f.sideBySide() {
		widest = 2 * f.cols
	}
	return c.Cols > chainWidth && c.Cols <= widest && f.pairTiles() >= multiprocessors/2
}

func (f fold) launch(o *operation) {
	n, p := &f.norm, &f.product
	params := o.foldParams(n, p, f.foldLayout)
	params.normed, params.keepsNormed, params.keepsX = o.chunkMap(n.Out, f.tile), number.Bit(!f.passing), number.Bit(!f.passing && !check.WithinOut(n))
	if f.factor.Present() {
		params.gate, params.hasGate = o.panelMap(f.factor), 1
	}
	params.product.b, _ = o.operandMaps(p.b.Codes, false, f.cols>>number.Bit(!f.sideBySide()))
	params.product.bScales = o.scales(p.b)
	f.kernel.launch(o, f.grid(f.pairTiles(), o.multiprocessors), &params)
}

// foldParams fills in a norm's inputs, and a product's epilogue.
func (o *operation) foldParams(n *kernels.AffineNorm, p *product, layout foldLayout) foldParams {
	params := foldParams{
		x: o.panelMap(n.X), gate: o.panelMap(n.Gate), residual: o.panelMap(p.Residual), weight: o.address(n.Weight), bias: o.address(n.Bias),
		width: int32(n.X.Cols), centred: number.Bit(n.Kind == kernels.LayerNorm), eps: n.Eps,
	}
	params.product.matMulParams = o.epilogueParams(p, p.c, layout.tile)
	params.product.buffers, params.product.live = int32(layout.buffers), o.address(p.live)
	return params
}

func (o *operation) panelMap(t kernels.Tensor) driver.TensorMap {
	if !t.Present() {
		return driver.TensorMap{}
	}
	return o.tensorMap(t, foldRows, panelCols, stepBytes)
}
