package check

import "github.com/transducer/transducer/kernels"

// Norm checks the arguments of a norm.
func Norm(args kernels.Norm, float kernels.DType) error {
	c := checker{op: "Norm", float: float}
	c.norm(&args)
	if args.X != args.Out {
		c.occupy("X", args.X, false)
	}
	if given(args.Out) {
		c.output("Out", args.Out, float, args.X.Rows, args.X.Cols)
	}
	if givenQuantized(&args.Quantized) {
		if block := args.Quantized.Block; block != kernels.Block1x128 && block != kernels.BlockRow {
			c.fail("Quantized.Block", "is %+v, want 1×128 or a row", block)
		}
		c.quantized("Quantized.Codes", "Quantized.Scales", &args.Quantized, args.X.Rows, args.X.Cols, true)
	} else if !given(args.Out) {
		c.fail("Out", "is missing, and so is Quantized")
	}
	return c.err
}

// NormBackward checks the arguments of a norm's gradients.
func NormBackward(args kernels.NormBackward, float kernels.DType) error {
	c := checker{op: "NormBackward", float: float}
	rows, cols := args.X.Rows, args.X.Cols
	c.norm(&args.Norm)
	c.occupy("X", args.X, false)
	c.input("DOut", args.DOut, float, rows, cols)
	c.output("DX", args.DX, float, rows, cols)
	if given(args.Residual) {
		c.inPlace("Residual", args.Residual, args.DX)
	}
	c.gradientOf("DGate", args.DGate, args.Gate, "without Gate")
	return c.err
}

// norm checks the inputs of a Norm, but for where X lies.
func (c *checker) norm(args *kernels.Norm) {
	if args.Kind != kernels.LayerNorm && args.Kind != kernels.UnitNorm {
		c.fail("Kind", "is %d, want LayerNorm or UnitNorm", args.Kind)
	}
	c.normInputs(args)
}

func (c *checker) normInputs(args *kernels.Norm) {
	c.notNegative("Eps", args.Eps)
	c.tensor("X", args.X, c.float, anySize, anySize)
	c.rowWidth("X", args.X)
	if args.Heads != (kernels.Heads{}) {
		c.heads(args.Heads, args.X.Cols)
	}
	if given(args.Gate) {
		c.input("Gate", args.Gate, c.float, args.X.Rows, args.X.Cols)
	}
	c.dropout(&args.Dropout, args.X.Rows)
	c.live(args.Live)
}

// AffineNorm checks the arguments of a norm with learned terms.
func AffineNorm(args kernels.AffineNorm, float kernels.DType) error {
	c := checker{op: "AffineNorm", float: float}
	c.affineNorm(&args)
	if !WithinOut(&args) {
		c.occupy("X", args.X, false)
	}
	if given(args.Out) {
		c.output("Out", args.Out, float, args.X.Rows, args.OutCols())
	}
	if givenQuantized(&args.Quantized) {
		if block := args.Quantized.Block; block != kernels.Block1x128 {
			c.fail("Quantized.Block", "is %+v, want 1×128", block)
		} else if given(args.Gate) && args.X.Cols%block.Cols != 0 {
			c.fail("Quantized", "needs a multiple of %d columns with a Gate, and X has %d", block.Cols, args.X.Cols)
		}
		c.quantized("Quantized.Codes", "Quantized.Scales", &args.Quantized, args.X.Rows, args.OutCols(), true)
	} else if !given(args.Out) {
		c.fail("Out", "is missing, and so is Quantized")
	}
	return c.err
}

// WithinOut reports whether X already is what the middle third of Out should hold.
func WithinOut(args *kernels.AffineNorm) bool {
	return args.Gate.Present() && args.Dropout.Rate == 0 && args.X == args.Out.SliceCols(args.X.Cols, args.X.Cols)
}

// AffineNormBackward checks the arguments of that norm's gradients.
func AffineNormBackward(args kernels.AffineNormBackward, float kernels.DType) error {
	c := checker{op: "AffineNormBackward", float: float}
	c.affineNorm(&args.AffineNorm)
	c.occupy("X", args.X, false)
	c.input("DOut", args.DOut, float, args.X.Rows, args.OutCols())
	c.output("DX", args.DX, float, args.X.Rows, args.X.Cols)
	if given(args.Residual) {
		c.inPlace("Residual", args.Residual, args.DX)
	}
	c.gradientOf("DGate", args.DGate, args.Gate, "without Gate")
	c.output("DWeight", args.DWeight, kernels.F32, 1, args.X.Cols)
	c.gradientOf("DBias", args.DBias, args.Bias, "without Bias")
	return c.err
}

func (c *checker) affineNorm(args *kernels.AffineNorm) {
	if args.Kind != kernels.LayerNorm && args.Kind != kernels.RMSNorm {
		c.fail("Kind", "is %d, want LayerNorm or RMSNorm", args.Kind)
	}
	c.normInputs(&kernels.Norm{Eps: args.Eps, Heads: args.Heads, X: args.X, Gate: args.Gate, Dropout: args.Dropout, Live: args.Live})
	c.input("Weight", args.Weight, kernels.F32, 1, args.X.Cols)
	if given(args.Bias) {
		c.input("Bias", args.Bias, kernels.F32, 1, args.X.Cols)
	}
}
