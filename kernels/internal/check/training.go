package check

import "github.com/transducer/transducer/kernels"

// SampleNegatives checks the arguments of a draw of ids.
func SampleNegatives(args kernels.SampleNegatives, float kernels.DType) error {
	c := checker{op: "SampleNegatives", float: float}
	c.output("Out", args.Out, kernels.I32, anySize, anySize)
	c.input("Random.Keys", args.Random.Keys, kernels.I64, 1, args.Out.Rows)
	if args.First < 0 || args.First > maxDimension {
		c.fail("First", "is %d, want 0 to 2³¹ − 1", args.First)
	} else if args.Count < 1 || args.Count > maxDimension-args.First {
		c.fail("Count", "is %d, want at least 1, and First + Count below 2³¹", args.Count)
	}
	c.live(args.Live)
	return c.err
}

// SampledSoftmax checks the arguments of the loss.
func SampledSoftmax(args kernels.SampledSoftmax, float kernels.DType) error {
	c := checker{op: "SampledSoftmax", float: float}
	c.sampledSoftmax(&args)
	c.output("Loss", args.Loss, kernels.F32, 1, 1)
	c.output("DQueries", args.DQueries, float, args.Queries.Rows, args.Queries.Cols)
	c.output("DScores", args.DScores, kernels.F32, args.Queries.Rows, 1+args.Negatives.Cols)
	return c.err
}

// SampledSoftmaxBackward checks the arguments of the table's gradient.
func SampledSoftmaxBackward(args kernels.SampledSoftmaxBackward, float kernels.DType) error {
	c := checker{op: "SampledSoftmaxBackward", float: float}
	c.sampledSoftmax(&args.SampledSoftmax)
	c.input("DScores", args.DScores, kernels.F32, args.Queries.Rows, 1+args.Negatives.Cols)
	c.output("DTable", args.DTable, kernels.F32, args.Table.Rows, args.Table.Cols)
	return c.err
}

func (c *checker) sampledSoftmax(args *kernels.SampledSoftmax) {
	c.input("Queries", args.Queries, c.float, anySize, anySize)
	c.rowWidth("Queries", args.Queries)
	c.input("Table", args.Table, c.float, anySize, args.Queries.Cols)
	c.input("Positives", args.Positives, kernels.I32, 1, args.Queries.Rows)
	c.input("Negatives", args.Negatives, kernels.I32, args.Queries.Rows, anySize)
	c.aboveZero("Temperature", args.Temperature)
	c.live(args.Live)
}

func (c *checker) aboveZero(field string, value float32) {
	c.finite(field, value)
	if value <= 0 {
		c.fail(field, "is %v, want more than 0", value)
	}
}

// CrossEntropy checks the arguments of the loss over shared candidates.
func CrossEntropy(args kernels.CrossEntropy, float kernels.DType) error {
	c := checker{op: "CrossEntropy", float: float}
	c.input("Scores", args.Scores, kernels.F32, anySize, anySize)
	c.input("Offsets", args.Offsets, kernels.F32, 1, args.Scores.Cols)
	c.input("Targets", args.Targets, kernels.I32, 1, args.Scores.Rows)
	c.aboveZero("Temperature", args.Temperature)
	c.live(args.Live)
	c.input("Total", args.Total, kernels.I32, 1, 1)
	c.output("Loss", args.Loss, kernels.F32, 1, 1)
	c.output("DScores", args.DScores, float, args.Scores.Rows, args.Scores.Cols)
	return c.err
}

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
