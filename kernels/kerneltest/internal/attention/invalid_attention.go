package attention

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// planned is the arguments of AppendSchedule.
type planned struct {
	capacity kernels.Capacity
	kernels.Batch
}

// batchRefusals checks that what valid makes is planned, and refused with any one of the faults.
func batchRefusals(r *rig.Rig, valid func() planned, faults map[string]func(*planned)) {
	plan := func(p planned) error {
		_, err := r.Device.AppendSchedule(nil, p.capacity, p.Batch)
		return err
	}
	if !r.OK(plan(valid())) {
		return
	}
	for name, spoil := range faults {
		p := valid()
		spoil(&p)
		r.ExpectRefusal(name, plan(p))
	}
}

func twoSequences() planned {
	return planned{
		kernels.Capacity{Sequences: 2, Queries: 4, Keys: 8, Longest: 5, Spans: 2},
		kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, 3, 4}}, Keys: kernels.Slots{Offsets: []int32{0, 5, 8}}},
	}
}

func invalidBatches(r *rig.Rig) {
	batchRefusals(r, twoSequences, map[string]func(*planned){
		"no query offsets":            func(p *planned) { p.Queries.Offsets = nil },
		"falling query offsets":       func(p *planned) { p.Queries.Offsets = []int32{0, 3, 2} },
		"falling key offsets":         func(p *planned) { p.Keys.Offsets = []int32{0, 5, 4} },
		"a negative offset":           func(p *planned) { p.Queries.Offsets[0] = -1 },
		"an offset that overflows":    func(p *planned) { p.Queries.Offsets = []int32{0, math.MaxInt32, math.MinInt32} },
		"keys of fewer sequences":     func(p *planned) { p.Keys.Offsets = []int32{0, 5} },
		"too few lengths":             func(p *planned) { p.Queries.Lengths = []int32{1} },
		"a length past its slot":      func(p *planned) { p.Queries.Lengths = []int32{3, 2} },
		"a key length past its slot":  func(p *planned) { p.Keys.Lengths = []int32{5, 4} },
		"a negative length":           func(p *planned) { p.Keys.Lengths = []int32{-1, 3} },
		"key lengths without offsets": func(p *planned) { p.Keys = kernels.Slots{Lengths: []int32{1, 1}} },
		"too many sequences":          func(p *planned) { p.capacity.Sequences-- },
		"too many queries":            func(p *planned) { p.capacity.Queries-- },
		"too many keys":               func(p *planned) { p.capacity.Keys-- },
		"the queries' slots past K":   func(p *planned) { p.Keys, p.capacity.Keys = kernels.Slots{}, 3 },
		"too long a sequence":         func(p *planned) { p.capacity.Longest-- },
		"a negative capacity":         func(p *planned) { p.capacity.Spans = -1 },
		"pages without a cache": func(p *planned) {
			p.Pages = kernels.Pages{Offsets: []int32{0, 0, 1}, IDs: []int32{0}, Lengths: []int32{0, 1}}
		},
		"a window before of −2":        func(p *planned) { p.Mask.Window = window(-2, 0) },
		"a window after of −2":         func(p *planned) { p.Mask.Window = window(0, -2) },
		"too few contexts":             func(p *planned) { p.Mask.Contexts = []int32{1} },
		"too many counts of targets":   func(p *planned) { p.Mask.Targets = []int32{1, 1, 1} },
		"negative contexts":            func(p *planned) { p.Mask.Contexts = []int32{1, -1} },
		"negative targets":             func(p *planned) { p.Mask.Targets = []int32{-1, 1} },
		"contexts and targets past Lk": func(p *planned) { p.Mask.Contexts, p.Mask.Targets = []int32{2, 2}, []int32{2, 2} },
		"counts that overflow":         func(p *planned) { p.Mask.Contexts, p.Mask.Targets = []int32{math.MaxInt32, 0}, []int32{2, 0} },
		"groups without targets":       func(p *planned) { p.Mask.TargetGroup = 2 },
		"a page size without a cache":  func(p *planned) { p.capacity.PageSize = 16 },
		"a negative group":             func(p *planned) { p.Mask.Targets, p.Mask.TargetGroup = []int32{1, 1}, -1 },
		"targets past Capacity.Spans":  func(p *planned) { p.Mask.Targets, p.capacity.Spans = []int32{2, 2}, 1 },
		"a lookback past Spans":        func(p *planned) { p.Mask.Lookback, p.capacity.Spans = lookback(1, 0), 0 },
		"spans past Capacity.Spans":    func(p *planned) { p.Mask.Spans = make([]kernels.Span, 12) },
		"uneven numbers of spans":      func(p *planned) { p.Mask.Spans = make([]kernels.Span, 5) },
		"spans with contexts":          func(p *planned) { p.Mask.Spans, p.Mask.Contexts = make([]kernels.Span, 4), []int32{1, 1} },
		"spans with targets":           func(p *planned) { p.Mask.Spans, p.Mask.Targets = make([]kernels.Span, 4), []int32{1, 1} },
		"a lookback with a window":     func(p *planned) { p.Mask.Lookback, p.Mask.Window = lookback(1, 0), window(1, 1) },
		"a lookback with spans":        func(p *planned) { p.Mask.Lookback, p.Mask.Spans = lookback(1, 0), make([]kernels.Span, 4) },
		"a lookback with groups": func(p *planned) {
			p.Mask = kernels.Mask{Lookback: lookback(1, 0), Targets: []int32{2, 2}, TargetGroup: 2}
		},
		"a lookback of negative steps":  func(p *planned) { p.Mask.Lookback = lookback(-1, 0) },
		"a negative count of full rows": func(p *planned) { p.Mask.Lookback = lookback(1, -1) },
		"TopLeft with contexts":         func(p *planned) { p.Mask.TopLeft, p.Mask.Contexts = true, []int32{1, 1} },
		"TopLeft with targets":          func(p *planned) { p.Mask.TopLeft, p.Mask.Targets = true, []int32{1, 1} },
		"TopLeft with a lookback":       func(p *planned) { p.Mask.TopLeft, p.Mask.Lookback = true, lookback(1, 0) },
		"TopLeft queries past Longest":  func(p *planned) { p.Mask.TopLeft, p.Keys.Lengths, p.capacity.Longest = true, []int32{2, 2}, 2 },
	})
	batchRefusals(r, twoCachedSequences, map[string]func(*planned){
		"a cache with Backward":       func(p *planned) { p.capacity.Backward = true },
		"a cache without Longest":     func(p *planned) { p.capacity.Longest = 0 },
		"a cache without PageSize":    func(p *planned) { p.capacity.PageSize = 0 },
		"cached keys past Longest":    func(p *planned) { p.capacity.Longest-- },
		"a cache with part of a page": func(p *planned) { p.capacity.CacheRows++ },
		"too many pages":              func(p *planned) { p.capacity.Pages-- },
		"a page past the cache":       func(p *planned) { p.Pages.IDs[1] = 4 },
		"a page far past the cache":   func(p *planned) { p.Pages.IDs[1] = 1 << 28 },
		"a negative page":             func(p *planned) { p.Pages.IDs[2] = -1 },
		"keys past their pages":       func(p *planned) { p.Pages.Lengths[1] = 17 },
		"negative cached keys":        func(p *planned) { p.Pages.Lengths[1] = -1 },
		"pages without lengths":       func(p *planned) { p.Pages.Lengths = nil },
		"pages without offsets":       func(p *planned) { p.Pages.Offsets = nil },
		"pages of fewer sequences":    func(p *planned) { p.Pages.Offsets = []int32{0, 3} },
		"falling page offsets":        func(p *planned) { p.Pages.Offsets = []int32{0, 3, 2} },
		"page offsets past the IDs":   func(p *planned) { p.Pages.IDs = p.Pages.IDs[:2] },
		"TopLeft with pages":          func(p *planned) { p.Mask.TopLeft = true },
	})
}

