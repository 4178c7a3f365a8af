package check

import "github.com/transducer/transducer/kernels"

// Copy checks the arguments of a copy.
func Copy(args kernels.Copy, float kernels.DType) error {
	c := checker{op: "Copy", float: float}
	c.input("From", args.From, c.floatOrF32(args.From), anySize, anySize)
	c.output("To", args.To, c.floatOrF32(args.To), args.From.Rows, args.From.Cols)
	c.live(args.Live)
	return c.err
}

// Add checks the arguments of a sum.
func Add(args kernels.Add, float kernels.DType) error {
	c := checker{op: "Add", float: float}
	c.tensor("A", args.A, float, anySize, anySize)
	c.output("Out", args.Out, float, args.A.Rows, args.A.Cols)
	c.inPlace("A", args.A, args.Out)
	c.inPlace("B", args.B, args.Out)
	c.live(args.Live)
	return c.err
}

// SiLUBackward checks the arguments of SiLU's gradient.
func SiLUBackward(args kernels.SiLUBackward, float kernels.DType) error {
	c := checker{op: "SiLUBackward", float: float}
	c.input("Pre", args.Pre, float, anySize, anySize)
	c.output("DPre", args.DPre, float, args.Pre.Rows, args.Pre.Cols)
	c.inPlace("DOut", args.DOut, args.DPre)
	c.live(args.Live)
	return c.err
}

// ColumnSum checks the arguments of a sum over rows.
func ColumnSum(args kernels.ColumnSum, float kernels.DType) error {
	c := checker{op: "ColumnSum", float: float}
	c.input("X", args.X, float, anySize, anySize)
	c.output("Sum", args.Sum, kernels.F32, 1, args.X.Cols)
	c.live(args.Live)
	return c.err
}

// gradientOf checks an output that is given exactly when an input is, and is like it.
func (c *checker) gradientOf(field string, gradient, input kernels.Tensor, otherwise string) {
	if given(input) {
		c.output(field, gradient, input.Type, input.Rows, input.Cols)
	} else {
		c.absent(field, gradient, otherwise)
	}
}

func (c *checker) dropout(d *kernels.Dropout, rows int) {
	c.fraction("Dropout.Rate", d.Rate)
	if d.Rate > 0 || given(d.Keys) {
		c.input("Dropout.Keys", d.Keys, kernels.I64, 1, rows)
	}
}

// Embed checks the arguments of a lookup.
func Embed(args kernels.Embed, float kernels.DType) error {
	c := checker{op: "Embed", float: float}
	c.embed(&args)
	c.output("Out", args.Out, float, args.Items.IDs.Cols, args.Items.Table.Cols)
	return c.err
}

// EmbedBackward checks the arguments of a lookup's gradients.
func EmbedBackward(args kernels.EmbedBackward, float kernels.DType) error {
	c := checker{op: "EmbedBackward", float: float}
	width := args.Items.Table.Cols
	c.embed(&args.Embed)
	c.input("DOut", args.DOut, float, args.Items.IDs.Cols, width)
	c.output("DItems", args.DItems, kernels.F32, args.Items.Table.Rows, width)
	if given(args.Positions.Table) {
		c.output("DPositions", args.DPositions, kernels.F32, args.Positions.Table.Rows, width)
	} else {
		c.absent("DPositions", args.DPositions, "without Positions")
	}
	return c.err
}

func (c *checker) embed(args *kernels.Embed) {
	c.input("Items.Table", args.Items.Table, c.float, anySize, anySize)
	c.input("Items.IDs", args.Items.IDs, kernels.I32, 1, anySize)
	c.finite("Scale", args.Scale)
	if given(args.Positions.Table) || given(args.Positions.IDs) {
		c.input("Positions.Table", args.Positions.Table, c.float, anySize, args.Items.Table.Cols)
		c.input("Positions.IDs", args.Positions.IDs, kernels.I32, 1, args.Items.IDs.Cols)
	}
	c.dropout(&args.Dropout, args.Items.IDs.Cols)
	c.live(args.Live)
}
