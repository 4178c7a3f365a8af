package kerneltest

import (
	"math"

	"github.com/transducer/transducer/kernels"
)

func invalidSDPACases(l *list) {
	l.add("forward", invalidSDPA)
	l.add("backward", invalidSDPABackward)
	l.add("cache", invalidSDPACache)
	l.add("f16", invalidF16SDPA)
}

// zeroSDPA has six heads of 16 on two key heads, and every operand that the capacity asks for.
func (r *rig) zeroSDPA(p planned, dtype kernels.DType) kernels.SDPA {
	queries, keys := p.capacity.Queries, p.capacity.Keys
	args := kernels.SDPA{
		Q: r.zeros(dtype, queries, 96), K: r.zeros(dtype, keys, 32), V: r.zeros(dtype, keys, 32), Out: r.zeros(dtype, queries, 96),
		Heads: tightHeads(6, 16), KeyHeads: 2, Schedule: r.newSchedule(p), LogSums: r.f32s(6, queries),
		Bias:    kernels.Broadcast{Values: r.zeros(dtype, 6, 5), Sequences: 2, Heads: 1, Queries: 3},
		Visible: kernels.Broadcast{Values: r.zeros(kernels.Bool, 6, 5), Sequences: 1, Heads: 6, Queries: 1},
		Dropout: kernels.Dropout{Rate: 0.5, Random: r.zeroKeys(queries)},
	}
	if rows := p.capacity.CacheRows; rows > 0 {
		args.Cache = kernels.Cache{K: r.zeros(dtype, rows, 32), V: r.zeros(dtype, rows, 32)}
	}
	return args
}

func (r *rig) zeroSDPAGradients(forward kernels.SDPA) kernels.SDPABackward {
	like := func(t kernels.Tensor) kernels.Tensor { return r.zeros(t.Type, t.Rows, t.Cols) }
	return kernels.SDPABackward{SDPA: forward, DOut: like(forward.Out), DQ: like(forward.Q), DK: like(forward.K), DV: like(forward.V), DBias: r.f32s(6, 5)}
}

func invalidSDPA(r *rig) {
	refusals(r, r.device.SDPA, r.zeroSDPA(twoSequences(), r.float), map[string]func(*kernels.SDPA){
		"too large a head": func(args *kernels.SDPA) {
			args.Heads, args.ValueHeads, args.Q, args.K = tightHeads(6, 264), args.Heads, r.floats(4, 6*264), r.floats(8, 2*264)
		},
		"too large a value head": func(args *kernels.SDPA) {
			args.ValueHeads, args.Out, args.V = tightHeads(6, 264), r.floats(4, 6*264), r.floats(8, 2*264)
		},
		"key heads that do not divide": func(args *kernels.SDPA) { args.KeyHeads, args.K, args.V = 4, r.floats(8, 64), r.floats(8, 64) },
		"more key heads than heads":    func(args *kernels.SDPA) { args.KeyHeads, args.K, args.V = 12, r.floats(8, 192), r.floats(8, 192) },
		"negative key heads":           func(args *kernels.SDPA) { args.KeyHeads = -2 },
		"K of fewer heads":             func(args *kernels.SDPA) { args.KeyHeads = 0 },
		"V of more heads than K":       func(args *kernels.SDPA) { args.V = r.floats(8, 96) },
		"no heads":                     func(args *kernels.SDPA) { args.Heads = kernels.Heads{} },
		"size above stride":            func(args *kernels.SDPA) { args.Heads.Size++ },
		"fewer value heads":            func(args *kernels.SDPA) { args.ValueHeads = tightHeads(2, 16) },
		"value heads of another width": func(args *kernels.SDPA) { args.ValueHeads = tightHeads(6, 8) },
		"no schedule":                  func(args *kernels.SDPA) { args.Schedule = kernels.Schedule{} },
		"a short schedule":             func(args *kernels.SDPA) { args.Schedule.Words.Cols-- },
		"fewer keys than planned":      func(args *kernels.SDPA) { args.K.Rows, args.V.Rows = 7, 7 },
		"Scale of NaN":                 func(args *kernels.SDPA) { args.Scale = float32(math.NaN()) },
		"an infinite Scale":            func(args *kernels.SDPA) { args.Scale = float32(math.Inf(1)) },
		"Out is Q":                     func(args *kernels.SDPA) { args.Out = args.Q },
		"FP8 operands":                 func(args *kernels.SDPA) { *args = r.zeroSDPA(twoSequences(), kernels.E4M3) },
		"a bias of three sequences":    func(args *kernels.SDPA) { args.Bias.Sequences, args.Bias.Queries = 3, 2 },
		"a bias for the key heads":     func(args *kernels.SDPA) { args.Bias.Sequences, args.Bias.Heads = 1, 2 },
		"a bias of no queries":         func(args *kernels.SDPA) { args.Bias.Queries, args.Bias.Values.Rows = 0, 0 },
		"a bias of no keys":            func(args *kernels.SDPA) { args.Bias.Values.Cols = 0 },
		"a bias of too many rows":      func(args *kernels.SDPA) { args.Bias.Queries = math.MaxInt },
		"a bias's shape alone":         func(args *kernels.SDPA) { args.Bias.Values = kernels.Tensor{} },
		"a bias without a shape":       func(args *kernels.SDPA) { args.Bias = kernels.Broadcast{Values: args.Bias.Values} },
		"a bias in Bool":               func(args *kernels.SDPA) { args.Bias = args.Visible },
		"a mask of floats":             func(args *kernels.SDPA) { args.Visible = args.Bias },
		"dropout of everything":        func(args *kernels.SDPA) { args.Dropout.Rate = 1 },
		"dropout without keys":         func(args *kernels.SDPA) { args.Dropout.Keys = kernels.Tensor{} },
		"log-sums by query":            func(args *kernels.SDPA) { args.LogSums = r.f32s(4, 6) },
		"an unplanned cache":           func(args *kernels.SDPA) { args.Cache = r.zeroSDPA(twoCachedSequences(), r.float).Cache },
	})
}

