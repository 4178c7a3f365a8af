package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Rotary gives queries and keys their positions, as [kernels.Rotate] defines it.
type Rotary struct {
	Heads kernels.Heads
	Base  float32
}

// Forward returns x, turned by the position of each row.
func (r Rotary) Forward(b *graph.Builder, x, positions *graph.Value) *graph.Value {
	if x.Cols != r.Heads.Cols() || positions.Cols != x.Rows {
		b.Failf("positions %v and heads %+v do not fit %v", positions.Shape, r.Heads, x.Shape)
	}
	return r.turn(b, x, positions, false)
}

func (r Rotary) turn(b *graph.Builder, x, positions *graph.Value, inverse bool) *graph.Value {
	out := b.New(x.Shape)
	b.Apply(graph.Op{
		Name: "rotate", In: list{x, positions}, Out: list{out}, Wrt: list{x},
		Launch: func(f *graph.Frame) error {
			return f.Device.Rotate(kernels.Rotate{
				X: f.Tensor(x), Out: f.Tensor(out), Heads: r.Heads, Positions: f.Tensor(positions), Base: r.Base, Inverse: inverse, Live: f.Live(x),
			})
		},
		Backward: func(dOut list) list { return list{r.turn(b, dOut[0], positions, !inverse)} },
	})
	return out
}
