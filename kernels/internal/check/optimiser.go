package check

import "github.com/transducer/transducer/kernels"

// Zero checks the arguments of a clearing.
func Zero(args kernels.Zero, float kernels.DType) error {
	c := checker{op: "Zero", float: float}
	dtype := kernels.F32
	if args.X.Type == kernels.I32 {
		dtype = kernels.I32
	}
	c.output("X", args.X, dtype, anySize, anySize)
	c.live(args.Live)
	return c.err
}

// Scale checks the arguments of a multiplication by a number.
func Scale(args kernels.Scale, float kernels.DType) error {
	c := checker{op: "Scale", float: float}
	c.output("X", args.X, kernels.F32, anySize, anySize)
	c.aboveZero("Factor", args.Factor)
	c.live(args.Live)
	return c.err
}

// ClipGradients checks the arguments of clipping.
func ClipGradients(args kernels.ClipGradients, float kernels.DType) error {
	c := checker{op: "ClipGradients", float: float}
	c.output("Dense", args.Dense, kernels.F32, 1, anySize)
	if given(args.Sparse.Values) || given(args.Sparse.IDs) || given(args.Sparse.Live) {
		c.sparseRows(args.Sparse, anySize)
	}
	c.notNegative("MaxNorm", args.MaxNorm)
	c.output("Norm", args.Norm, kernels.F32, 1, 1)
	c.output("Finite", args.Finite, kernels.I32, 1, 1)
	return c.err
}

// AdamW checks the arguments of an update.
func AdamW(args kernels.AdamW, float kernels.DType) error {
	c := checker{op: "AdamW", float: float}
	n := args.Weights.Cols
	c.output("Weights", args.Weights, kernels.F32, 1, anySize)
	c.output("Grads", args.Grads, kernels.F32, 1, n)
	c.output("Mean", args.Mean, kernels.F32, 1, n)
	c.output("Variance", args.Variance, kernels.F32, 1, n)
	if given(args.Working) {
		c.output("Working", args.Working, float, 1, n)
	}
	c.input("Step", args.Step, kernels.F32, 1, 3)
	c.fraction("Beta1", args.Beta1)
	c.fraction("Beta2", args.Beta2)
	c.notNegative("Eps", args.Eps)
	c.notNegative("WeightDecay", args.WeightDecay)
	c.live(args.Live)
	return c.err
}
