package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/transducer/transducer/kernels"
)

// LinearFP8 adds x·weightᵀ + bias to their graph. x is [..., in], weight is [out, in], and bias
// is [out] or nil. The product and both of its backward products run in FP8, with a scale for
// each 1 × 128 of activations and gradients and for each 128 × 128 of weights. Gradients
// pass straight through the rounding.
func LinearFP8(device kernels.Device, x, weight, bias *gorgonia.Node) (*gorgonia.Node, error) {
	f := &function{name: "LinearFP8", device: device, forward: linear, backward: linearGradients, operands: []operand{
		{name: "x", node: x}, {name: "weight", node: weight}, {name: "bias", node: bias, optional: true},
	}}
	if err := f.check(); err != nil {
		return nil, err
	}
	shape, weights := x.Shape().Clone(), weight.Shape()
	last := len(shape) - 1
	switch {
	case len(weights) != 2 || weights[1] != shape[last]:
		return nil, f.invalid("weight has shape %v, want [out, %d] for x %v", weights, shape[last], shape)
	case bias != nil && (len(bias.Shape()) != 1 || bias.Shape()[0] != weights[0]):
		return nil, f.invalid("bias has shape %v, want a vector of %d", bias.Shape(), weights[0])
	}
	shape[last] = weights[0]
	return f.apply(shape)
}

// quantize returns x, or its transpose, in FP8.
func (c *call) quantize(x kernels.Tensor, block kernels.Block, transposed bool) kernels.Quantized {
	args := kernels.Quantize{X: x}
	out, rows, cols := &args.Out, x.Rows, x.Cols
	if transposed {
		out, rows, cols = &args.Transposed, cols, rows
	}
	scaleRows, scaleCols := block.Grid(rows, cols)
	*out = kernels.Quantized{Codes: c.zeros(kernels.E4M3, rows, cols), Scales: c.zeros(kernels.F32, scaleRows, scaleCols), Block: block}
	launch(c, c.Quantize, args)
	return *out
}

func linear(c *call, in []array) []float32 {
	x, weight := c.matrix(kernels.F32, in[0]), c.matrix(kernels.F32, in[1])
	args := kernels.MatMulFP8{
		A: c.quantize(x, kernels.Block1x128, false), B: c.quantize(weight, kernels.Block128x128, false),
		C: c.zeros(c.float(), x.Rows, weight.Rows), Epilogue: kernels.Epilogue{Bias: c.matrix(kernels.F32, in[2])},
	}
	launch(c, c.MatMulFP8, args)
	return c.download(args.C)
}

func linearGradients(c *call, in []array, _, dOut array) [][]float32 {
	x, weight, dProduct := c.matrix(kernels.F32, in[0]), c.matrix(kernels.F32, in[1]), c.matrix(c.float(), dOut)
	dx, dWeight := c.like(x, c.float()), c.like(weight, kernels.F32)
	launch(c, c.MatMulFP8, kernels.MatMulFP8{A: c.quantize(dProduct, kernels.Block1x128, false), B: c.quantize(weight, kernels.Block128x128, true), C: dx})
	// The weight's gradient sums over rows, so its operands are scaled along them.
	launch(c, c.MatMulFP8, kernels.MatMulFP8{
		A: c.quantize(dProduct, kernels.Block1x128, true), B: c.quantize(x, kernels.Block1x128, true), C: dWeight, Accumulate: true,
	})
	var dBias kernels.Tensor
	if in[2].Dense != nil {
		dBias = c.zeros(kernels.F32, 1, weight.Rows)
		launch(c, c.ColumnSum, kernels.ColumnSum{X: dProduct, Sum: dBias})
	}
	return [][]float32{c.download(dx), c.download(dWeight), c.download(dBias)}
}
