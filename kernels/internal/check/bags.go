package check

import "github.com/transducer/transducer/kernels"

// EmbedBags checks the arguments of a sum of features.
func EmbedBags(args kernels.EmbedBags, float kernels.DType) error {
	c := checker{op: "EmbedBags", float: float}
	c.embedBags(&args)
	c.output("Out", args.Out, float, args.Own.Rows, args.Own.Cols)
	return c.err
}

// EmbedBagsBackward checks the arguments of that sum's gradients.
func EmbedBagsBackward(args kernels.EmbedBagsBackward, float kernels.DType) error {
	c := checker{op: "EmbedBagsBackward", float: float}
	rows, width := args.Own.Rows, args.Own.Cols
	c.embedBags(&args.EmbedBags)
	c.input("DOut", args.DOut, kernels.F32, rows, width)
	c.output("DOwn", args.DOwn, kernels.F32, rows, width)
	c.output("DTable", args.DTable, kernels.F32, args.Table.Rows, width)
	return c.err
}

func (c *checker) embedBags(args *kernels.EmbedBags) {
	c.input("Own", args.Own, c.float, anySize, anySize)
	if given(args.Items) {
		c.input("Items", args.Items, kernels.I32, 1, args.Own.Rows)
	}
	if c.input("Bags.Offsets", args.Bags.Offsets, kernels.I32, 1, anySize); args.Bags.Offsets.Cols < 1 {
		c.fail("Bags.Offsets", "is empty, want one more than there are items")
	}
	c.input("Bags.Features", args.Bags.Features, kernels.I32, 1, anySize)
	c.input("Bags.Weights", args.Bags.Weights, kernels.F32, 1, args.Bags.Features.Cols)
	c.input("Table", args.Table, c.float, anySize, args.Own.Cols)
	c.fraction("OwnDropout", args.OwnDropout)
	c.fraction("FeatureDropout", args.FeatureDropout)
	if args.OwnDropout > 0 || args.FeatureDropout > 0 || given(args.Key) {
		c.input("Key", args.Key, kernels.I64, 1, 1)
	}
	c.live(args.Live)
}
