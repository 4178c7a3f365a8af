package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Operand is the input of a Linear. One that comes from a Norm brings its own FP8 form.
type Operand struct {
	*graph.Value
	fp8 quantized
}

// Linear computes act(x·Weightᵀ + Bias) + residual in one launch.
type Linear struct {
	Weight *Param // [out, in]
	Bias   *Param // optional
	SiLU   bool
	// FP8 runs the product and both of its backward products in FP8. The weight
	// must then be in a Trainable, or loaded by [Weights.LoadFP8].
	FP8 bool
}

// products adds the three products of a linear layer, in one precision.
type products interface {
	// forward returns the op that writes out, still without a name or what its epilogue reads.
	forward(out *graph.Value, epilogue func(*graph.Frame) kernels.Epilogue) graph.Op
	// backward applies the ops that write dx and have the effect dWeight.
	backward(b *graph.Builder, dProduct, dx, dWeight *graph.Value)
}

// Forward returns the layer's output. residual may be nil.
func (l *Linear) Forward(b *graph.Builder, x Operand, residual *graph.Value) *graph.Value {
	weight := l.Weight.in(b)
	if x.Cols != weight.Cols || x.Type != b.Float() {
		b.Failf("%s, of %v, does not take %v", l.Weight.Name, weight.Shape, x.Shape)
	}
	switch {
	case !l.FP8:
		return l.apply(b, "linear", floatProducts{x.Value, weight, l.Weight}, x.Value, l.Bias.in(b), weight.Rows, residual)
	case l.Weight.value.Present() && !l.Weight.master.Present():
		b.Failf("%s was not loaded as FP8", l.Weight.Name)
		fallthrough
	case !l.Weight.master.Present():
		return l.forwardStored(b, x, residual)
	}
	return l.apply(b, "fp8 linear", newFP8Products(b, x, l.Weight), x.Value, l.Bias.in(b), weight.Rows, residual)
}

// ForwardDropped returns dropout(the layer's output) + residual, in one launch unless something is dropped.
func (l *Linear) ForwardDropped(b *graph.Builder, x Operand, residual *graph.Value, dropout Dropout, keys *graph.Value) *graph.Value {
	if !dropout.acts(keys) {
		return l.Forward(b, x, residual)
	}
	return Activation{Dropout: dropout}.Forward(b, l.Forward(b, x, nil), nil, residual, keys)
}

func (l *Linear) apply(b *graph.Builder, name string, multiply products, x, bias *graph.Value, width int, residual *graph.Value) *graph.Value {
	weight, out := l.Weight.in(b), b.New(x.WithCols(width))
	if residual != nil && residual.Shape != out.Shape || bias != nil && bias.Cols != width {
		b.Failf("the bias or residual of %s does not fit %v", l.Weight.Name, out.Shape)
	}
	outs := list{out}
	var pre *graph.Value
	if l.SiLU {
		pre = b.Optional(out.Shape)
		outs = append(outs, pre)
	}
	op := multiply.forward(out, func(f *graph.Frame) kernels.Epilogue {
		return kernels.Epilogue{Bias: f.Tensor(bias), SiLU: l.SiLU, Pre: f.Tensor(pre), Residual: f.Tensor(residual)}
	})
	op.Name, op.In, op.Out, op.Wrt = name, append(op.In, bias, residual), outs, list{x, weight, bias, residual}
	op.Backward = func(dOut list) list {
		dProduct := dOut[0]
		if l.SiLU {
			dProduct = siluBackward(b, pre, dProduct)
		}
		dx, dWeight := b.New(x.Shape), b.Effect(weight)
		multiply.backward(b, dProduct, dx, dWeight)
		return list{dx, dWeight, l.biasBackward(b, dProduct), dOut[0]}
	}
	b.Apply(op)
	return out
}

// narrowSide is the width of the rows that a chain holds on one side of a product, while it streams the other's.
func narrowSide(weight *graph.Value) int { return min(weight.Rows, weight.Cols) }

func siluBackward(b *graph.Builder, pre, dOut *graph.Value) *graph.Value {
	dPre := b.New(pre.Shape)
	b.Apply(graph.Op{Name: "silu backward", In: list{pre, dOut}, Out: list{dPre}, Link: func(f *graph.Frame) kernels.Linkable {
		return kernels.SiLUBackward{Pre: f.Tensor(pre), DOut: f.Tensor(dOut), DPre: f.Tensor(dPre), Live: f.Live(pre)}
	}})
	return dPre
}

func (l *Linear) biasBackward(b *graph.Builder, dProduct *graph.Value) *graph.Value {
	if l.Bias == nil {
		return nil
	}
	dBias := b.Effect(l.Bias.in(b))
	b.Apply(graph.Op{
		Name: "bias gradient", In: list{dProduct}, Out: list{dBias},
		Width: narrowSide(l.Weight.in(b)), Fold: graph.IntoSum, Link: func(f *graph.Frame) kernels.Linkable {
			return kernels.ColumnSum{X: f.Tensor(dProduct), Sum: l.Bias.grad, Live: f.Live(dProduct)}
		},
	})
	return dBias
}

// floatProducts multiplies in the device's float type.
type floatProducts struct {
	x, weight *graph.Value
	param     *Param
}

func (p floatProducts) forward(out *graph.Value, epilogue func(*graph.Frame) kernels.Epilogue) graph.Op {
	return graph.Op{In: list{p.x, p.weight}, Out: list{out}, Width: narrowSide(p.weight), Link: func(f *graph.Frame) kernels.Linkable {
		return kernels.MatMul{Layout: kernels.NT, A: f.Tensor(p.x), B: f.Tensor(p.weight), C: f.Tensor(out), Epilogue: epilogue(f), Live: f.Live(out)}
	}}
}

func (p floatProducts) backward(b *graph.Builder, dProduct, dx, dWeight *graph.Value) {
	b.Apply(graph.Op{
		Name: "weight gradient", In: list{dProduct, p.x}, Out: list{dWeight},
		Width: narrowSide(p.weight), Link: func(f *graph.Frame) kernels.Linkable {
			return kernels.MatMul{Layout: kernels.TN, A: f.Tensor(dProduct), B: f.Tensor(p.x), C: p.param.grad, Live: f.Live(dx)}
		},
	})
	b.Apply(graph.Op{
		Name: "linear backward", In: list{dProduct, p.weight}, Out: list{dx}, Sums: true,
		Width: narrowSide(p.weight), Link: func(f *graph.Frame) kernels.Linkable {
			return kernels.MatMul{
				Layout: kernels.NN, A: f.Tensor(dProduct), B: f.Tensor(p.weight), C: f.Tensor(dx),
				Epilogue: kernels.Epilogue{Residual: f.Addend()}, Live: f.Live(dx),
			}
		},
	})
}
