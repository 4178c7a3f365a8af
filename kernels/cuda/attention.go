package cuda

import (
	"cmp"
	"fmt"
	"math"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
	"github.com/transducer/transducer/kernels/internal/check"
)

// denseBias is DenseBias in src/attention/attention_params.cuh.
type denseBias struct {
	values, gradient matrix
	heads, longest   int32
}

type attentionParams struct {
	q, dOut, k, v, cachedK, cachedV               driver.TensorMap
	out, dQ, dK, dV                               destination
	dQSums                                        driver.Pointer
	qScales, kScales                              matrix
	bias                                          relativeBias
	dense                                         denseBias
	schedule, jobCounter                          driver.Pointer
	scheduleWords, fingerprint, queries, pageSize int32
	firstHead, heads, splits                      int32
	lapJobs, tail, longKeys                       int32
	alpha, scale                                  float32
	mostKeys                                      int32
}

// jobCounter is where workers find their next job. Every launch leaves it at 0.
var jobCounter = newConstant(func() []byte { return make([]byte, 4) })

type joinParams struct {
	out           parts
	splits, isF16 int32
}

var joinKernel = newKernel[joinParams]("attention_support", "join_key_splits")

func (*device) ScheduleLen(capacity kernels.Capacity) int { return schedule.Len(capacity) }

func (*device) AppendSchedule(dst []int32, capacity kernels.Capacity, batch kernels.Batch) ([]int32, error) {
	return schedule.Append(dst, capacity, batch)
}

func (d *device) HSTU(args kernels.HSTU) error {
	return d.run(check.HSTU(args, kernels.BF16), func(o *operation) { o.join(o.attend(args)) })
}

// attend launches a forward pass, and returns what is left to do if it splits its jobs.
func (o *operation) attend(args kernels.HSTU) joinParams {
	args.ValueHeads = cmp.Or(args.ValueHeads, args.Heads)
	heads := args.Heads.Count
	shape, plain := o.chooseAttention(&args, heads, forward), !args.Bias.Present() && !args.DenseBias.Values.Present()
	plans := o.planForward(attentionWork{args.Schedule.Capacity, heads, heads, false}, shape, plain)
	params, splits := o.attentionParams(&args, shape), plans[0].splits
	out := o.forwardOutput(params, args.Out, args.ValueHeads, plans[0])
	parts := o.splitResult(&params.out, heads, splits, args.Scale)
	for _, plan := range plans {
		launchAttention(o, attentionKernels, plan, params, params)
	}
	return joinParams{parts, int32(splits), number.Bit(out.Type == kernels.F16)}
}

func (o *operation) join(p joinParams) {
	if p.splits > 1 {
		joinKernel.launch(o, o.loopingGrid(p.out.vectors()), &p)
	}
}

