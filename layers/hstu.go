package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// HSTU is causal pointwise attention, as [kernels.HSTU] defines it.
type HSTU struct {
	Heads        kernels.Heads
	Alpha, Scale float32
	// The tables of a [kernels.RelativeBias]: both or neither.
	PositionBias, TimeBias *Param
}

// Forward returns what each token reads from itself and the earlier ones of its sequence.
func (h *HSTU) Forward(b *graph.Builder, q, k, v *graph.Value, tokens Tokens) *graph.Value {
	if q.Cols != h.Heads.Cols() || k.Shape != q.Shape || v.Shape != q.Shape {
		b.Failf("attention with %d columns does not take %v, %v and %v", h.Heads.Cols(), q.Shape, k.Shape, v.Shape)
	}
	position, time := h.PositionBias.in(b), h.TimeBias.in(b)
	biased := position != nil && time != nil
	if !biased && position != time {
		b.Failf("attention needs both bias tables or neither")
	}
	reads := list{q, k, v, position, time, tokens.QueryTimes, tokens.KeyTimes, tokens.Schedule}
	args := func(f *graph.Frame, out kernels.Tensor) kernels.HSTU {
		attention := kernels.HSTU{
			Q: f.Tensor(q), K: f.Tensor(k), V: f.Tensor(v), Out: out,
			Heads: h.Heads, Schedule: f.Tensor(tokens.Schedule), Alpha: h.Alpha, Scale: h.Scale,
		}
		if biased {
			attention.Bias = kernels.RelativeBias{
				QueryTimes: f.Tensor(tokens.QueryTimes), KeyTimes: f.Tensor(tokens.KeyTimes), Position: f.Tensor(position), Time: f.Tensor(time),
			}
		}
		return attention
	}
	out := b.New(v.Shape)
	b.Apply(graph.Op{
		Name: "hstu attention", In: reads, Out: list{out}, Wrt: list{q, k, v, position, time},
		Launch: func(f *graph.Frame) error { return f.Device.HSTU(args(f, f.Tensor(out))) },
		Backward: func(dOut list) list {
			dq, dk, dv := b.New(q.Shape), b.New(k.Shape), b.New(v.Shape)
			gradients := list{dq, dk, dv}
			var dPosition, dTime kernels.Tensor
			if biased {
				gradients = append(gradients, b.Effect(position), b.Effect(time))
				dPosition, dTime = h.PositionBias.grad, h.TimeBias.grad
			}
			b.Apply(graph.Op{Name: "hstu attention backward", In: append(list{dOut[0]}, reads...), Out: gradients, Launch: func(f *graph.Frame) error {
				return f.Device.HSTUBackward(kernels.HSTUBackward{
					HSTU: args(f, kernels.Tensor{}), DOut: f.Tensor(dOut[0]),
					DQ: f.Tensor(dq), DK: f.Tensor(dk), DV: f.Tensor(dv), DPosition: dPosition, DTime: dTime,
				})
			}})
			return gradients
		},
	})
	return out
}
