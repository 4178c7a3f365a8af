package cuda

import (
	"encoding/binary"
	"math"
	"sort"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/timebucket"
)

// relativeBias is RelativeBias in src/attention/attention_params.cuh.
type relativeBias struct {
	queryTimes, keyTimes, cachedTimes driver.Pointer
	position, time                    driver.Pointer
	dPosition, dTime                  driver.Pointer
	exactSums, blockSums, cells       driver.Pointer
	centre                            int64
}

func (o *operation) relativeBias(args *kernels.HSTU) relativeBias {
	bias := &args.Bias
	return relativeBias{
		queryTimes: o.address(bias.QueryTimes), keyTimes: o.address(bias.KeyTimes), cachedTimes: o.address(args.Cache.Times),
		position: o.address(bias.Position), time: o.address(bias.Time), cells: o.constant(timeCells), centre: int64(bias.Position.Cols / 2),
	}
}

var timeCells = newConstant(encodeTimeCells)

// encodeTimeCells builds the cells of src/attention/relative_bias.cuh: adding a cell's
// entry to the bits of a gap in it leaves the gap's bucket above the low 21 bits.
// The least gap of each bucket follows.
func encodeTimeCells() (table []byte) {
	const cells, shift, intBuckets = 256, 21, 73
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
	for bucket := range intBuckets {
		least := sort.Search(math.MaxInt32, func(gap int) bool { return timebucket.Of(int64(gap)) >= bucket })
		table = binary.LittleEndian.AppendUint32(table, uint32(least))
	}
	return table
}

// exactLimbs is kLimbs in src/common/exact_sum.cuh.
const exactLimbs = 16

type exactParams struct {
	sums, dTime, dPosition driver.Pointer
	buckets, entries       int32
}

var addExactKernel = newKernel[exactParams]("attention_support", "add_exact_bias_gradient")

// sumBiasGradient gives the gradient of the bias its working memory, for so
// many multiplying warps, and calls launches.
func (o *operation) sumBiasGradient(bias *relativeBias, args *kernels.HSTUBackward, warps int, launches func()) {
	const warpSumsBytes = 3856
	if !args.Bias.Present() {
		launches()
		return
	}
	bias.blockSums = o.address(o.scratch(kernels.I32, warps, warpSumsBytes/kernels.I32.Size()))
	if !o.deterministic {
		launches()
		return
	}
	sums := o.scratch(kernels.I64, kernels.TimeBuckets+args.DPosition.Cols, exactLimbs)
	bias.exactSums = o.address(sums)
	o.zero(sums)
	launches()
	addExactKernel.launch(o, threadGrid(sums.Rows), &exactParams{bias.exactSums, bias.dTime, bias.dPosition, kernels.TimeBuckets, int32(sums.Rows)})
}
