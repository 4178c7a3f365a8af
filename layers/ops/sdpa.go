package ops

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
)

// SDPAOptions are all optional, but for the Batch of packed operands.
type SDPAOptions struct {
	// Batch holds the mask, any used lengths and, for packed operands, the offsets. It is read at
	// each run. Where keys have no slots of their own and as many rows as queries, they share those.
	Batch *kernels.Batch
	Scale float32 // 0 is 1 / √(q's head size)
	// Bias is added to the scaled scores, and Visible, of Bool, is true where a key is seen.
	// Both broadcast to [sequences, heads, queries, keys].
	Bias, Visible *gorgonia.Node
	// Dropout is the rate on the probabilities. It draws anew at each run, and not under gorgonia.EvalMode.
	Dropout float32
	Seed    uint64
}

const (
	biasAt = vAt + 1 + iota
	visibleAt
)

type sdpa struct {
	attention
	SDPAOptions
	stream  uint32
	runs    int64
	logSums []float32 // of the latest run
}

// SDPA adds softmax attention, as [kernels.SDPA] defines it, to the graph of q, k and v.
// They are all dense, [sequences, heads, length, size], or all packed, [rows, heads, size].
// k and v may have fewer heads than q, and v another size. The result is laid out as q is.
func SDPA(device kernels.Device, q, k, v *gorgonia.Node, options SDPAOptions) (*gorgonia.Node, error) {
	a := &sdpa{SDPAOptions: options}
	a.given, a.function = options.Batch, function{name: "SDPA", device: device, forward: a.compute, backward: a.computeGradients, operands: []operand{
		{name: "q", node: q}, {name: "k", node: k}, {name: "v", node: v},
		{name: "Bias", node: options.Bias, optional: true}, {name: "Visible", node: options.Visible, optional: true, dtype: tensor.Bool},
	}}
	if err := a.check(); err != nil {
		return nil, err
	}
	if a.q.heads%a.k.heads != 0 {
		return nil, a.invalid("the %d heads of k do not divide the %d of q", a.k.heads, a.q.heads)
	}
	if !(a.Dropout >= 0 && a.Dropout < 1) {
		return nil, a.invalid("Dropout is %v, want at least 0 and below 1", a.Dropout)
	}
	for _, o := range a.operands[biasAt:] {
		if o.node != nil && !a.broadcasts(o.node.Shape()) {
			return nil, a.invalid("%s %v does not broadcast to the [sequences, heads, queries, keys] of q %v and k %v", o.name, o.node.Shape(), q.Shape(), k.Shape())
		}
	}
	a.stream = uint32(len(q.Graph().AllNodes())) // differs between the layers of a graph, and not between runs of a program
	return a.apply(a.out.shape())
}

func fourAxes(shape tensor.Shape) []int {
	return append(slices.Repeat([]int{1}, 4-len(shape)), shape...)
}

// broadcasts leaves open, for packed operands, the axes that depend on the batch.
func (a *sdpa) broadcasts(shape tensor.Shape) bool {
	if len(shape) > 4 {
		return false
	}
	for axis, full := range []int{a.q.sequences, a.q.heads, a.q.length, a.k.length} {
		if size := fourAxes(shape)[axis]; size != 1 && size != full && (a.q.sequences > 0 || axis == 1) {
			return false
		}
	}
	return true
}

func broadcast(values kernels.Tensor, of array) kernels.Broadcast {
	axes := fourAxes(of.Shape())
	return kernels.Broadcast{Values: values, Sequences: axes[0], Heads: axes[1], Queries: axes[2]}
}

func (a *sdpa) args(c *call, in []array, backward bool) kernels.SDPA {
	args := kernels.SDPA{
		Q: a.q.upload(c, in[qAt]), K: a.k.upload(c, in[kAt]), V: a.v.upload(c, in[vAt]),
		Heads: a.q.kernelHeads(), ValueHeads: a.out.kernelHeads(), KeyHeads: a.k.heads, Scale: a.Scale, Schedule: a.schedule(c, 0, backward),
	}
	if bias := in[biasAt]; bias.Dense != nil {
		args.Bias = broadcast(c.matrix(c.float(), bias), bias)
	}
	if visible := in[visibleAt]; visible.Dense != nil {
		shown := make([]byte, visible.Shape().TotalSize())
		for i, seen := range visible.Bools() {
			if seen {
				shown[i] = 1
			}
		}
		args.Visible = broadcast(upload(c, kernels.Bool, visible.cols(), shown), visible)
	}
	if a.Dropout > 0 && !a.evaluating {
		keys := make([]int64, a.q.rows())
		keyed.Keys(keys, a.Seed, a.runs, 0)
		args.Dropout = kernels.Dropout{Rate: a.Dropout, Random: kernels.Random{Keys: upload(c, kernels.I64, len(keys), keys), Stream: a.stream}}
	}
	return args
}

func (a *sdpa) compute(c *call, in []array) []float32 {
	a.runs++
	args := a.args(c, in, false)
	args.Out, args.LogSums = a.out.zeros(c), c.zeros(kernels.F32, a.q.heads, a.q.rows())
	launch(c, c.SDPA, args)
	a.logSums = c.download(args.LogSums)
	return a.out.download(c, args.Out, a.batch.Queries)
}

func (a *sdpa) computeGradients(c *call, in []array, out, dOut array) [][]float32 {
	args := kernels.SDPABackward{SDPA: a.args(c, in, true), DOut: a.out.upload(c, dOut), DQ: a.q.zeros(c), DK: a.k.zeros(c), DV: a.v.zeros(c)}
	args.Out, args.LogSums = a.out.upload(c, out), upload(c, kernels.F32, a.q.rows(), a.logSums)
	args.DBias = c.like(args.Bias.Values, kernels.F32)
	launch(c, c.SDPABackward, args)
	return a.gradients(c, args.DQ, args.DK, args.DV, args.DBias)
}
