package cuda

import (
	"cmp"
	"math"
	"math/bits"
	"unsafe"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
	"github.com/transducer/transducer/kernels/internal/check"
)

// broadcast is Broadcast in src/attention/attention_params.cuh.
type broadcast struct {
	data                                       driver.Pointer
	sequenceStep, headStep, queryStep, keyStep int64
	queries, keys                              uint32
}

func (o *operation) broadcast(b kernels.Broadcast) broadcast {
	if !b.Present() {
		return broadcast{}
	}
	dimension := func(size, step int) (int64, uint32) {
		if size == 1 {
			return 0, math.MaxInt32
		}
		return int64(step), uint32(size)
	}
	walked := broadcast{data: o.address(b.Values)}
	walked.sequenceStep, _ = dimension(b.Sequences, b.Heads*b.Queries*b.Values.Stride)
	walked.headStep, _ = dimension(b.Heads, b.Queries*b.Values.Stride)
	walked.queryStep, walked.queries = dimension(b.Queries, b.Values.Stride)
	walked.keyStep, walked.keys = dimension(b.Values.Cols, 1)
	return walked
}

type sdpaParams struct {
	attentionParams
	_                         [(64 - unsafe.Sizeof(attentionParams{})%64) % 64]byte
	scoreBias, visible, dBias broadcast
	exactSums                 driver.Pointer
	exactFirst, exactCount    int64
	logSums, queryFacts       matrix
	dropout                   dropout
	keyHeads, group           int32
	scalesEarly               int32
	factor                    float32
}

type sdpaJoinParams struct {
	partialOut, partialLogSums, logSums, out matrix
	extent                                   extent
	splits, heads, isF16                     int32
}

type factsParams struct {
	out, dOut, logSums, facts                          matrix
	dropout                                            dropout
	queries, heads, headSize, headStride, lanes, isF16 int32
}

type exactSumsParams struct {
	sums, gradient driver.Pointer
	count          int64
}

var (
	sdpaJoinKernel  = newKernel[sdpaJoinParams]("sdpa_support", "join_softmax_splits")
	factsKernel     = newKernel[factsParams]("sdpa_support", "gather_query_facts")
	exactSumsKernel = newKernel[exactSumsParams]("sdpa_support", "add_exact_sums")
)

func (d *device) SDPA(args kernels.SDPA) error {
	return d.run(check.SDPA(args, kernels.BF16), func(o *operation) {
		params, shape := o.sdpaParams(&args, forward)
		heads, plain := args.Heads.Count, params.scalesEarly == 0 && !args.Visible.Present() && args.Dropout.Rate == 0
		plans := o.planForward(attentionWork{args.Schedule.Capacity, heads, args.KeyHeads, true}, shape, plain)
		out, splits := o.forwardOutput(&params.attentionParams, args.Out, args.ValueHeads, plans[0]), plans[0].splits
		if splits > 1 {
			o.splitResult(&params.out, heads, splits, 1)
			params.logSums = o.matrix(o.scratch(kernels.F32, splits*heads, out.Rows))
		}
		for _, plan := range plans {
			launchAttention(o, sdpaKernels, plan, params, &params.attentionParams)
		}
		if splits > 1 {
			sdpaJoinKernel.launch(o, vectorGrid(out), &sdpaJoinParams{
				params.out.parts, params.logSums, o.matrix(args.LogSums), params.out.rows, o.extent(out, kernels.Tensor{}),
				params.splits, params.heads, number.Bit(out.Type == kernels.F16),
			})
		}
	})
}

func (d *device) SDPABackward(args kernels.SDPABackward) error {
	return d.run(check.SDPABackward(args, kernels.BF16), func(o *operation) {
		params, shape := o.sdpaParams(&args.SDPA, backward)
		capacity, dOut := args.Schedule.Capacity, o.headsInput(args.DOut, args.ValueHeads)
		keys, values := sharedHeads(&args.SDPA)
		params.dOut = o.source(dOut, args.ValueHeads, shape)
		params.dQ = o.destination(o.headsOutput(args.DQ, args.Heads), args.Heads)
		params.dK = o.destination(o.headsOutput(args.DK, keys), keys)
		params.dV = o.destination(o.headsOutput(args.DV, values), values)
		work, longKeys := attentionWork{capacity, args.Heads.Count, args.KeyHeads, true}, 0
		if shape.inStrips() {
			params.queryFacts = o.gatherQueryFacts(&args.SDPA, dOut)
			launchAttention(o, sdpaKernels, o.planStrips(work, shape), params, &params.attentionParams)
			return
		}
		// The bias's gradient comes from the jobs that own queries.
		wholes, takesWholes := o.planWholes(work, shape, false)
		if takesWholes = takesWholes && !args.DBias.Present(); takesWholes {
			params.queryFacts = o.gatherQueryFacts(&args.SDPA, dOut)
			launchAttention(o, sdpaKernels, wholes, params, &params.attentionParams)
			if !schedule.LeavesRest(capacity) {
				return
			}
		} else if plan, ok := o.planSinglePass(work, shape); ok && !args.DBias.Present() {
			single := o.prepareSinglePass(work, plan, &params.attentionParams, params.alpha*params.scale)
			params.queryFacts = o.gatherQueryFacts(&args.SDPA, dOut)
			launchAttention(o, sdpaKernels, plan, params, &params.attentionParams)
			o.finishSinglePass(single)
			if longKeys = plan.longKeys; longKeys == 0 {
				return
			}
		} else {
			params.queryFacts = o.gatherQueryFacts(&args.SDPA, dOut)
		}
		dBias := args.Bias
		dBias.Values = args.DBias
		params.dBias = o.broadcast(dBias)

		plan := o.plan(work, shape, 1, longKeys)
		if takesWholes {
			plan = plan.afterWholes()
		}
		if o.ampere { // pass by pass
			plan.lapJobs = args.KeyHeads
		}
		launch := func() { launchAttention(o, sdpaKernels, plan, params, &params.attentionParams) }
		shared := dBias.Sequences < capacity.Sequences || dBias.Heads < args.Heads.Count || dBias.Queries == 1 || args.DBias.Cols == 1
		if o.deterministic && dBias.Present() && shared {
			o.sumExactly(params, args.DBias, launch)
		} else {
			launch()
		}
	})
}

