package cuda

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// attendingParams is AttendingParams in src/chain/chain_attention.cu.
type attendingParams struct {
	chain                                    chainParams
	_                                        [chainPadding]byte
	q, k, v                                  columns
	bias                                     relativeBias
	schedule                                 driver.Pointer
	fingerprint, heads, headSize, headStride int32
	alpha, scale                             float32
}

// chainPadding takes a chainParams to the alignment of its tensor maps.
const chainPadding = -int(unsafe.Sizeof(chainParams{})) & 63

// attendingWidth is the widest row of a chain that attends. With more heads, a launch of their own is faster.
const attendingWidth = 128

var attendingKernels = func() map[int]kernel[attendingParams] {
	all := map[int]kernel[attendingParams]{}
	for width := panelCols; width <= attendingWidth; width *= 2 {
		all[width] = newHopperKernel[attendingParams]("chain_attention", fmt.Sprint("chain_attention_", width))
	}
	return all
}()

// attendsInChain reports whether a chain can compute this attention, and should. Each strip of queries has a block, which
// takes 64 columns of its heads at a time. That pays only where the strips leave the card idle, and the heads are few.
func (d *device) attendsInChain(a *kernels.HSTU) bool {
	capacity, heads := a.Schedule.Capacity, a.Heads
	return schedule.HasStrips(capacity) && a.Q.Type == kernels.BF16 && !a.DenseBias.Values.Present() &&
		cmp.Or(a.ValueHeads, heads) == heads && heads.Stride%vectorValues == 0 && heads.Stride <= panelCols &&
		heads.Count*number.RoundUp(heads.Stride, panelCols/2) <= attendingWidth &&
		schedule.MostStrips(capacity.Queries, capacity) <= d.multiprocessors
}

func (o *operation) launchAttending(plan chainPlan, chain chainParams) {
	const partBuffers = 32 // the f32 sums of 16 warps
	a, tile := plan.first.attention, chainTile{panelCols, schedule.StripRows, 1}
	for tile.width < plan.width {
		tile.width *= 2
	}
	jobs := o.scheduleParams(a.Schedule, a.Heads.Count)
	o.reads(schedule.Strips)
	params := attendingParams{
		chain: chain, q: o.columns(a.Q), k: o.columns(a.K), v: o.columns(a.V), bias: o.relativeBias(a),
		schedule: jobs.schedule, fingerprint: jobs.fingerprint,
		heads: jobs.heads, headSize: int32(a.Heads.Size), headStride: int32(a.Heads.Stride), alpha: a.Alpha, scale: a.Scale,
	}
	params.chain.buffers = tile.buffers() + partBuffers
	attendingKernels[tile.width].launch(o, o.chainGrid(tile, schedule.MostStrips(a.Q.Rows, a.Schedule.Capacity), &params.chain), &params)
}
