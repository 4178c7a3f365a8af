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
	if c.factors(args.Factors, args.DTable); given(args.Factors.Weights) {
		c.input("FirstFactored", args.FirstFactored, kernels.I32, 1, 1)
		c.tensor("Factors.Queries", args.Factors.Queries, float, args.Queries.Rows, args.Queries.Cols)
	}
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

// TaskLoss checks the arguments of a ranker's loss.
func TaskLoss(args kernels.TaskLoss, float kernels.DType) error {
	c := checker{op: "TaskLoss", float: float}
	rows, tasks := args.Outputs.Rows, args.Outputs.Cols
	c.input("Outputs", args.Outputs, kernels.F32, anySize, anySize)
	if tasks < 1 || tasks > kernels.MaxTasks {
		c.fail("Outputs", "has %d columns, want from 1 to %d", tasks, kernels.MaxTasks)
	}
	offsets := tasks
	if args.Offsets.Cols > tasks {
		offsets *= rows
	}
	c.input("Offsets", args.Offsets, kernels.F32, 1, offsets)
	c.input("Labels", args.Labels, kernels.F32, 1, rows*tasks)
	c.live(args.Live)
	c.output("Loss", args.Loss, kernels.F32, 1, 1)
	c.output("DOutputs", args.DOutputs, float, rows, tasks)
	return c.err
}