// sharedHeads are those of K and of V.
func sharedHeads(args *kernels.SDPA) (keys, values kernels.Heads) {
	keys, values = args.Heads, args.ValueHeads
	keys.Count, values.Count = args.KeyHeads, args.KeyHeads
	return keys, values
}

// sdpaParams settles the defaults of args, and fills in what both directions need.
func (o *operation) sdpaParams(args *kernels.SDPA, way direction) (*sdpaParams, attentionShape) {
	args.ValueHeads, args.KeyHeads = cmp.Or(args.ValueHeads, args.Heads), cmp.Or(args.KeyHeads, args.Heads.Count)
	shape := o.chooseSDPA(args, way)
	params := &sdpaParams{
		attentionParams: o.scheduleParams(args.Schedule, args.Heads.Count),
		scoreBias:       o.broadcast(args.Bias), visible: o.broadcast(args.Visible),
		logSums: o.matrix(args.LogSums), dropout: o.dropout(args.Dropout),
		keyHeads: int32(args.KeyHeads), group: int32(args.Heads.Count / args.KeyHeads),
	}
	source := func(t kernels.Tensor, heads kernels.Heads) driver.TensorMap {
		return o.source(o.operand(t, kernels.Tensor{}, heads, t.Type), heads, shape)
	}
	keys, values := sharedHeads(args)
	params.q, params.k, params.v = source(args.Q, args.Heads), source(args.K, keys), source(args.V, values)
	params.cachedK, params.cachedV = source(args.Cache.K, keys), source(args.Cache.V, values)
	params.alpha, params.scale = cmp.Or(args.Scale, float32(1/math.Sqrt(float64(args.Heads.Size)))), 1/(1-args.Dropout.Rate)
	if params.factor = params.alpha * math.Log2E; args.Bias.Present() || params.alpha < 0 {
		params.scalesEarly, params.factor = 1, 1
	}
	return params, shape
}

// gatherQueryFacts returns the QueryFacts of src/attention/attention_params.cuh.
func (o *operation) gatherQueryFacts(args *kernels.SDPA, dOut kernels.Tensor) matrix {
	const count = 3
	heads := args.ValueHeads
	facts := o.matrix(o.scratch(kernels.F32, count*heads.Count, dOut.Rows))
	lanes := 1 << bits.Len(uint((heads.Size-1)/vectorValues))
	factsKernel.launch(o, threadGrid(dOut.Rows*heads.Count*lanes), &factsParams{
		o.matrix(o.headsInput(args.Out, heads)), o.matrix(dOut), o.matrix(args.LogSums), facts, o.dropout(args.Dropout),
		int32(dOut.Rows), int32(heads.Count), int32(heads.Size), int32(dOut.Cols / heads.Count), int32(lanes), number.Bit(dOut.Type == kernels.F16),
	})
	return facts
}

// sumExactly adds to the bias's gradient in a way that does not depend on timing. Exact sums
// are large, so a large bias takes several launches, each of which keeps one part.
func (o *operation) sumExactly(params *sdpaParams, gradient kernels.Tensor, launch func()) {
	const mostElements = 1 << 21
	elements := (gradient.Rows-1)*gradient.Stride + gradient.Cols
	sums := o.scratch(kernels.I64, min(elements, mostElements), exactLimbs)
	params.exactSums = o.address(sums)
	for first := 0; first < elements; first += sums.Rows {
		count := min(sums.Rows, elements-first)
		params.exactFirst, params.exactCount = int64(first), int64(count)
		o.zero(sums)
		launch()
		exactSumsKernel.launch(o, threadGrid(count), &exactSumsParams{
			params.exactSums, params.dBias.data + driver.Pointer(first*kernels.F32.Size()), params.exactCount,
		})
	}
}