func twoCachedSequences() planned {
	p := twoSequences()
	p.capacity.CacheRows, p.capacity.PageSize, p.capacity.Pages, p.capacity.Longest = 64, 16, 3, 25
	p.Pages = kernels.Pages{Offsets: []int32{0, 2, 3}, IDs: []int32{3, 0, 1}, Lengths: []int32{20, 16}}
	return p
}

func newSchedule(r *rig.Rig, p planned) kernels.Schedule {
	schedule, err := kernels.NewSchedule(r.Device, p.capacity, p.Batch)
	if r.OK(err) {
		r.Regions[schedule.Words.Buffer] = &rig.Region{}
	}
	return schedule
}

// zeroAttention has three heads of 32, and every operand that the capacity asks for.
func zeroAttention(r *rig.Rig, p planned, operands, out kernels.DType) kernels.HSTU {
	queries, keys := p.capacity.Queries, p.capacity.Keys
	args := kernels.HSTU{
		Q: r.Zeros(operands, queries, 96), K: r.Zeros(operands, keys, 96), V: r.Zeros(operands, keys, 96), Out: r.Zeros(out, queries, 96),
		Heads: rig.TightHeads(3, 32), Schedule: newSchedule(r, p), Alpha: 1, Scale: 1,
		Bias:      kernels.RelativeBias{QueryTimes: r.ZeroKeys(queries).Keys, KeyTimes: r.ZeroKeys(keys).Keys, Position: r.F32s(1, 7), Time: r.F32s(1, kernels.TimeBuckets)},
		DenseBias: kernels.DenseBias{Values: r.Zeros(out, p.capacity.Sequences*p.capacity.Longest, p.capacity.Longest), Heads: 1},
	}
	if rows := p.capacity.CacheRows; rows > 0 {
		args.Cache = kernels.Cache{K: r.Zeros(operands, rows, 96), V: r.Zeros(operands, rows, 96), Times: r.ZeroKeys(rows).Keys}
	}
	if operands == kernels.E4M3 {
		args.Scales = kernels.HeadScales{Q: r.F32s(queries, 3), K: r.F32s(keys, 3), V: r.F32s(keys, 3)}
	}
	return args
}

