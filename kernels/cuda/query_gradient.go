package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

type singlePassParams struct {
	sums, schedule                       driver.Pointer
	dQ, dK, dV                           parts
	fingerprint, longKeys, mostKeys      int32
	heads, width, members, splits, isF16 int32
}

var finishSinglePassKernel = newKernel[singlePassParams]("attention_support", "finish_single_pass")

// sumBytes holds dQ's sums and their counts.
func sumBytes(w attentionWork, plan attentionPlan) int {
	return number.RoundUp(w.heads*w.Queries*(plan.shape.width+1)*kernels.F32.Size(), allocationUnit)
}

// prepareSinglePass gives params the QuerySums of src/attention/query_sums.cuh, and the parts of dK and dV. scale is that of dQ and dK.
func (o *operation) prepareSinglePass(w attentionWork, plan attentionPlan, params *attentionParams, scale float32) *singlePassParams {
	params.dQSums = o.zeros(sumBytes(w, plan))
	_, members := o.team(plan.shape)
	return &singlePassParams{
		params.dQSums, params.schedule,
		o.splitResult(&params.dQ, w.heads, 1, scale),
		o.splitResult(&params.dK, w.keyHeads, plan.splits, scale),
		o.splitResult(&params.dV, w.keyHeads, plan.splits, params.scale),
		params.fingerprint, int32(plan.longKeys), params.mostKeys,
		int32(w.heads), int32(plan.shape.width), int32(members), int32(plan.splits), number.Bit(plan.shape.dtype == kernels.F16),
	}
}

// finishSinglePass rounds the sums that the pass has left, and joins the parts.
func (o *operation) finishSinglePass(single *singlePassParams) {
	const blocksPerMultiprocessor = 4 // as many as have registers
	blocks := number.CeilDiv(max(single.dQ.vectors(), single.dK.vectors()), blockThreads)
	finishSinglePassKernel.launch(o, driver.Grid{Blocks: min(blocks, blocksPerMultiprocessor*o.multiprocessors), Threads: blockThreads}, single)
}
