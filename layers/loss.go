package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// UniformNegatives draws PerToken ids for each token, with replacement, from
// First to First + Count − 1.
type UniformNegatives struct {
	PerToken     int
	First, Count int
	Stream       uint32 // unique among a model's uses of the keys
}

// Forward returns one row of ids a token.
func (u UniformNegatives) Forward(b *graph.Builder, tokens Tokens) *graph.Value {
	out := b.New(graph.Shape{Type: kernels.I32, Rows: tokens.Keys.Cols, Cols: u.PerToken, Live: tokens.Live})
	b.Apply(graph.Op{Name: "sample negatives", In: list{tokens.Keys}, Out: list{out}, Launch: func(f *graph.Frame) error {
		return f.Device.SampleNegatives(kernels.SampleNegatives{
			Random: kernels.Random{Keys: f.Tensor(tokens.Keys), Stream: u.Stream},
			First:  u.First, Count: u.Count, Out: f.Tensor(out), Live: f.Live(out),
		})
	}})
	return out
}

// SampledSoftmax is the loss that [kernels.SampledSoftmax] defines. It must be
// the value that the graph is differentiated from.
type SampledSoftmax struct {
	Table       *Param
	Temperature float32
}

// Forward returns the mean loss, F32 [1, 1].
func (s SampledSoftmax) Forward(b *graph.Builder, queries, positives, negatives *graph.Value) *graph.Value {
	table := s.Table.in(b)
	if queries.Cols != table.Cols || positives.Cols != queries.Rows || negatives.Rows != queries.Rows {
		b.Failf("queries %v, positives %v, negatives %v and table %v do not agree", queries.Shape, positives.Shape, negatives.Shape, table.Shape)
	}
	loss := b.New(graph.Shape{Type: kernels.F32, Rows: 1, Cols: 1})
	dQueries := b.New(queries.Shape)
	dScores := b.New(graph.Shape{Type: kernels.F32, Rows: queries.Rows, Cols: 1 + negatives.Cols})
	reads, claimed := list{queries, table, positives, negatives}, s.Table.negativesClaim(negatives)
	args := func(f *graph.Frame) kernels.SampledSoftmax {
		return kernels.SampledSoftmax{
			Queries: f.Tensor(queries), Table: f.Tensor(table), Positives: f.Tensor(positives), Negatives: f.Tensor(negatives),
			Temperature: s.Temperature, Live: f.Live(queries), DScores: f.Tensor(dScores),
		}
	}
	b.Apply(graph.Op{
		Name: "sampled softmax", In: reads, Out: list{loss, dQueries, dScores}, Wrt: list{queries, table},
		Launch: func(f *graph.Frame) error {
			softmax := args(f)
			softmax.Loss, softmax.DQueries = f.Tensor(loss), f.Tensor(dQueries)
			return f.Device.SampledSoftmax(softmax)
		},
		Backward: func(list) list {
			dTable := b.Effect(table)
			b.Apply(graph.Op{Name: "sampled softmax backward", In: append(list{dScores, s.Table.dComputed}, reads...), Out: list{dTable}, Launch: func(f *graph.Frame) error {
				backward := kernels.SampledSoftmaxBackward{SampledSoftmax: args(f), DTable: s.Table.gradient(f)}
				if sparse := s.Table.sparse; claimed != nil && claimed.factorsRows(sparse) {
					if err := sparse.offerFactors(&backward); err != nil {
						return err
					}
				}
				return f.Device.SampledSoftmaxBackward(backward)
			}})
			return list{dQueries, dTable}
		},
	})
	return loss
}
