package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

const (
	singlePassWidth = 128
	// singlePassKeys is the mean length from which two products fewer repay clearing and rounding the f32 sums of dQ.
	singlePassKeys = 1536
)

type querySumsParams struct {
	sums              driver.Pointer
	dQ                matrix
	extent            extent
	headStride, isF16 int32
	scale             float32
}

var querySumsKernel = newKernel[querySumsParams]("attention_support", "round_query_sums")

// chooseSinglePass lets the jobs that own keys sum dQ too, where that pays. They must fill the card alone.
func (d *device) chooseSinglePass(s *attentionShape, params *attentionParams, capacity kernels.Capacity, keyHeads int) {
	if d.ampere || d.deterministic || s.width != singlePassWidth {
		return
	}
	if d.prefersSinglePass || capacity.Keys >= singlePassKeys*capacity.Sequences && capacity.Keys/(2*schedule.Tile)*keyHeads >= 2*d.multiprocessors {
		s.direction = singlePass
		params.lapJobs = d.headsPerLap(*s, capacity, keyHeads)
	}
}

// sumQueryGradient gives a single pass the sums of src/attention/query_gradient.cuh, and then rounds them into dQ.
func (o *operation) sumQueryGradient(params *attentionParams, dQ kernels.Tensor, scale float32, launch func()) {
	sums := o.scratch(kernels.F32, int(params.heads)*dQ.Rows, singlePassWidth)
	params.dQSums = o.address(sums)
	o.zero(sums)
	launch()
	querySumsKernel.launch(o, vectorGrid(dQ), &querySumsParams{
		params.dQSums, params.dQ.rows, o.extent(dQ, kernels.Tensor{}), int32(params.dQ.headStride), number.Bit(dQ.Type == kernels.F16), scale,
	})
}
