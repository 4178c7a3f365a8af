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

// TaskLoss checks the arguments of a ranker's loss.
func TaskLoss(args kernels.TaskLoss, float kernels.DType) error {
	c := checker{op: "TaskLoss", float: float}
	rows, tasks := args.Outputs.Rows, args.Outputs.Cols
	c.input("Outputs", args.Outputs, kernels.F32, anySize, anySize)
	if tasks < 1 || tasks > kernels.MaxTasks {
		c.fail("Outputs", "has %d columns, want from 1 to %d", tasks, kernels.MaxTasks)
	}
	c.input("Offsets", args.Offsets, kernels.F32, 1, tasks)
	c.input("Labels", args.Labels, kernels.F32, 1, rows*tasks)
	c.live(args.Live)
	c.output("Loss", args.Loss, kernels.F32, 1, 1)
	c.output("DOutputs", args.DOutputs, float, rows, tasks)
	return c.err
}
