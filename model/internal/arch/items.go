package arch

import (
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/weights"
)

// FirstItemRow is the row of item 0 among an [ItemEncoder]'s. The row before it is padding.
const FirstItemRow = 1

// UnitNorm makes the vectors of users and of items, whose dot product is a score.
var UnitNorm = layers.Norm{Kind: kernels.UnitNorm, Eps: 1e-6}

// ItemEncoder gives items their vectors: in a history, in a loss and in the catalogue that is searched.
type ItemEncoder interface {
	// IDs is the parameter with a row for each item, which grows with the catalogue.
	IDs() *layers.Param
	// Embed returns what an embedding, which lacks only its Items, makes of the tokens.
	Embed(b *graph.Builder, embedding layers.Embedding, tokens layers.Tokens) *graph.Value
	// SampledLoss and CandidateLoss are the softmax of each user's positive among its negatives, or among shared candidates.
	SampledLoss(b *graph.Builder, users, positives, negatives *graph.Value, temperature float32) *graph.Value
	CandidateLoss(b *graph.Builder, users *graph.Value, candidates *layers.Candidates, temperature float32) *graph.Value
	// Train readies an encoder whose parameters are a Trainable's. The rates are those at which a step drops an item's own row, and a feature.
	Train(state *layers.Trainable, idDropout, featureDropout float32) error
	// Vectors computes those of all rows on the host, end to end and to be read only. For serving, IDs is loaded with them.
	Vectors(read Reader) ([]float32, error)
	// WriteUnitVectors normalises what IDs has been loaded with.
	WriteUnitVectors(device kernels.Device, out kernels.Tensor) error
}

// Reader returns the values of a parameter, as [weights.File.Float32] does.
type Reader func(name string, shape ...int) ([]float32, error)

// table is the item encoder whose vectors are the rows of one parameter.
type table struct {
	rows      *layers.Param
	deviation float64 // of their initial values
}

func (n *Network) newTable(items, dim int, deviation float64) ItemEncoder {
	return table{n.add(layers.NewMatrix("items.weight", layers.Width(FirstItemRow+items), layers.Width(dim), layers.TruncatedNormal(deviation))), deviation}
}

func (t table) IDs() *layers.Param { return t.rows }

func (t table) dim() int { return t.rows.Shape()[1] }

func (table) Train(*layers.Trainable, float32, float32) error { return nil }

func (t table) Vectors(read Reader) ([]float32, error) { return read(t.rows.Name, t.rows.Shape()...) }

func (t table) Embed(b *graph.Builder, embedding layers.Embedding, tokens layers.Tokens) *graph.Value {
	embedding.Items = t.rows
	return embedding.Forward(b, tokens)
}

func (t table) SampledLoss(b *graph.Builder, users, positives, negatives *graph.Value, temperature float32) *graph.Value {
	return layers.SampledSoftmax{Table: t.rows, Temperature: temperature}.Forward(b, users, positives, negatives)
}

func (t table) CandidateLoss(b *graph.Builder, users *graph.Value, candidates *layers.Candidates, temperature float32) *graph.Value {
	return layers.Softmax{Table: t.rows, Temperature: temperature}.Forward(b, users, candidates)
}

func (t table) WriteUnitVectors(device kernels.Device, out kernels.Tensor) error {
	return device.Norm(kernels.Norm{Kind: UnitNorm.Kind, Eps: UnitNorm.Eps, X: t.rows.Tensor(), Out: out})
}

// Served returns the values that a parameter is loaded with for serving.
func (n *Network) Served(file *weights.File, p *layers.Param) ([]float32, error) {
	if p == n.Items.IDs() {
		return n.Items.Vectors(file.Float32)
	}
	return file.Float32(p.Name, p.Shape()...)
}

// UnitVectors computes those of all rows on the host, end to end, from a file's parameters.
func (n *Network) UnitVectors(file *weights.File) ([]float32, error) {
	values, err := n.Items.Vectors(file.Float32)
	vectors := slices.Clone(values)
	for vector := range slices.Chunk(vectors, n.Items.IDs().Shape()[1]) {
		var squares float64
		for _, value := range vector {
			squares += float64(value) * float64(value)
		}
		length := max(float32(math.Sqrt(squares)), UnitNorm.Eps)
		for i := range vector {
			vector[i] /= length
		}
	}
	return vectors, err
}