func zeroGradients(r *rig.Rig, forward kernels.HSTU) kernels.HSTUBackward {
	like := func(t kernels.Tensor) kernels.Tensor { return r.Zeros(forward.Out.Type, t.Rows, t.Cols) }
	args := kernels.HSTUBackward{
		HSTU: forward, DOut: like(forward.Out), DQ: like(forward.Q), DK: like(forward.K), DV: like(forward.V),
		DPosition: r.F32s(1, 7), DTime: r.F32s(1, kernels.TimeBuckets), DDenseBias: r.F32s(forward.DenseBias.Values.Rows, forward.DenseBias.Values.Cols),
	}
	args.Out = kernels.Tensor{}
	return args
}

func invalidAttention(r *rig.Rig) {
	p := twoSequences()
	forward := zeroAttention(r, p, r.Float, r.Float)
	rig.Refusals(r, r.Device.HSTU, forward, map[string]func(*kernels.HSTU){
		"too large a head": func(args *kernels.HSTU) {
			args.Heads, args.ValueHeads, args.Q, args.K = rig.TightHeads(1, 264), rig.TightHeads(1, 96), r.Floats(4, 264), r.Floats(8, 264)
		},
		"too large a value head": func(args *kernels.HSTU) {
			args.Heads, args.ValueHeads, args.Out, args.V = rig.TightHeads(1, 96), rig.TightHeads(1, 264), r.Floats(4, 264), r.Floats(8, 264)
		},
		"no heads":                     func(args *kernels.HSTU) { args.Heads = kernels.Heads{} },
		"size above stride":            func(args *kernels.HSTU) { args.Heads.Size++ },
		"fewer value heads":            func(args *kernels.HSTU) { args.ValueHeads = rig.TightHeads(2, 48) },
		"value heads of another width": func(args *kernels.HSTU) { args.ValueHeads = rig.TightHeads(3, 16) },
		"no schedule":                  func(args *kernels.HSTU) { args.Schedule = kernels.Schedule{} },
		"a short schedule":             func(args *kernels.HSTU) { args.Schedule.Words.Cols-- },
		"fewer queries than planned":   func(args *kernels.HSTU) { args.Q.Rows, args.Out.Rows, args.Bias.QueryTimes.Cols = 3, 3, 3 },
		"fewer keys than planned":      func(args *kernels.HSTU) { args.K.Rows, args.V.Rows, args.Bias.KeyTimes.Cols = 7, 7, 7 },
		"Alpha of NaN":                 func(args *kernels.HSTU) { args.Alpha = float32(math.NaN()) },
		"Out is Q":                     func(args *kernels.HSTU) { args.Out = args.Q },
		"even position table":          func(args *kernels.HSTU) { args.Bias.Position.Cols-- },
		"short time table":             func(args *kernels.HSTU) { args.Bias.Time.Cols-- },
		"times without a table":        func(args *kernels.HSTU) { args.Bias.Position = kernels.Tensor{} },
		"tables without times":         func(args *kernels.HSTU) { args.Bias.KeyTimes = kernels.Tensor{} },
		"a dense bias of two heads":    func(args *kernels.HSTU) { args.DenseBias = kernels.DenseBias{Values: r.Floats(20, 5), Heads: 2} },
		"a dense bias of no heads":     func(args *kernels.HSTU) { args.DenseBias.Heads = 0 },
		"dense heads without values":   func(args *kernels.HSTU) { args.DenseBias.Values = kernels.Tensor{} },
		"a narrow dense bias":          func(args *kernels.HSTU) { args.DenseBias.Values.Cols-- },
		"a dense bias without Longest": func(args *kernels.HSTU) { args.Schedule.Capacity.Longest = 0 },
		"an unplanned cache":           func(args *kernels.HSTU) { args.Cache = zeroAttention(r, twoCachedSequences(), r.Float, r.Float).Cache },
		"cache times without a cache":  func(args *kernels.HSTU) { args.Cache.Times = args.Bias.KeyTimes },
		"scales for floats":            func(args *kernels.HSTU) { args.Scales = zeroAttention(r, p, kernels.E4M3, r.Float).Scales },
	})
	r.ExpectRefusal("gradients without Capacity.Backward", r.Device.HSTUBackward(zeroGradients(r, forward)))
	p.capacity.Backward = true
	rig.Refusals(r, r.Device.HSTUBackward, zeroGradients(r, zeroAttention(r, p, r.Float, r.Float)), map[string]func(*kernels.HSTUBackward){
		"Bias without DTime":           func(args *kernels.HSTUBackward) { args.DTime = kernels.Tensor{} },
		"DTime without Bias":           func(args *kernels.HSTUBackward) { args.Bias = kernels.RelativeBias{} },
		"DDenseBias without DenseBias": func(args *kernels.HSTUBackward) { args.DenseBias = kernels.DenseBias{} },
		"DK is DV":                     func(args *kernels.HSTUBackward) { args.DK = args.DV },
		"no DQ":                        func(args *kernels.HSTUBackward) { args.DQ = kernels.Tensor{} },
	})
}

