package arch

import (
	"slices"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// FeaturesName is that of the parameter with a row for each feature of items.
const FeaturesName = "items.features"

// ItemFeatures says which features each of a network's items has.
type ItemFeatures struct {
	Count int
	Bags  func(items []int32) layers.Bags // the item −1 has an empty one
	Cost  time.Duration                   // of one item's bag, roughly
}

// featured is the item encoder that adds the rows of an item's features to its own. Training does
// that at each step. Serving loads the sums in place of the own rows, and is then a plain table.
type featured struct {
	table
	features ItemFeatures
	bags     layers.BagTable
	training bool
	summed   table // in training: that of the latest graph, which its loss shares with its embedding
}

// AddItemFeatures gives a new network's items features.
func (n *Network) AddItemFeatures(features ItemFeatures) {
	// Features start above own rows, so that items which share them start alike.
	const louder = 4
	plain := n.Items.(table)
	rows := n.add(layers.NewMatrix(FeaturesName, layers.Width(features.Count), layers.Width(plain.dim()), layers.TruncatedNormal(louder*plain.deviation)))
	n.Items = &featured{table: plain, features: features, bags: layers.BagTable{Own: plain.rows, Features: rows}}
}

func (f *featured) Train(state *layers.Trainable, idDropout, featureDropout float32) error {
	f.training, f.bags.OwnDropout, f.bags.FeatureDropout = true, idDropout, featureDropout
	return state.LoadBags(&f.bags, f.bagsOfRows(0, f.rows.Shape()[0]))
}

func (f *featured) bagsOfRows(first, end int) layers.Bags {
	items := make([]int32, end-first)
	for i := range items {
		items[i] = int32(first + i - FirstItemRow)
	}
	return f.features.Bags(items)
}

func (f *featured) Embed(b *graph.Builder, embedding layers.Embedding, tokens layers.Tokens) *graph.Value {
	if !f.training {
		return f.table.Embed(b, embedding, tokens)
	}
	f.summed.rows = f.bags.Forward(b, tokens.StepKey)
	return f.summed.Embed(b, embedding, tokens)
}

func (f *featured) SampledLoss(b *graph.Builder, users, positives, negatives *graph.Value, temperature float32) *graph.Value {
	return f.summed.SampledLoss(b, users, positives, negatives, temperature)
}

func (f *featured) CandidateLoss(b *graph.Builder, users *graph.Value, candidates *layers.Candidates, temperature float32) *graph.Value {
	return f.summed.CandidateLoss(b, users, candidates, temperature)
}

func (f *featured) Vectors(read Reader) ([]float32, error) {
	own, err := read(f.rows.Name)
	if err != nil {
		return nil, err
	}
	features, err := read(FeaturesName)
	if err != nil {
		return nil, err
	}
	sums, dim := slices.Clone(own), f.dim()
	spread.Ranges(len(sums)/dim, time.Duration(len(sums)/dim)*f.features.Cost, func(first, end int) {
		const rowsAtOnce = 4096 // so that the bags take little memory
		for ; first < end; first += rowsAtOnce {
			f.bagsOfRows(first, min(first+rowsAtOnce, end)).AddTo(sums[first*dim:], features, dim)
		}
	})
	return sums, nil
}
