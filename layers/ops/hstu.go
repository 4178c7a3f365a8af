package ops

import (
	"cmp"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/transducer/transducer/kernels"
)

// HSTUOptions are all optional, but for the Batch of packed operands.
type HSTUOptions struct {
	Batch        *kernels.Batch // as in [SDPAOptions]
	Alpha, Scale float32        // 0 is 1
	// All four parts of a [kernels.RelativeBias], or none: vectors of 2N − 1 and of
	// [kernels.TimeBuckets] floats, and an Int64 time for each row of q and of k.
	Position, Time, QueryTimes, KeyTimes *gorgonia.Node
	// DenseBias is a [kernels.DenseBias], [sequences, 1 or heads, M, M]. No sequence has more than M keys.
	DenseBias *gorgonia.Node
}

const (
	positionAt = vAt + 1 + iota
	timeAt
	denseAt
	queryTimesAt
	keyTimesAt
)

type hstu struct {
	attention
	HSTUOptions
}

// HSTU adds pointwise attention, as [kernels.HSTU] defines it, to the graph of q, k and v.
// They are laid out as for [SDPA], and have the same number of heads.
func HSTU(device kernels.Device, q, k, v *gorgonia.Node, options HSTUOptions) (*gorgonia.Node, error) {
	a := &hstu{HSTUOptions: options}
	noTables := cmp.Or(a.Position, a.Time, a.QueryTimes, a.KeyTimes) == nil
	a.given, a.function = options.Batch, function{name: "HSTU", device: device, forward: a.compute, backward: a.computeGradients, operands: []operand{
		{name: "q", node: q}, {name: "k", node: k}, {name: "v", node: v},
		{name: "Position", node: a.Position, optional: noTables}, {name: "Time", node: a.Time, optional: noTables},
		{name: "DenseBias", node: a.DenseBias, optional: true},
		{name: "QueryTimes", node: a.QueryTimes, optional: noTables, dtype: tensor.Int64},
		{name: "KeyTimes", node: a.KeyTimes, optional: noTables, dtype: tensor.Int64},
	}}
	if err := a.check(); err != nil {
		return nil, err
	}
	switch {
	case a.k.heads != a.q.heads:
		return nil, a.invalid("k has %d heads, want the %d of q", a.k.heads, a.q.heads)
	case a.DenseBias != nil && !a.fitsDense(a.DenseBias.Shape()):
		return nil, a.invalid("DenseBias has shape %v, want [sequences, 1 or heads, M, M] for q %v", a.DenseBias.Shape(), q.Shape())
	case noTables:
	case len(a.Position.Shape()) != 1 || a.Position.Shape()[0]%2 == 0:
		return nil, a.invalid("Position has shape %v, want a vector of 2N − 1", a.Position.Shape())
	case len(a.Time.Shape()) != 1 || a.Time.Shape()[0] != kernels.TimeBuckets:
		return nil, a.invalid("Time has shape %v, want a vector of %d", a.Time.Shape(), kernels.TimeBuckets)
	case a.QueryTimes.Shape().TotalSize() != a.q.rows() || a.KeyTimes.Shape().TotalSize() != a.k.rows():
		return nil, a.invalid("QueryTimes and KeyTimes have shapes %v and %v, want %d and %d times", a.QueryTimes.Shape(), a.KeyTimes.Shape(), a.q.rows(), a.k.rows())
	}
	return a.apply(a.out.shape())
}

func (a *hstu) fitsDense(shape tensor.Shape) bool {
	return len(shape) == 4 && (a.q.sequences == 0 || shape[0] == a.q.sequences) && (shape[1] == 1 || shape[1] == a.q.heads) && shape[2] == shape[3]
}

func (a *hstu) args(c *call, in []array, backward bool) kernels.HSTU {
	args := kernels.HSTU{
		Q: a.q.upload(c, in[qAt]), K: a.k.upload(c, in[kAt]), V: a.v.upload(c, in[vAt]),
		Heads: a.q.kernelHeads(), ValueHeads: a.out.kernelHeads(), Alpha: cmp.Or(a.Alpha, 1), Scale: cmp.Or(a.Scale, 1),
	}
	if a.Position != nil {
		args.Bias = kernels.RelativeBias{
			Position: c.matrix(kernels.F32, in[positionAt]), Time: c.matrix(kernels.F32, in[timeAt]),
			QueryTimes: upload(c, kernels.I64, a.q.rows(), in[queryTimesAt].Int64s()), KeyTimes: upload(c, kernels.I64, a.k.rows(), in[keyTimesAt].Int64s()),
		}
	}
	if a.DenseBias != nil {
		args.DenseBias = kernels.DenseBias{Values: c.matrix(c.float(), in[denseAt]), Heads: a.DenseBias.Shape()[1]}
	}
	args.Schedule = a.schedule(c, args.DenseBias.Values.Cols, backward)
	return args
}

func (a *hstu) compute(c *call, in []array) []float32 {
	args := a.args(c, in, false)
	args.Out = a.out.zeros(c)
	launch(c, c.HSTU, args)
	return a.out.download(c, args.Out, a.batch.Queries)
}

func (a *hstu) computeGradients(c *call, in []array, _, dOut array) [][]float32 {
	args := kernels.HSTUBackward{HSTU: a.args(c, in, true), DOut: a.out.upload(c, dOut), DQ: a.q.zeros(c), DK: a.k.zeros(c), DV: a.v.zeros(c)}
	args.DPosition, args.DTime = c.like(args.Bias.Position, kernels.F32), c.like(args.Bias.Time, kernels.F32)
	args.DDenseBias = c.like(args.DenseBias.Values, kernels.F32)
	launch(c, c.HSTUBackward, args)
	return a.gradients(c, args.DQ, args.DK, args.DV, args.DPosition, args.DTime, args.DDenseBias)
}
