package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// panelBytes is the longest row of a tile in shared memory.
const panelBytes = 128

// destination is Destination in src/attention/attention_params.cuh.
type destination struct {
	rows, parts          matrix
	headStride, rowCount int32
}

// packedHeads returns t if each of its heads starts on a vector and is padded no
// further, and otherwise scratch of that form.
func (o *operation) packedHeads(t kernels.Tensor, heads kernels.Heads) (packed kernels.Tensor, same bool) {
	stride := number.RoundUp(heads.Size, vectorBytes/t.Type.Size())
	if aligned(t) && heads.Stride == stride {
		return t, true
	}
	return o.scratch(t.Type, t.Rows, heads.Count*stride), false
}

// headsInput is input for a tensor of heads.
func (o *operation) headsInput(t kernels.Tensor, heads kernels.Heads) kernels.Tensor {
	packed, same := o.packedHeads(t, heads)
	if !same {
		o.repackHeads(t, packed, heads.Count, heads.Size)
	}
	return packed
}

// headsOutput is output for a tensor of heads.
func (o *operation) headsOutput(t kernels.Tensor, heads kernels.Heads) kernels.Tensor {
	packed, same := o.packedHeads(t, heads)
	if !same {
		o.writeBacks = append(o.writeBacks, func() { o.repackHeads(packed, t, heads.Count, heads.Size) })
	}
	return packed
}

func (o *operation) destination(packed kernels.Tensor, heads kernels.Heads) destination {
	return destination{rows: o.matrix(packed), headStride: int32(packed.Cols / heads.Count), rowCount: int32(packed.Rows)}
}

// forwardOutput gives params their Out, and a plain forward pass the map of src/attention/staged_output.cuh.
func (o *operation) forwardOutput(params *attentionParams, t kernels.Tensor, heads kernels.Heads, plan attentionPlan) kernels.Tensor {
	const warpRows = 16
	out := o.headsOutput(t, heads)
	params.out = o.destination(out, heads)
	if plan.shape.direction == plainForward && out.Rows > 0 {
		size, stride := out.Type.Size(), int(params.out.headStride)
		boxBytes := min(plan.shape.width*size, panelBytes)
		params.dOut = o.encode(driver.Tiling{
			Address: o.address(out), ElementSize: size, Rank: 3, Swizzle: boxBytes,
			Sizes:   [4]uint64{uint64(stride), uint64(heads.Count), uint64(out.Rows)},
			Strides: [3]uint64{uint64(stride * size), rowPitch(out)},
			Box:     [4]uint32{uint32(boxBytes / size), 1, warpRows},
		})
	}
	return out
}

// parts is Parts in src/attention/attention_support.cu.
type parts struct {
	of    destination
	cols  int32
	scale float32
}

// splitResult gives each split of the jobs its own f32 rows of a result of so many heads.
func (o *operation) splitResult(to *destination, heads, splits int, scale float32) parts {
	cols := heads * int(to.headStride)
	if splits > 1 {
		to.parts = o.matrix(o.scratch(kernels.F32, splits*int(to.rowCount), cols))
	}
	return parts{*to, int32(cols), scale}
}

func (p parts) vectors() int { return int(p.of.rowCount) * int(p.cols) / vectorValues }

// loopingGrid is for a kernel whose threads take any number of vectors each, so that it ends quickly if it has nothing to do.
func (o *operation) loopingGrid(vectors int) driver.Grid {
	const threadsPerMultiprocessor = 2048
	return threadGrid(min(vectors, o.multiprocessors*threadsPerMultiprocessor))
}

type dequantizeParams struct {
	codes, scales, out    matrix
	extent                extent
	codeStride, outStride int32
}

var dequantizeKernel = newKernel[dequantizeParams]("attention_support", "dequantize_heads")

// operand returns an input of attention with packed heads and the given type: FP8 is
// widened where a kernel wants bf16.
func (o *operation) operand(t, scales kernels.Tensor, heads kernels.Heads, dtype kernels.DType) kernels.Tensor {
	if !t.Present() {
		return t
	}
	packed := o.headsInput(t, heads)
	if t.Type != kernels.E4M3 || dtype == kernels.E4M3 {
		return packed
	}
	stride := kernels.BF16.Pad(heads.Size)
	wide := o.scratch(kernels.BF16, t.Rows, heads.Count*stride)
	dequantizeKernel.launch(o, vectorGrid(wide), &dequantizeParams{
		o.matrix(packed), o.matrix(scales), o.matrix(wide), o.extent(wide, kernels.Tensor{}), int32(packed.Cols / heads.Count), int32(stride),
	})
	return wide
}

// source is Source in src/attention/attention_params.cuh, for an operand whose heads a kernel pads to its width.
//
// The map ends at the head's size, so the copy engine supplies that padding. Its rows appear
// twice, as a start and as 64 rows from there, so that a tile can begin before its
// sequence does and read zeros instead of another sequence's rows.
func (o *operation) source(packed kernels.Tensor, heads kernels.Heads, shape attentionShape) driver.TensorMap {
	if packed.Rows == 0 {
		return driver.TensorMap{}
	}
	size := packed.Type.Size()
	headPitch := uint64(packed.Cols / heads.Count * size)
	if o.ampere || shape.inStrips() {
		return driver.TensorMap{uint64(o.address(packed)), rowPitch(packed), headPitch, uint64(heads.Size * size)}
	}
	boxBytes := min(shape.width*size, panelBytes)
	return o.encode(driver.Tiling{
		Address: o.address(packed), ElementSize: size, Rank: 4, Swizzle: boxBytes,
		Sizes:   [4]uint64{uint64(heads.Size), uint64(heads.Count), schedule.Tile, uint64(packed.Rows)},
		Strides: [3]uint64{headPitch, rowPitch(packed), rowPitch(packed)},
		Box:     [4]uint32{uint32(boxBytes / size), 1, schedule.Tile, 1},
	})
}
