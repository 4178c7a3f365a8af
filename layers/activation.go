package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Activation computes dropout(Function(x) ∘ gate) + residual in one launch. With SiLU and a gate it is SwiGLU.
type Activation struct {
	Function kernels.Activation
	Dropout  Dropout
}

// Forward returns the layer's output. gate, residual and the random keys may be nil.
func (a Activation) Forward(b *graph.Builder, x, gate, residual, keys *graph.Value) *graph.Value {
	for _, other := range given(gate, residual) {
		if other.Shape != x.Shape {
			b.Failf("a gate or residual of %v does not fit %v", other.Shape, x.Shape)
		}
	}
	out := b.New(x.Shape)
	args := func(f *graph.Frame) kernels.Activate {
		return kernels.Activate{Function: a.Function, X: f.Tensor(x), Gate: f.Tensor(gate), Dropout: a.Dropout.args(f, keys), Live: f.Live(x)}
	}
	b.Apply(graph.Op{
		Name: "activation", In: list{x, gate, residual, keys}, Out: list{out}, Wrt: list{x, gate, residual},
		Link: func(f *graph.Frame) kernels.Linkable {
			activate := args(f)
			activate.Residual, activate.Out = f.Tensor(residual), f.Tensor(out)
			return activate
		},
		Backward: func(dOut list) list {
			if a.Function == kernels.Identity && gate == nil { // dropout is its own backward pass, and x need not be kept
				return list{a.Forward(b, dOut[0], nil, nil, keys), nil, dOut[0]}
			}
			dx, dGate := b.New(x.Shape), gradientOf(b, gate)
			b.Apply(graph.Op{Name: "activation backward", In: list{dOut[0], x, gate, keys}, Out: given(dx, dGate), Launch: func(f *graph.Frame) error {
				return f.Device.ActivateBackward(kernels.ActivateBackward{Activate: args(f), DOut: f.Tensor(dOut[0]), DX: f.Tensor(dx), DGate: f.Tensor(dGate)})
			}})
			return list{dx, dGate, dOut[0]}
		},
	})
	return out
}
