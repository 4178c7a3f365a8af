package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// AffineNorm computes dropout(norm(x) ∘ Weight + Bias) row by row.
type AffineNorm struct {
	Kind    kernels.NormKind // LayerNorm or RMSNorm
	Eps     float32
	Heads   kernels.Heads // optional: which columns hold values
	Weight  *Param        // a vector
	Bias    *Param        // optional
	Dropout Dropout
}

// Forward returns the normalised rows, in the forms that later layers read. The random keys may be nil.
func (n *AffineNorm) Forward(b *graph.Builder, x, keys *graph.Value) Operand {
	return n.apply(b, x, nil, keys, b.Optional(x.Shape))
}

// gated returns dropout([u, x, u ∘ y]), where u = silu(gate) and y is the norm of x.
// If the result will be read as floats, x is written in its place from the start.
func (n *AffineNorm) gated(b *graph.Builder, x, gate, keys *graph.Value, readAsFloats bool) Operand {
	shape := x.WithCols(3 * x.Cols)
	if !readAsFloats || n.Dropout.acts(keys) {
		return n.apply(b, x, gate, keys, b.Optional(shape))
	}
	out := b.New(shape)
	x.MoveInto(out, x.Cols)
	return n.apply(b, x, gate, keys, out)
}

func (n *AffineNorm) apply(b *graph.Builder, x, gate, keys, floats *graph.Value) Operand {
	weight, bias, out := n.Weight.in(b), n.Bias.in(b), Operand{Value: floats}
	if weight.Cols != x.Cols || bias != nil && bias.Cols != x.Cols || gate != nil && gate.Shape != x.Shape {
		b.Failf("%s, its bias or its gate does not fit %v", n.Weight.Name, x.Shape)
	}
	if block := kernels.Block1x128; gate == nil || x.Cols%block.Cols == 0 {
		out.fp8 = newQuantized(b, floats.Shape, block)
	}
	reads := list{x, gate, weight, bias, keys}
	args := func(f *graph.Frame) kernels.AffineNorm {
		return kernels.AffineNorm{
			Kind: n.Kind, Eps: n.Eps, Heads: n.Heads, X: f.Tensor(x), Weight: f.Tensor(weight), Bias: f.Tensor(bias), Gate: f.Tensor(gate),
			Dropout: n.Dropout.args(f, keys), Live: f.Live(x),
		}
	}
	b.Apply(graph.Op{
		Name: "affine norm", In: reads, Out: given(floats, out.fp8.codes, out.fp8.scales), Wrt: list{x, gate, weight, bias},
		Width: floats.Cols, Fold: graph.IntoReader, Link: func(f *graph.Frame) kernels.Linkable {
			norm := args(f)
			norm.Out, norm.Quantized = f.Tensor(floats), out.fp8.args(f)
			return norm
		},
		Backward: func(dOut list) list {
			dx, dGate, dWeight := b.New(x.Shape), gradientOf(b, gate), b.Effect(weight)
			var dBias *graph.Value
			var biasSum kernels.Tensor
			if bias != nil {
				dBias, biasSum = b.Effect(bias), n.Bias.grad
			}
			b.Apply(graph.Op{
				Name: "affine norm backward", In: append(list{dOut[0]}, reads...), Out: given(dx, dGate, dWeight, dBias), Sums: true,
				Width: dOut[0].Cols, Fold: graph.IntoWriter, Link: func(f *graph.Frame) kernels.Linkable {
					return kernels.AffineNormBackward{
						AffineNorm: args(f), DOut: f.Tensor(dOut[0]), Residual: f.Addend(),
						DX: f.Tensor(dx), DGate: f.Tensor(dGate), DWeight: n.Weight.grad, DBias: biasSum,
					}
				},
			})
			return list{dx, dGate, dWeight, dBias}
		},
	})
	return out
}
