package layers

import (
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Norm computes dropout(gate ∘ norm(x)) row by row, with no learned terms.
type Norm struct {
	Kind    kernels.NormKind
	Eps     float32
	Heads   kernels.Heads // optional: which columns hold values
	Dropout Dropout
}

// Forward returns the normalised rows. gate and the random keys may be nil. The
// one launch writes whichever forms of the result later layers read: float, FP8 or both.
func (n Norm) Forward(b *graph.Builder, x, gate, keys *graph.Value) Operand {
	if gate != nil && gate.Shape != x.Shape {
		b.Failf("a gate of %v does not fit %v", gate.Shape, x.Shape)
	}
	out := Operand{Value: b.Optional(x.Shape), fp8: newQuantized(b, x.Shape, kernels.Block1x128)}
	args := func(f *graph.Frame) kernels.Norm {
		return kernels.Norm{
			Kind: n.Kind, Eps: n.Eps, Heads: n.Heads,
			X: f.Tensor(x), Gate: f.Tensor(gate), Dropout: n.Dropout.args(f, keys), Live: f.Live(x),
		}
	}
	b.Apply(graph.Op{
		Name: "norm", In: list{x, gate, keys}, Out: list{out.Value, out.fp8.codes, out.fp8.scales}, Wrt: list{x, gate},
		Width: x.Cols, Fold: graph.IntoReader, Link: func(f *graph.Frame) kernels.Linkable {
			norm := args(f)
			norm.Out, norm.Quantized = f.Tensor(out.Value), out.fp8.args(f)
			return norm
		},
		Backward: func(dOut list) list {
			dx, dGate := b.New(x.Shape), gradientOf(b, gate)
			gradients := given(dx, dGate)
			b.Apply(graph.Op{
				Name: "norm backward", In: list{dOut[0], x, gate, keys}, Out: gradients, Sums: true,
				Width: x.Cols, Fold: graph.IntoWriter, Link: func(f *graph.Frame) kernels.Linkable {
					return kernels.NormBackward{Norm: args(f), DOut: f.Tensor(dOut[0]), Residual: f.Addend(), DX: f.Tensor(dx), DGate: f.Tensor(dGate)}
				},
			})
			return gradients
		},
	})
	return out
}

// gradientOf declares the gradient of an optional value.
func gradientOf(b *graph.Builder, x *graph.Value) *graph.Value {
	if x == nil {
		return nil
	}
	return b.New(x.Shape)
}

// given leaves out the absent values, as an op's outputs must.
func given(values ...*graph.Value) list {
	return slices.DeleteFunc(values, func(value *graph.Value) bool { return value == nil })
}
