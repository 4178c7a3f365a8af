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
	// reads lists what forward reads.
	reads() list
	forward(f *graph.Frame, out *graph.Value, epilogue kernels.Epilogue) error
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
	b.Apply(graph.Op{
		Name: name, In: append(multiply.reads(), bias, residual), Out: outs, Wrt: list{x, weight, bias, residual},
		Launch: func(f *graph.Frame) error {
			return multiply.forward(f, out, kernels.Epilogue{Bias: f.Tensor(bias), SiLU: l.SiLU, Pre: f.Tensor(pre), Residual: f.Tensor(residual)})
		},
		Backward: func(dOut list) list {
			dProduct := dOut[0]
			if l.SiLU {
				dProduct = siluBackward(b, pre, dProduct)
			}
			dx, dWeight := b.New(x.Shape), b.Effect(weight)
			multiply.backward(b, dProduct, dx, dWeight)
			return list{dx, dWeight, l.biasBackward(b, dProduct), dOut[0]}
		},
	})
	return out
}

func siluBackward(b *graph.Builder, pre, dOut *graph.Value) *graph.Value {
	dPre := b.New(pre.Shape)
	b.Apply(graph.Op{Name: "silu backward", In: list{pre, dOut}, Out: list{dPre}, Launch: func(f *graph.Frame) error {
		return f.Device.SiLUBackward(kernels.SiLUBackward{Pre: f.Tensor(pre), DOut: f.Tensor(dOut), DPre: f.Tensor(dPre), Live: f.Live(pre)})
	}})
	return dPre
}

func (l *Linear) biasBackward(b *graph.Builder, dProduct *graph.Value) *graph.Value {
	if l.Bias == nil {
		return nil
	}
	dBias := b.Effect(l.Bias.in(b))
	b.Apply(graph.Op{Name: "bias gradient", In: list{dProduct}, Out: list{dBias}, Launch: func(f *graph.Frame) error {
		return f.Device.ColumnSum(kernels.ColumnSum{X: f.Tensor(dProduct), Sum: l.Bias.grad, Live: f.Live(dProduct)})
	}})
	return dBias
}

// floatProducts multiplies in the device's float type.
type floatProducts struct {
	x, weight *graph.Value
	param     *Param
}

func (p floatProducts) reads() list { return list{p.x, p.weight} }

func (p floatProducts) forward(f *graph.Frame, out *graph.Value, epilogue kernels.Epilogue) error {
	return f.Device.MatMul(kernels.MatMul{
		Layout: kernels.NT, A: f.Tensor(p.x), B: f.Tensor(p.weight), C: f.Tensor(out), Epilogue: epilogue, Live: f.Live(out),
	})
}

func (p floatProducts) backward(b *graph.Builder, dProduct, dx, dWeight *graph.Value) {
	b.Apply(graph.Op{Name: "weight gradient", In: list{dProduct, p.x}, Out: list{dWeight}, Launch: func(f *graph.Frame) error {
		return f.Device.MatMul(kernels.MatMul{Layout: kernels.TN, A: f.Tensor(dProduct), B: f.Tensor(p.x), C: p.param.grad, Live: f.Live(dx)})
	}})
	b.Apply(graph.Op{Name: "linear backward", In: list{dProduct, p.weight}, Out: list{dx}, Sums: true, Launch: func(f *graph.Frame) error {
		return f.Device.MatMul(kernels.MatMul{
			Layout: kernels.NN, A: f.Tensor(dProduct), B: f.Tensor(p.weight), C: f.Tensor(dx),
			Epilogue: kernels.Epilogue{Residual: f.Addend()}, Live: f.Live(dx),
		})
	}})
}
