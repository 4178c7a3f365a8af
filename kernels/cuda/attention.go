package cuda

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
	"github.com/transducer/transducer/kernels/internal/timebucket"
)

// biasParams is BiasParams in src/attention_pipeline.cuh.
type biasParams struct {
	queryTimes, keyTimes driver.Pointer
	position, time       driver.Pointer
	dPosition, dTime     driver.Pointer
	cells                driver.Pointer
	reach                int64
}

type attentionParams struct {
	q, k, v, dOut                     driver.TensorMap
	out, dQ, dK, dV                   matrix
	bias                              biasParams
	schedule, jobCounter              driver.Pointer
	maxTiles, rows, heads, headStride int32
	alpha, scale                      float32
}

// attentionVariant is a pair of kernels for heads of up to width columns. The
// heads of a job share the work of the bias.
type attentionVariant struct {
	width, headsPerJob int
	forward, backward  kernel[attentionParams]
}

func newAttentionVariant(width, headsPerJob int) attentionVariant {
	named := func(pass string) kernel[attentionParams] {
		return newKernel[attentionParams]("hstu", fmt.Sprintf("hstu_%s_%dx%d", pass, width, headsPerJob))
	}
	return attentionVariant{width, headsPerJob, named("forward"), named("backward")}
}

// attentionVariants is in order of preference.
var attentionVariants = []attentionVariant{
	newAttentionVariant(32, 4), newAttentionVariant(32, 2), newAttentionVariant(32, 1),
	newAttentionVariant(64, 2), newAttentionVariant(64, 1),
}

// chooseAttention groups as many heads as still leaves a job for every multiprocessor.
func (d *device) chooseAttention(heads kernels.Heads, rows int) attentionVariant {
	return attentionVariants[slices.IndexFunc(attentionVariants, func(v attentionVariant) bool {
		jobs := rows / attentionTile * heads.Count / v.headsPerJob
		return heads.Size <= v.width && heads.Count%v.headsPerJob == 0 && (jobs >= d.multiprocessors || v.headsPerJob == 1)
	})]
}

var (
	jobCounter = newConstant(func() []byte { return make([]byte, 4) }) // every launch leaves it at 0
	timeCells  = newConstant(encodeTimeCells)
)

// encodeTimeCells builds BiasTables::cells of src/relative_bias.cuh: adding a cell's
// entry to the bits of a gap in it leaves the gap's bucket above the low 21 bits.
func encodeTimeCells() (table []byte) {
	const cells, shift = 256, 21
	thresholds, bucket := timebucket.Thresholds(), 0
	for cell := range uint32(cells) {
		start := math.Float32bits(1) + cell<<shift
		carry := start + 1<<shift
		for next := bucket + 1; next < len(thresholds); next++ {
			bits := math.Float32bits(thresholds[next])
			if bits > start {
				carry = min(carry, bits)
				break
			}
			bucket = next
		}
		table = binary.LittleEndian.AppendUint32(table, uint32(bucket+1)<<shift-carry)
	}
	return table
}

func (d *device) HSTU(args kernels.HSTU) error {
	return d.run(check.HSTU(args, kernels.BF16), func(o *operation) {
		o.attention(args, func(variant attentionVariant, params *attentionParams) (kernel[attentionParams], int) {
			params.out = o.matrix(o.headsOutput(args.Out, args.Heads))
			return variant.forward, 3
		})
	})
}

func (d *device) HSTUBackward(args kernels.HSTUBackward) error {
	return d.run(check.HSTUBackward(args, kernels.BF16), func(o *operation) {
		o.attention(args.HSTU, func(variant attentionVariant, params *attentionParams) (kernel[attentionParams], int) {
			params.dOut = o.headsMap(args.DOut, args.Heads, variant)
			params.dQ = o.matrix(o.headsOutput(args.DQ, args.Heads))
			params.dK = o.matrix(o.headsOutput(args.DK, args.Heads))
			params.dV = o.matrix(o.headsOutput(args.DV, args.Heads))
			params.bias.dPosition, params.bias.dTime = o.address(args.DPosition), o.address(args.DTime)
			return variant.backward, 2
		})
	})
}

// attention launches the kernel that complete picks, with so many workers a block,
// once complete has added what is particular to its pass.
func (o *operation) attention(args kernels.HSTU, complete func(attentionVariant, *attentionParams) (k kernel[attentionParams], workers int)) {
	const warpgroup, sharedBytes = 128, 227 << 10
	maxTiles := (args.Schedule.Cols - 1) / wordsPerTile
	if args.Q.Rows == 0 || maxTiles == 0 {
		return
	}
	variant := o.chooseAttention(args.Heads, args.Q.Rows)
	params := &attentionParams{
		q: o.headsMap(args.Q, args.Heads, variant), k: o.headsMap(args.K, args.Heads, variant), v: o.headsMap(args.V, args.Heads, variant),
		bias: biasParams{
			queryTimes: o.address(args.Bias.QueryTimes), keyTimes: o.address(args.Bias.KeyTimes),
			position: o.address(args.Bias.Position), time: o.address(args.Bias.Time),
			cells: o.constant(timeCells), reach: int64(args.Bias.Position.Cols+1) / 2,
		},
		schedule: o.address(args.Schedule), jobCounter: o.constant(jobCounter), maxTiles: int32(maxTiles),
		rows: int32(args.Q.Rows), heads: int32(args.Heads.Count), headStride: int32(kernels.BF16.Pad(args.Heads.Size)),
		alpha: args.Alpha, scale: args.Scale,
	}
	k, workers := complete(variant, params)
	blocks := min(o.multiprocessors, maxTiles*args.Heads.Count*2) // backward has two jobs a tile
	k.launch(o, driver.Grid{Blocks: blocks, Threads: (workers + 1) * warpgroup, SharedBytes: sharedBytes}, params)
}

// packedHeads returns t if the kernels can use it, and otherwise scratch that they can.
func (o *operation) packedHeads(t kernels.Tensor, heads kernels.Heads) (packed kernels.Tensor, same bool) {
	stride := kernels.BF16.Pad(heads.Size)
	if aligned(t) && heads.Stride == stride {
		return t, true
	}
	return o.scratch(t.Type, t.Rows, heads.Count*stride), false
}

func (o *operation) headsOutput(t kernels.Tensor, heads kernels.Heads) kernels.Tensor {
	packed, same := o.packedHeads(t, heads)
	if !same {
		o.writeBacks = append(o.writeBacks, func() { o.repackHeads(packed, t, heads.Count, heads.Size) })
	}
	return packed
}

// headsMap describes tiles of one head. The map ends at the head's size, so the
// copy engine pads it with zeros to the kernel's width.
func (o *operation) headsMap(t kernels.Tensor, heads kernels.Heads, variant attentionVariant) driver.TensorMap {
	packed, same := o.packedHeads(t, heads)
	if !same {
		o.repackHeads(t, packed, heads.Count, heads.Size)
	}
	size := t.Type.Size()
	return o.encode(driver.Tiling{
		Address: o.address(packed), ElementSize: size, Rank: 3, Swizzle: variant.width * size,
		Sizes:   [3]uint64{uint64(heads.Size), uint64(heads.Count), uint64(t.Rows)},
		Strides: [2]uint64{uint64(packed.Cols / heads.Count * size), rowPitch(packed)},
		Box:     [3]uint32{uint32(variant.width), 1, attentionTile},
	})
}
