package attention

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

func invalidSDPACases(l *rig.List) {
	l.Add("forward", invalidSDPA)
	l.Add("backward", invalidSDPABackward)
	l.Add("cache", invalidSDPACache)
	l.Add("f16", invalidF16SDPA)
}

// zeroSDPA has six heads of 16 on two key heads, and every operand that the capacity asks for.
func zeroSDPA(r *rig.Rig, p planned, dtype kernels.DType) kernels.SDPA {
	queries, keys := p.capacity.Queries, p.capacity.Keys
	args := kernels.SDPA{
		Q: r.Zeros(dtype, queries, 96), K: r.Zeros(dtype, keys, 32), V: r.Zeros(dtype, keys, 32), Out: r.Zeros(dtype, queries, 96),
		Heads: rig.TightHeads(6, 16), KeyHeads: 2, Schedule: newSchedule(r, p), LogSums: r.F32s(6, queries),
		Bias:    kernels.Broadcast{Values: r.Zeros(dtype, 6, 5), Sequences: 2, Heads: 1, Queries: 3},
		Visible: kernels.Broadcast{Values: r.Zeros(kernels.Bool, 6, 5), Sequences: 1, Heads: 6, Queries: 1},
		Dropout: kernels.Dropout{Rate: 0.5, Random: r.ZeroKeys(queries)},
	}
	if rows := p.capacity.CacheRows; rows > 0 {
		args.Cache = kernels.Cache{K: r.Zeros(dtype, rows, 32), V: r.Zeros(dtype, rows, 32)}
	}
	return args
}

func zeroSDPAGradients(r *rig.Rig, forward kernels.SDPA) kernels.SDPABackward {
	like := func(t kernels.Tensor) kernels.Tensor { return r.Zeros(t.Type, t.Rows, t.Cols) }
	return kernels.SDPABackward{SDPA: forward, DOut: like(forward.Out), DQ: like(forward.Q), DK: like(forward.K), DV: like(forward.V), DBias: r.F32s(6, 5)}
}

func invalidSDPA(r *rig.Rig) {
	rig.Refusals(r, r.Device.SDPA, zeroSDPA(r, twoSequences(), r.Float), map[string]func(*kernels.SDPA){
		"too large a head": func(args *kernels.SDPA) {
			args.Heads, args.ValueHeads, args.Q, args.K = rig.TightHeads(6, 264), args.Heads, r.Floats(4, 6*264), r.Floats(8, 2*264)
		},
		"too large a value head": func(args *kernels.SDPA) {
			args.ValueHeads, args.Out, args.V = rig.TightHeads(6, 264), r.Floats(4, 6*264), r.Floats(8, 2*264)
		},
		"key heads that do not divide": func(args *kernels.SDPA) { args.KeyHeads, args.K, args.V = 4, r.Floats(8, 64), r.Floats(8, 64) },
		"more key heads than heads":    func(args *kernels.SDPA) { args.KeyHeads, args.K, args.V = 12, r.Floats(8, 192), r.Floats(8, 192) },
		"negative key heads":           func(args *kernels.SDPA) { args.KeyHeads = -2 },
		"K of fewer heads":             func(args *kernels.SDPA) { args.KeyHeads = 0 },
		"V of more heads than K":       func(args *kernels.SDPA) { args.V = r.Floats(8, 96) },
		"no heads":                     func(args *kernels.SDPA) { args.Heads = kernels.Heads{} },
		"size above stride":            func(args *kernels.SDPA) { args.Heads.Size++ },
		"fewer value heads":            func(args *kernels.SDPA) { args.ValueHeads = rig.TightHeads(2, 16) },
		"value heads of another width": func(args *kernels.SDPA) { args.ValueHeads = rig.TightHeads(6, 8) },
		"no schedule":                  func(args *kernels.SDPA) { args.Schedule = kernels.Schedule{} },
		"a short schedule":             func(args *kernels.SDPA) { args.Schedule.Words.Cols-- },
		"fewer keys than planned":      func(args *kernels.SDPA) { args.K.Rows, args.V.Rows = 7, 7 },
		"Scale of NaN":                 func(args *kernels.SDPA) { args.Scale = float32(math.NaN()) },
		"an infinite Scale":            func(args *kernels.SDPA) { args.Scale = float32(math.Inf(1)) },
		"Out is Q":                     func(args *kernels.SDPA) { args.Out = args.Q },
		"FP8 operands":                 func(args *kernels.SDPA) { *args = zeroSDPA(r, twoSequences(), kernels.E4M3) },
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
		"log-sums by query":            func(args *kernels.SDPA) { args.LogSums = r.F32s(4, 6) },
		"an unplanned cache":           func(args *kernels.SDPA) { args.Cache = zeroSDPA(r, twoCachedSequences(), r.Float).Cache },
	})
}

