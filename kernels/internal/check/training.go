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
	c.finite("Temperature", args.Temperature)
	if args.Temperature <= 0 {
		c.fail("Temperature", "is %v, want more than 0", args.Temperature)
	}
	c.live(args.Live)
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
	return c.err
}