func invalidSDPABackward(r *rig) {
	p := twoSequences()
	r.expectRefusal("gradients without Capacity.Backward", r.device.SDPABackward(r.zeroSDPAGradients(r.zeroSDPA(p, r.float))))
	p.capacity.Backward = true
	refusals(r, r.device.SDPABackward, r.zeroSDPAGradients(r.zeroSDPA(p, r.float)), map[string]func(*kernels.SDPABackward){
		"no Out":                 func(args *kernels.SDPABackward) { args.Out = kernels.Tensor{} },
		"no LogSums":             func(args *kernels.SDPABackward) { args.LogSums = kernels.Tensor{} },
		"no DQ":                  func(args *kernels.SDPABackward) { args.DQ = kernels.Tensor{} },
		"DBias without Bias":     func(args *kernels.SDPABackward) { args.Bias = kernels.Broadcast{} },
		"a narrow DBias":         func(args *kernels.SDPABackward) { args.DBias.Cols-- },
		"DK for each query head": func(args *kernels.SDPABackward) { args.DK = r.floats(8, 96) },
		"DK is DV":               func(args *kernels.SDPABackward) { args.DK = args.DV },
		"DQ is Out":              func(args *kernels.SDPABackward) { args.DQ = args.Out },
	})
}

func invalidSDPACache(r *rig) {
	valid := r.zeroSDPA(twoCachedSequences(), r.float)
	refusals(r, r.device.SDPA, valid, map[string]func(*kernels.SDPA){
		"no cache":                    func(args *kernels.SDPA) { args.Cache = kernels.Cache{} },
		"no cached values":            func(args *kernels.SDPA) { args.Cache.V = kernels.Tensor{} },
		"a short cache":               func(args *kernels.SDPA) { args.Cache.K.Rows, args.Cache.V.Rows = 48, 48 },
		"a cache for each query head": func(args *kernels.SDPA) { args.Cache.K = r.floats(64, 96) },
		"cache times":                 func(args *kernels.SDPA) { args.Cache.Times = r.zeroKeys(64).Keys },
	})
	r.expectRefusal("gradients with a cache", r.device.SDPABackward(r.zeroSDPAGradients(valid)))
}

func invalidF16SDPA(r *rig) {
	halves := r.zeroSDPA(twoSequences(), kernels.F16)
	if r.float != kernels.BF16 {
		r.expectRefusal("F16 on a device of F32", r.device.SDPA(halves))
		return
	}
	refusals(r, r.device.SDPA, halves, map[string]func(*kernels.SDPA){
		"V in BF16":      func(args *kernels.SDPA) { args.V.Type = kernels.BF16 },
		"Out in BF16":    func(args *kernels.SDPA) { args.Out.Type = kernels.BF16 },
		"a bias in BF16": func(args *kernels.SDPA) { args.Bias.Values.Type = kernels.BF16 },
	})
}
