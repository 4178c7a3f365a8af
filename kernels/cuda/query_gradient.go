package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// querySums is QuerySums in src/attention/query_sums.cuh.
type querySums struct {
	values   driver.Pointer
	count    int64
	schedule driver.Pointer
	longKeys int64
}

type singlePassParams struct {
	sums                 querySums
	dQ, dK, dV           parts
	width, splits, isF16 int32
}

var (
	clearSumsKernel        = newKernel[querySums]("attention_support", "clear_query_sums")
	finishSinglePassKernel = newKernel[singlePassParams]("attention_support", "finish_single_pass")
)

// prepareSinglePass gives params the sums of dQ, which have yet to be cleared, and the parts of dK and dV. scale is that of dQ and dK.
func (o *operation) prepareSinglePass(w attentionWork, plan attentionPlan, params *attentionParams, scale float32) *singlePassParams {
	sums := o.scratch(kernels.F32, w.heads*w.Queries, plan.shape.width)
	params.dQSums = o.address(sums)
	return &singlePassParams{
		querySums{params.dQSums, int64(sums.Rows * sums.Cols), params.schedule, int64(plan.longKeys)},
		o.splitResult(&params.dQ, w.heads, 1, scale),
		o.splitResult(&params.dK, w.keyHeads, plan.splits, scale),
		o.splitResult(&params.dV, w.keyHeads, plan.splits, params.scale),
		int32(plan.shape.width), int32(plan.splits), number.Bit(plan.shape.dtype == kernels.F16),
	}
}

// finishSinglePass rounds the sums and joins the parts.
func (o *operation) finishSinglePass(single *singlePassParams) {
	finishSinglePassKernel.launch(o, o.loopingGrid(max(single.dQ.vectors(), single.dK.vectors())), single)
}
