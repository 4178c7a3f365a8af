package check

import "github.com/transducer/transducer/kernels"

// Activate checks the arguments of an activation.
func Activate(args kernels.Activate, float kernels.DType) error {
	c := checker{op: "Activate", float: float}
	c.activation(&args)
	if given(args.Residual) {
		c.input("Residual", args.Residual, float, args.X.Rows, args.X.Cols)
	}
	c.output("Out", args.Out, float, args.X.Rows, args.X.Cols)
	return c.err
}

// ActivateBackward checks the arguments of an activation's gradients.
func ActivateBackward(args kernels.ActivateBackward, float kernels.DType) error {
	c := checker{op: "ActivateBackward", float: float}
	c.activation(&args.Activate)
	c.input("DOut", args.DOut, float, args.X.Rows, args.X.Cols)
	c.output("DX", args.DX, float, args.X.Rows, args.X.Cols)
	c.gradientOf("DGate", args.DGate, args.Gate, "without Gate")
	return c.err
}

func (c *checker) activation(args *kernels.Activate) {
	if args.Function > kernels.SiLU {
		c.fail("Function", "is %d, want Identity, ReLU or SiLU", args.Function)
	}
	c.input("X", args.X, c.float, anySize, anySize)
	if given(args.Gate) {
		c.input("Gate", args.Gate, c.float, args.X.Rows, args.X.Cols)
	}
	c.dropout(&args.Dropout, args.X.Rows)
	c.live(args.Live)
}
