package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Embedding computes dropout(Scale × Items[item] + Positions[position]) for each token.
type Embedding struct {
	Items     *Param
	Positions *Param // optional
	Scale     float32
	Dropout   Dropout
}

// Forward returns one row a token.
func (e *Embedding) Forward(b *graph.Builder, tokens Tokens) *graph.Value {
	items, positions := e.Items.in(b), e.Positions.in(b)
	if positions == nil {
		tokens.Positions = nil
	}
	out := b.New(graph.Shape{Type: b.Float(), Rows: tokens.Items.Cols, Cols: items.Cols, Live: tokens.Live})
	reads := list{items, positions, tokens.Items, tokens.Positions, tokens.Keys}
	args := func(f *graph.Frame, out kernels.Tensor) kernels.Embed {
		return kernels.Embed{
			Items:     kernels.Lookup{Table: f.Tensor(items), IDs: f.Tensor(tokens.Items)},
			Positions: kernels.Lookup{Table: f.Tensor(positions), IDs: f.Tensor(tokens.Positions)},
			Scale:     e.Scale, Dropout: e.Dropout.args(f, tokens.Keys), Out: out, Live: f.Tensor(tokens.Live),
		}
	}
	b.Apply(graph.Op{
		Name: "embed", In: reads, Out: list{out}, Wrt: list{items, positions},
		Width: out.Cols, MixesRows: true, Link: func(f *graph.Frame) kernels.Linkable { return args(f, f.Tensor(out)) },
		Backward: func(dOut list) list {
			gradients, dPositions := list{b.Effect(items)}, kernels.Tensor{}
			if positions != nil {
				gradients, dPositions = append(gradients, b.Effect(positions)), e.Positions.grad
			}
			b.Apply(graph.Op{Name: "embed backward", In: append(list{dOut[0], e.Items.dComputed}, reads...), Out: gradients, Launch: func(f *graph.Frame) error {
				return f.Device.EmbedBackward(kernels.EmbedBackward{
					Embed: args(f, kernels.Tensor{}), DOut: f.Tensor(dOut[0]), DItems: e.Items.gradient(f), DPositions: dPositions,
				})
			}})
			return gradients
		},
	})
	return out
}