func (d *device) HSTUBackward(args kernels.HSTUBackward) error {
	const warpsPerBlock = 12 // at most
	return d.run(check.HSTUBackward(args, kernels.BF16), func(o *operation) {
		args.ValueHeads = cmp.Or(args.ValueHeads, args.Heads)
		capacity, heads := args.Schedule.Capacity, args.Heads.Count
		if o.deterministic && args.DDenseBias.Present() && args.DenseBias.Heads == 1 {
			heads = 1 // a launch for each, so that they add to the shared gradient in order
		}
		shape, work, longKeys := o.chooseAttention(&args.HSTU, heads, backward), attentionWork{capacity, heads, heads, false}, 0
		params := o.attentionParams(&args.HSTU, shape)
		params.dOut = o.source(o.headsInput(args.DOut, args.ValueHeads), args.ValueHeads, shape)
		params.dQ = o.destination(o.headsOutput(args.DQ, args.Heads), args.Heads)
		params.dK = o.destination(o.headsOutput(args.DK, args.Heads), args.Heads)
		params.dV = o.destination(o.headsOutput(args.DV, args.ValueHeads), args.ValueHeads)
		params.dense.gradient, params.heads = o.matrix(args.DDenseBias), int32(heads)
		params.bias.dPosition, params.bias.dTime = o.address(args.DPosition), o.address(args.DTime)
		if shape.inStrips() {
			launchAttention(o, attentionKernels, o.planStrips(work, shape), params, params)
			return
		}
		var plans []attentionPlan
		if plan, ok := o.planWholes(work, shape, args.Bias.Present()); ok && !args.DenseBias.Values.Present() {
			plans = append(plans, plan)
		} else if plan, ok := o.planSinglePass(work, shape); ok && !args.Bias.Present() && !args.DDenseBias.Present() {
			// It has no jobs that own queries, from which the biases' gradients would come.
			single := o.prepareSinglePass(work, plan, params, args.Alpha*args.Scale/2)
			launchAttention(o, attentionKernels, plan, params, params)
			o.finishSinglePass(single)
			if longKeys = plan.longKeys; longKeys == 0 {
				return
			}
		} else if plan, ok := o.planTiledBias(work, shape); ok && args.Bias.Present() && !args.DenseBias.Values.Present() {
			o.singlePassWithTiledBias(work, plan, params)
			longKeys = plan.longKeys
		}
		plan := o.plan(work, shape, 1, longKeys)
		if plan.lapJobs == 0 && o.passByPass(shape, &args.HSTU) {
			plan.lapJobs = heads / shape.headsPerJob
		}
		if len(plans) > 0 {
			plan = plan.afterWholes()
		}
		if len(plans) == 0 || schedule.LeavesRest(capacity) {
			plans = append(plans, plan)
		}
		blocks := o.attentionGrid(attentionKernels[shape].symbol, shape, plan.mostJobs).Blocks
		o.sumBiasGradient(&params.bias, &args, blocks*warpsPerBlock, func() {
			for ; int(params.firstHead) < args.Heads.Count; params.firstHead += params.heads {
				for _, plan := range plans {
					launchAttention(o, attentionKernels, plan, params, params)
				}
			}
		})
	})
}

// scheduleParams fills in what every kind of attention needs to find its jobs.
func (o *operation) scheduleParams(s kernels.Schedule, heads int) attentionParams {
	words := schedule.Len(s.Capacity)
	if s.Words.Cols < words {
		o.fail(fmt.Errorf("%w: Schedule.Words is %v, and its capacity needs %d elements", kernels.ErrInvalid, s.Words, words))
	}
	o.needs = s.Needs
	return attentionParams{
		schedule: o.address(s.Words), jobCounter: o.constant(jobCounter), scheduleWords: int32(words), fingerprint: schedule.Fingerprint(s.Capacity),
		queries: int32(s.Capacity.Queries), pageSize: int32(s.Capacity.PageSize), heads: int32(heads), mostKeys: math.MaxInt32,
	}
}

// reads notes that a launch reads some lists of the schedule that scheduleParams was last given.
func (o *operation) reads(lists kernels.Needs) {
	if o.needs != nil {
		*o.needs |= lists
	}
}

// attentionParams fills in what both directions of HSTU need.
func (o *operation) attentionParams(args *kernels.HSTU, shape attentionShape) *attentionParams {
	keys := func(t, scales kernels.Tensor) driver.TensorMap {
		return o.source(o.operand(t, scales, args.Heads, shape.dtype), args.Heads, shape)
	}
	// The weights are not quantised, so the second product is never FP8.
	values := func(t, scales kernels.Tensor) driver.TensorMap {
		return o.source(o.operand(t, scales, args.ValueHeads, kernels.BF16), args.ValueHeads, shape)
	}
	p := o.scheduleParams(args.Schedule, args.Heads.Count)
	p.q, p.k, p.v = keys(args.Q, args.Scales.Q), keys(args.K, args.Scales.K), values(args.V, args.Scales.V)
	p.cachedK, p.cachedV = keys(args.Cache.K, kernels.Tensor{}), values(args.Cache.V, kernels.Tensor{})
	p.qScales, p.kScales, p.bias = o.matrix(args.Scales.Q), o.matrix(args.Scales.K), o.relativeBias(args)
	p.dense = denseBias{values: o.matrix(args.DenseBias.Values), heads: int32(args.DenseBias.Heads), longest: int32(args.Schedule.Capacity.Longest)}
	p.alpha, p.scale = args.Alpha, args.Scale
	return &p
}
