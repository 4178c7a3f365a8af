package check

import "github.com/transducer/transducer/kernels"

// Rotate checks the arguments of rotary positions.
func Rotate(args kernels.Rotate, float kernels.DType) error {
	c := checker{op: "Rotate", float: float}
	c.input("X", args.X, float, anySize, anySize)
	c.heads(args.Heads, args.X.Cols)
	if args.Heads.Stride%2 != 0 || args.Heads.Size > kernels.MaxHeadSize {
		c.fail("Heads", "is %+v: want an even Stride, and a Size of at most %d", args.Heads, kernels.MaxHeadSize)
	}
	c.finite("Base", args.Base)
	if args.Base < 1 {
		c.fail("Base", "is %v, want 1 or more", args.Base)
	}
	c.input("Positions", args.Positions, kernels.I32, 1, args.X.Rows)
	c.output("Out", args.Out, float, args.X.Rows, args.X.Cols)
	c.live(args.Live)
	return c.err
}
