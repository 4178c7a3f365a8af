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
	StepKey          *graph.Value   // I64 [1, 1]: a random key that all rows and ranks of a step share, for a [BagTable]
	Features         []*graph.Value // I32 [1, T]: the ids of any further tables
	Sequences
}

// SDPAInputs returns what softmax attention needs of the tokens: their mask, their random keys and any cache.
func (t Tokens) SDPAInputs() SDPAInputs {
	return SDPAInputs{Schedule: t.Schedule, Keys: t.Keys, Cache: t.Cache, Remember: t.Remember}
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
	b.Apply(graph.Op{
		Name: "gather", In: list{x, s.Rows}, Out: list{out}, Wrt: list{x},
		Width: out.Cols, MixesRows: true, Link: func(f *graph.Frame) kernels.Linkable {
			return kernels.Embed{Items: kernels.Lookup{Table: f.Tensor(x), IDs: f.Tensor(s.Rows)}, Scale: 1, Out: f.Tensor(out), Live: f.Live(out)}
		},
	})
	return out
}
