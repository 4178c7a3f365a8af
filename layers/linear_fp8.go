package layers

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// The least widths, in and out, at which FP8 is faster. The backward pass has to
// quantise gradients and transposed copies, which only much wider products pay for.
const (
	minFP8Width         = 512
	minFP8TrainingWidth = 2048
)

// GainsFromFP8 reports whether the layer is wide enough to run, or to train, faster in FP8.
func (l *Linear) GainsFromFP8(training bool) bool {
	width := min(logical(l.Weight.rows), logical(l.Weight.cols))
	return width >= minFP8TrainingWidth || width >= minFP8Width && !training
}

// quantized is an FP8 matrix in a graph.
type quantized struct {
	codes, scales *graph.Value
	block         kernels.Block
}

// newQuantized declares outputs that are written only if something reads them.
func newQuantized(b *graph.Builder, shape graph.Shape, block kernels.Block) quantized {
	scaleRows, scaleCols := block.Grid(shape.Rows, shape.Cols)
	return quantized{
		codes:  b.Optional(graph.Shape{Type: kernels.E4M3, Rows: shape.Rows, Cols: shape.Cols}),
		scales: b.Optional(graph.Shape{Type: kernels.F32, Rows: scaleRows, Cols: scaleCols}),
		block:  block,
	}
}

func (q quantized) args(f *graph.Frame) kernels.Quantized {
	codes := f.Tensor(q.codes)
	if !codes.Present() {
		return kernels.Quantized{}
	}
	return kernels.Quantized{Codes: codes, Scales: f.Tensor(q.scales), Block: q.block}
}

// quantize adds one launch that writes x, its transpose or both in FP8, as they are read.
func quantize(b *graph.Builder, x *graph.Value, block kernels.Block) (straight, transposed quantized) {
	straight = newQuantized(b, x.Shape, block)
	transposed = newQuantized(b, graph.Shape{Rows: x.Cols, Cols: x.Rows}, block)
	b.Apply(graph.Op{
		Name: "quantize", In: list{x}, Out: list{straight.codes, straight.scales, transposed.codes, transposed.scales},
		Launch: func(f *graph.Frame) error {
			return f.Device.Quantize(kernels.Quantize{X: f.Tensor(x), Out: straight.args(f), Transposed: transposed.args(f), Live: f.Live(x)})
		},
	})
	return straight, transposed
}

// quantized returns x in blocks of 1 × 128, with a launch of its own only if no Norm made it.
func (x Operand) quantized(b *graph.Builder) quantized {
	if x.fp8.codes != nil {
		return x.fp8
	}
	straight, _ := quantize(b, x.Value, kernels.Block1x128)
	return straight
}

// fp8Products multiplies activations and gradients in blocks of 1 × 128 by weights in blocks of 128 × 128.
type fp8Products struct {
	x                        *graph.Value
	input                    quantized
	weight, weightTransposed quantized
	param                    *Param
}

// newFP8Products quantises the master weights afresh on every run.
func newFP8Products(b *graph.Builder, x Operand, param *Param) fp8Products {
	p := fp8Products{x: x.Value, input: x.quantized(b), param: param}
	p.weight, p.weightTransposed = quantize(b, b.External(param.Name+" master", param.master), kernels.Block128x128)
	return p
}

func (p fp8Products) forward(out *graph.Value, epilogue func(*graph.Frame) kernels.Epilogue) graph.Op {
	return graph.Op{
		In: list{p.input.codes, p.input.scales, p.weight.codes, p.weight.scales}, Out: list{out},
		Width: math.MaxInt, Link: func(f *graph.Frame) kernels.Linkable { // no chain holds FP8 rows
			return kernels.MatMulFP8{A: p.input.args(f), B: p.weight.args(f), C: f.Tensor(out), Epilogue: epilogue(f), Live: f.Live(out)}
		},
	}
}

func (p fp8Products) backward(b *graph.Builder, dProduct, dx, dWeight *graph.Value) {
	// The weight's gradient sums over tokens, so its operands are scaled along them.
	gradient, gradientByToken := quantize(b, dProduct, kernels.Block1x128)
	_, inputByToken := quantize(b, p.x, kernels.Block1x128)
	b.Apply(graph.Op{
		Name: "fp8 weight gradient", Out: list{dWeight},
		In: list{gradientByToken.codes, gradientByToken.scales, inputByToken.codes, inputByToken.scales},
		Launch: func(f *graph.Frame) error {
			return f.Device.MatMulFP8(kernels.MatMulFP8{
				A: gradientByToken.args(f), B: inputByToken.args(f), C: p.param.grad, Accumulate: true, Live: f.Live(dx),
			})
		},
	})
	toInput := fp8Products{input: gradient, weight: p.weightTransposed}.forward(dx, func(f *graph.Frame) kernels.Epilogue {
		return kernels.Epilogue{Residual: f.Addend()}
	})
	toInput.Name, toInput.Sums = "fp8 linear backward", true
	b.Apply(toInput)
}

// forwardStored multiplies by the very codes of a file. Their blocks span columns
// without padding, so padded heads are closed up before and spread out after.
func (l *Linear) forwardStored(b *graph.Builder, x Operand, residual *graph.Value) *graph.Value {
	in, out, stored := l.Weight.cols, l.Weight.rows, l.Weight.stored
	if !stored.Present() { // shapes are enough to draw the graph
		stored = l.Weight.layoutFP8()
	}
	if isPadded(in) {
		x = Operand{Value: moveHeads(b, x.Value, in, false)}
	}
	multiply := fp8Products{x: x.Value, input: x.quantized(b), param: l.Weight, weight: quantized{
		codes:  b.External(l.Weight.Name+" codes", stored.Codes),
		scales: b.External(l.Weight.Name+" scales", stored.Scales),
		block:  stored.Block,
	}}
	bias := l.Bias.in(b)
	if !isPadded(out) {
		return l.apply(b, "fp8 linear", multiply, x.Value, bias, logical(out), residual)
	}
	if bias != nil {
		bias = moveHeads(b, bias, out, false)
	}
	return moveHeads(b, l.apply(b, "fp8 linear", multiply, x.Value, bias, logical(out), residual), out, true)
}

// moveHeads closes heads up or spreads them out, leaving any padding unwritten.
func moveHeads(b *graph.Builder, x *graph.Value, heads axis, spread bool) *graph.Value {
	width := logical(heads)
	if spread {
		width = heads.Cols()
	}
	out := b.New(x.WithCols(width))
	b.Apply(graph.Op{Name: "move heads", In: list{x}, Out: list{out}, Launch: func(f *graph.Frame) (err error) {
		heads.eachHead(func(to, from, size int) {
			if spread {
				from, to = to, from
			}
			if err == nil {
				err = f.Device.Copy(kernels.Copy{From: f.Tensor(x).SliceCols(from, size), To: f.Tensor(out).SliceCols(to, size), Live: f.Live(x)})
			}
		})
		return err
	}})
	return out
}
