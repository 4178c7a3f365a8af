package layers

import (
	"cmp"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Bags lists weighted features for each row of a table. Those of row i lie from Offsets[i] up to Offsets[i+1].
type Bags struct {
	Offsets, Features []int32
	Weights           []float32
}

// AddTo does on the host what a [BagTable] does without dropout: it adds the rows of features, each of a width, to those of a table.
func (b Bags) AddTo(table, features []float32, width int) {
	for i := range len(b.Offsets) - 1 {
		row := table[i*width:][:width]
		for at := b.Offsets[i]; at < b.Offsets[i+1]; at++ {
			weight := b.Weights[at]
			for col, value := range features[int(b.Features[at])*width:][:len(row)] {
				row[col] += weight * value
			}
		}
	}
}

// BagTable is a table in training whose rows are those of Own plus the rows of their features, as
// [kernels.EmbedBags] defines that. If Own is sparse, only the rows in use are computed.
type BagTable struct {
	Own, Features              *Param
	OwnDropout, FeatureDropout float32

	bags   kernels.Bags
	sparse *sparseTable // nil unless Own is
}

// LoadBags gives a table, whose parameters are the Trainable's, a bag for each of its rows.
func (t *Trainable) LoadBags(table *BagTable, bags Bags) (err error) {
	if rows := table.Own.Shape()[0]; len(bags.Offsets) != rows+1 || len(bags.Features) != len(bags.Weights) {
		return invalidf("%d offsets, %d features and %d weights are no bags for the %d rows of %s", len(bags.Offsets), len(bags.Features), len(bags.Weights), rows, table.Own.Name)
	}
	if table.sparse = nil; t.isSparse(table.Own) {
		table.sparse = t.sparse
	}
	return cmp.Or(
		loadList(&t.memory, &table.bags.Offsets, kernels.I32, bags.Offsets),
		loadList(&t.memory, &table.bags.Features, kernels.I32, bags.Features),
		loadList(&t.memory, &table.bags.Weights, kernels.F32, bags.Weights),
	)
}

func loadList[E kernels.Element](memory *Weights, to *kernels.Tensor, dtype kernels.DType, values []E) (err error) {
	if *to, err = memory.NewTensor(dtype, 1, len(values)); err != nil {
		return err
	}
	return kernels.Upload(memory.device, *to, values)
}

// Forward computes the table, for the [Embedding], [SampledSoftmax] and [Softmax] layers of this one graph.
// Call it after [Trainable.Localize]. key is [Tokens.StepKey]; without it nothing is dropped.
func (t *BagTable) Forward(b *graph.Builder, key *graph.Value) *Param {
	if !t.bags.Offsets.Present() {
		b.Failf("the bags of %s have not been loaded", t.Own.Name)
	}
	own, features := t.Own.in(b), t.Features.in(b)
	sums, dSums := b.New(own.Shape), b.New(graph.Shape{Type: kernels.F32, Rows: own.Rows, Cols: own.Cols})
	reads := list{own, features, key}
	args := func(f *graph.Frame, out kernels.Tensor) kernels.EmbedBags {
		embed := kernels.EmbedBags{Own: f.Tensor(own), Bags: t.bags, Table: f.Tensor(features), Key: f.Tensor(key), Out: out}
		if key != nil {
			embed.OwnDropout, embed.FeatureDropout = t.OwnDropout, t.FeatureDropout
		}
		if t.sparse != nil {
			embed.Items, embed.Live = t.sparse.set.IDs, t.sparse.set.Count
		}
		return embed
	}
	b.Apply(graph.Op{
		Name: "embed bags", In: reads, Out: list{sums, dSums}, Wrt: list{own, features},
		Launch: func(f *graph.Frame) error {
			embed := args(f, f.Tensor(sums))
			return cmp.Or(f.Device.EmbedBags(embed), f.Device.Zero(kernels.Zero{X: f.Tensor(dSums), Live: embed.Live}))
		},
		Backward: func(dOut list) list { // an effect, as for a parameter: the table's readers have added to dSums
			gradients := list{b.Effect(own), b.Effect(features)}
			b.Apply(graph.Op{Name: "embed bags backward", In: append(list{dOut[0], dSums}, reads...), Out: gradients, Launch: func(f *graph.Frame) error {
				return f.Device.EmbedBagsBackward(kernels.EmbedBagsBackward{
					EmbedBags: args(f, kernels.Tensor{}), DOut: f.Tensor(dSums), DOwn: t.Own.grad, DTable: t.Features.grad,
				})
			}})
			return gradients
		},
	})
	return &Param{Name: t.Own.Name, rows: t.Own.rows, cols: t.Own.cols, computed: sums, dComputed: dSums}
}
