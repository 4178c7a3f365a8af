package check

import "github.com/transducer/transducer/kernels"

// MatMul checks the arguments of a product on a device whose type is float.
func MatMul(args kernels.MatMul, float kernels.DType) error {
	c := checker{op: "MatMul", float: float}
	c.input("A", args.A, float, anySize, anySize)
	switch args.Layout {
	case kernels.NT:
		c.input("B", args.B, float, anySize, args.A.Cols)
		c.output("C", args.C, c.floatOrF32(args.C), args.A.Rows, args.B.Rows)
	case kernels.NN:
		c.input("B", args.B, float, args.A.Cols, anySize)
		c.output("C", args.C, c.floatOrF32(args.C), args.A.Rows, args.B.Cols)
	case kernels.TN:
		c.input("B", args.B, float, args.A.Rows, anySize)
		c.output("C", args.C, kernels.F32, args.A.Cols, args.B.Cols)
		c.noEpilogue(&args.Epilogue, "with layout TN")
	default:
		c.fail("Layout", "is %d, want NT, NN or TN", args.Layout)
	}
	if args.C.Type != float {
		c.noEpilogue(&args.Epilogue, "unless C has the device's float type")
	}
	c.epilogue(&args.Epilogue, args.C)
	c.live(args.Live)
	return c.err
}

// MatMulFP8 checks the arguments of an FP8 product.
func MatMulFP8(args kernels.MatMulFP8, float kernels.DType) error {
	c := checker{op: "MatMulFP8", float: float}
	a, b := args.A.Block, args.B.Block
	if args.Accumulate {
		if a != kernels.Block1x128 || b != a {
			c.fail("A.Block and B.Block", "are %+v and %+v, but Accumulate needs 1×128 for both", a, b)
		}
		c.noEpilogue(&args.Epilogue, "with Accumulate")
		float = kernels.F32
	} else if !blockPair(a, b) {
		c.fail("A.Block and B.Block", "are %+v and %+v, which is not a supported pair", a, b)
	}
	c.quantized("A.Codes", "A.Scales", &args.A, anySize, anySize, false)
	c.quantized("B.Codes", "B.Scales", &args.B, anySize, args.A.Codes.Cols, false)
	c.output("C", args.C, float, args.A.Codes.Rows, args.B.Codes.Rows)
	c.epilogue(&args.Epilogue, args.C)
	c.live(args.Live)
	return c.err
}

func blockPair(a, b kernels.Block) bool {
	switch a {
	case kernels.Block1x128:
		return b == kernels.Block128x128
	case kernels.Block128x128, kernels.Block256x256, kernels.BlockRow:
		return b == a
	}
	return false
}

// Quantize checks the arguments of a conversion to FP8.
func Quantize(args kernels.Quantize, float kernels.DType) error {
	c := checker{op: "Quantize", float: float}
	c.input("X", args.X, c.floatOrF32(args.X), anySize, anySize)
	if !givenQuantized(&args.Out) && !givenQuantized(&args.Transposed) {
		c.fail("Out", "is missing, and so is Transposed")
	}
	if givenQuantized(&args.Out) {
		switch args.Out.Block {
		case kernels.BlockRow, kernels.Block1x128, kernels.Block128x128, kernels.Block256x256:
		default:
			c.fail("Out.Block", "is %+v, want a row, 1×128, 128×128 or 256×256", args.Out.Block)
		}
		c.quantized("Out.Codes", "Out.Scales", &args.Out, args.X.Rows, args.X.Cols, true)
	}
	if givenQuantized(&args.Transposed) {
		if block := args.Transposed.Block; block != kernels.Block1x128 && block != kernels.Block128x128 {
			c.fail("Transposed.Block", "is %+v, want 1×128 or 128×128", block)
		}
		c.quantized("Transposed.Codes", "Transposed.Scales", &args.Transposed, args.X.Cols, args.X.Rows, true)
	}
	c.notNegative("Bound", args.Bound)
	c.live(args.Live)
	return c.err
}

func givenQuantized(q *kernels.Quantized) bool { return given(q.Codes) || given(q.Scales) }

// quantized checks an FP8 matrix whose block has been checked.
func (c *checker) quantized(codes, scales string, q *kernels.Quantized, rows, cols int, written bool) {
	c.tensor(codes, q.Codes, kernels.E4M3, rows, cols)
	c.occupy(codes, q.Codes, written)
	if c.err == nil {
		rows, cols = q.Block.Grid(q.Codes.Rows, q.Codes.Cols)
		c.tensor(scales, q.Scales, kernels.F32, rows, cols)
		c.occupy(scales, q.Scales, written)
	}
}

func (c *checker) epilogue(e *kernels.Epilogue, out kernels.Tensor) {
	if given(e.Bias) {
		c.input("Bias", e.Bias, kernels.F32, 1, out.Cols)
	}
	if !e.SiLU {
		c.absent("Pre", e.Pre, "without SiLU")
	} else if given(e.Pre) {
		c.output("Pre", e.Pre, c.float, out.Rows, out.Cols)
	}
	if given(e.Residual) {
		c.inPlace("Residual", e.Residual, out)
	}
}

func (c *checker) noEpilogue(e *kernels.Epilogue, condition string) {
	c.absent("Epilogue.Bias", e.Bias, condition)
	c.absent("Epilogue.Pre", e.Pre, condition)
	c.absent("Epilogue.Residual", e.Residual, condition)
	if e.SiLU {
		c.fail("Epilogue.SiLU", "must not be set %s", condition)
	}
}
