package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Tokens describes the rows of a batch of sequences packed end to end.
type Tokens struct {
	Live             *graph.Value   // I32 [1, 1]: how many rows there are
	Items, Positions *graph.Value   // I32 [1, T]
	Keys             *graph.Value   // I64 [1, T]: random keys; nil outside training
	Features         []*graph.Value // I32 [1, T]: the ids of any further tables
	Sequences
}

// Dropout acts only where a layer is given random keys.
type Dropout struct {
	Rate   float32
	Stream uint32 // unique among a model's uses of the keys
}

func (d Dropout) acts(keys *graph.Value) bool { return d.Rate > 0 && keys != nil }

func (d Dropout) args(f *graph.Frame, keys *graph.Value) kernels.Dropout {
	if !d.acts(keys) {
		return kernels.Dropout{}
	}
	return kernels.Dropout{Rate: d.Rate, Random: kernels.Random{Keys: f.Tensor(keys), Stream: d.Stream}}
}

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
		Launch: func(f *graph.Frame) error { return f.Device.Embed(args(f, f.Tensor(out))) },
		Backward: func(dOut list) list {
			gradients, dPositions := list{b.Effect(items)}, kernels.Tensor{}
			if positions != nil {
				gradients, dPositions = append(gradients, b.Effect(positions)), e.Positions.grad
			}
			b.Apply(graph.Op{Name: "embed backward", In: append(list{dOut[0]}, reads...), Out: gradients, Launch: func(f *graph.Frame) error {
				return f.Device.EmbedBackward(kernels.EmbedBackward{
					Embed: args(f, kernels.Tensor{}), DOut: f.Tensor(dOut[0]), DItems: e.Items.grad, DPositions: dPositions,
				})
			}})
			return gradients
		},
	})
	return out
}

// Selection picks some rows of a batch, such as each sequence's last.
type Selection struct {
	Rows *graph.Value // I32 [1, n]
	Live *graph.Value // I32 [1, 1]: how many of them count
	// Attention, if given, has the selected rows alone as queries, and all rows as keys.
	// A model's last block can then drop the others before it attends.
	Attention *Sequences
}

// Sequences returns what attention needs when s picks the queries, or all if s is nil.
func (s *Selection) Sequences(all Sequences) Sequences {
	if s == nil || s.Attention == nil {
		return all
	}
	return *s.Attention
}

// Gather returns the selected rows of x, or x itself if s is nil. It has no backward pass.
func (s *Selection) Gather(b *graph.Builder, x *graph.Value) *graph.Value {
	if s == nil {
		return x
	}
	out := b.New(graph.Shape{Type: x.Type, Rows: s.Rows.Cols, Cols: x.Cols, Live: s.Live})
	b.Apply(graph.Op{Name: "gather", In: list{x, s.Rows}, Out: list{out}, Wrt: list{x}, Launch: func(f *graph.Frame) error {
		return f.Device.Embed(kernels.Embed{
			Items: kernels.Lookup{Table: f.Tensor(x), IDs: f.Tensor(s.Rows)}, Scale: 1, Out: f.Tensor(out), Live: f.Live(out),
		})
	}})
	return out
}