func invalidCache(r *rig.Rig) {
	valid := zeroAttention(r, twoCachedSequences(), r.Float, r.Float)
	rig.Refusals(r, r.Device.HSTU, valid, map[string]func(*kernels.HSTU){
		"no cache":                   func(args *kernels.HSTU) { args.Cache = kernels.Cache{} },
		"no cached values":           func(args *kernels.HSTU) { args.Cache.V = kernels.Tensor{} },
		"a short cache":              func(args *kernels.HSTU) { args.Cache.K.Rows, args.Cache.V.Rows, args.Cache.Times.Cols = 48, 48, 48 },
		"a narrow cache":             func(args *kernels.HSTU) { args.Cache.K.Cols-- },
		"a bias without cache times": func(args *kernels.HSTU) { args.Cache.Times = kernels.Tensor{} },
		"cache times without a bias": func(args *kernels.HSTU) { args.Bias = kernels.RelativeBias{} },
	})
	r.ExpectRefusal("gradients with a cache", r.Device.HSTUBackward(zeroGradients(r, valid)))
	r.ExpectRefusal("FP8 with a cache", r.Device.HSTU(zeroAttention(r, twoCachedSequences(), kernels.E4M3, r.Float)))
}

func invalidFP8Attention(r *rig.Rig) {
	rig.Refusals(r, r.Device.HSTU, zeroAttention(r, twoSequences(), kernels.E4M3, r.Float), map[string]func(*kernels.HSTU){
		"no scales":           func(args *kernels.HSTU) { args.Scales = kernels.HeadScales{} },
		"no scales of V":      func(args *kernels.HSTU) { args.Scales.V = kernels.Tensor{} },
		"too few scales":      func(args *kernels.HSTU) { args.Scales.K.Cols-- },
		"V that is not FP8":   func(args *kernels.HSTU) { args.V = r.Floats(8, 96) },
		"an output in FP8":    func(args *kernels.HSTU) { args.Out, args.DenseBias = r.Zeros(kernels.E4M3, 4, 96), kernels.DenseBias{} },
		"FP8 with Out in F16": func(args *kernels.HSTU) { args.Out, args.DenseBias = r.Zeros(kernels.F16, 4, 96), kernels.DenseBias{} },
	})
}

func invalidF16Attention(r *rig.Rig) {
	halves := zeroAttention(r, twoSequences(), kernels.F16, kernels.F16)
	if r.Float != kernels.BF16 {
		r.ExpectRefusal("F16 on a device of F32", r.Device.HSTU(halves))
		return
	}
	rig.Refusals(r, r.Device.HSTU, halves, map[string]func(*kernels.HSTU){
		"K in BF16":            func(args *kernels.HSTU) { args.K.Type = kernels.BF16 },
		"Out in BF16":          func(args *kernels.HSTU) { args.Out.Type = kernels.BF16 },
		"a dense bias in BF16": func(args *kernels.HSTU) { args.DenseBias.Values.Type = kernels.BF16 },
	})
}

func invalidHSTUCases(l *rig.List) {
	l.Add("batch", invalidBatches)
	l.Add("HSTU", invalidAttention)
	l.Add("HSTU,cache", invalidCache)
	l.Add("HSTU,fp8", invalidFP8Attention)
	l.Add("HSTU,f16", invalidF16Attention)
}
