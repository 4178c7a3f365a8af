package check

import "github.com/transducer/transducer/kernels"

// HSTU checks the arguments of attention. What the schedule holds, and so its
// length, is left to the back end.
func HSTU(args kernels.HSTU, float kernels.DType) error {
	c := checker{op: "HSTU", float: float}
	c.hstu(&args)
	c.output("Out", args.Out, float, args.Q.Rows, args.Q.Cols)
	return c.err
}

// HSTUBackward checks the arguments of attention's gradients.
func HSTUBackward(args kernels.HSTUBackward, float kernels.DType) error {
	c := checker{op: "HSTUBackward", float: float}
	rows, cols := args.Q.Rows, args.Q.Cols
	c.hstu(&args.HSTU)
	c.input("DOut", args.DOut, float, rows, cols)
	c.output("DQ", args.DQ, float, rows, cols)
	c.output("DK", args.DK, float, rows, cols)
	c.output("DV", args.DV, float, rows, cols)
	if args.Bias.Present() {
		c.output("DPosition", args.DPosition, kernels.F32, 1, args.Bias.Position.Cols)
		c.output("DTime", args.DTime, kernels.F32, 1, kernels.TimeBuckets)
	} else {
		c.absent("DPosition", args.DPosition, "without Bias")
		c.absent("DTime", args.DTime, "without Bias")
	}
	return c.err
}

func (c *checker) hstu(args *kernels.HSTU) {
	rows, cols := args.Q.Rows, args.Q.Cols
	c.input("Q", args.Q, c.float, anySize, anySize)
	c.input("K", args.K, c.float, rows, cols)
	c.input("V", args.V, c.float, rows, cols)
	if args.Heads.Size > kernels.MaxHeadSize {
		c.fail("Heads.Size", "is %d, past the limit of %d", args.Heads.Size, kernels.MaxHeadSize)
	}
	c.heads(args.Heads, cols)
	c.input("Schedule", args.Schedule, kernels.I32, 1, anySize)
	c.finite("Alpha", args.Alpha)
	c.finite("Scale", args.Scale)

	bias := &args.Bias
	if !given(bias.Position) && !given(bias.Time) && !given(bias.QueryTimes) && !given(bias.KeyTimes) {
		return
	}
	c.input("Bias.Position", bias.Position, kernels.F32, 1, anySize)
	if bias.Position.Cols%2 == 0 {
		c.fail("Bias.Position", "has %d columns, want an odd number, 2N − 1", bias.Position.Cols)
	}
	c.input("Bias.Time", bias.Time, kernels.F32, 1, kernels.TimeBuckets)
	c.input("Bias.QueryTimes", bias.QueryTimes, kernels.I64, 1, rows)
	c.input("Bias.KeyTimes", bias.KeyTimes, kernels.I64, 1, rows)
}