func invalidSDPABackward(r *rig.Rig) {
	p := twoSequences()
	r.ExpectRefusal("gradients without Capacity.Backward", r.Device.SDPABackward(zeroSDPAGradients(r, zeroSDPA(r, p, r.Float))))
	p.capacity.Backward = true
	rig.Refusals(r, r.Device.SDPABackward, zeroSDPAGradients(r, zeroSDPA(r, p, r.Float)), map[string]func(*kernels.SDPABackward){
		"no Out":                 func(args *kernels.SDPABackward) { args.Out = kernels.Tensor{} },
		"no LogSums":             func(args *kernels.SDPABackward) { args.LogSums = kernels.Tensor{} },
		"no DQ":                  func(args *kernels.SDPABackward) { args.DQ = kernels.Tensor{} },
		"DBias without Bias":     func(args *kernels.SDPABackward) { args.Bias = kernels.Broadcast{} },
		"a narrow DBias":         func(args *kernels.SDPABackward) { args.DBias.Cols-- },
		"DK for each query head": func(args *kernels.SDPABackward) { args.DK = r.Floats(8, 96) },
		"DK is DV":               func(args *kernels.SDPABackward) { args.DK = args.DV },
		"DQ is Out":              func(args *kernels.SDPABackward) { args.DQ = args.Out },
	})
}

func invalidSDPACache(r *rig.Rig) {
	valid := zeroSDPA(r, twoCachedSequences(), r.Float)
	rig.Refusals(r, r.Device.SDPA, valid, map[string]func(*kernels.SDPA){
		"no cache":                    func(args *kernels.SDPA) { args.Cache = kernels.Cache{} },
		"no cached values":            func(args *kernels.SDPA) { args.Cache.V = kernels.Tensor{} },
		"a short cache":               func(args *kernels.SDPA) { args.Cache.K.Rows, args.Cache.V.Rows = 48, 48 },
		"a cache for each query head": func(args *kernels.SDPA) { args.Cache.K = r.Floats(64, 96) },
		"cache times":                 func(args *kernels.SDPA) { args.Cache.Times = r.ZeroKeys(64).Keys },
	})
	r.ExpectRefusal("gradients with a cache", r.Device.SDPABackward(zeroSDPAGradients(r, valid)))
}

func invalidF16SDPA(r *rig.Rig) {
	halves := zeroSDPA(r, twoSequences(), kernels.F16)
	if r.Float != kernels.BF16 {
		r.ExpectRefusal("F16 on a device of F32", r.Device.SDPA(halves))
		return
	}
	rig.Refusals(r, r.Device.SDPA, halves, map[string]func(*kernels.SDPA){
		"V in BF16":      func(args *kernels.SDPA) { args.V.Type = kernels.BF16 },
		"Out in BF16":    func(args *kernels.SDPA) { args.Out.Type = kernels.BF16 },
		"a bias in BF16": func(args *kernels.SDPA) { args.Bias.Values.Type = kernels.BF16 },
	})
}
