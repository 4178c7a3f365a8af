package arch

import (
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// FirstItemRow is the row of item 0 in the item table. The row before it is padding.
const FirstItemRow = 1

// The streams of random numbers; the blocks use those from firstBlockStream on.
const (
	NegativesStream = iota
	inputStream
	firstBlockStream
)

// UnitNorm makes the vectors of users and of items, whose dot product is a score.
var UnitNorm = layers.Norm{Kind: kernels.UnitNorm, Eps: 1e-6}

// Network is a model's layers. Its parameters have no memory until they are loaded.
type Network struct {
	Params  []*layers.Param  // all of them, in a fixed order
	Items   *layers.Param    // the item table
	Linears []*layers.Linear // those that may run in FP8
	// Encode returns a unit vector for each token or, given a selection, for those rows alone.
	Encode func(b *graph.Builder, tokens layers.Tokens, wanted *layers.Selection) *graph.Value
}

// New declares the network of a valid configuration of a retrieval model.
func New(c Config, items int) *Network {
	return newRetriever(Resolved(c), FirstItemRow+items)
}

// LayerName is the name of a linear layer, such as "blocks.0.uvqk".
func LayerName(linear *layers.Linear) string {
	return strings.TrimSuffix(linear.Weight.Name, ".weight")
}

// ChooseFP8 turns FP8 on in the linear layers that gain from it or, with force, in
// all. It reports whether any layer is then FP8.
func (n *Network) ChooseFP8(training, force bool) (some bool) {
	for _, linear := range n.Linears {
		linear.FP8 = linear.FP8 || force || linear.GainsFromFP8(training)
		some = some || linear.FP8
	}
	return some
}

// IsFP8 reports whether p is the weight of an FP8 layer.
func (n *Network) IsFP8(p *layers.Param) bool {
	for _, linear := range n.Linears {
		if linear.Weight == p {
			return linear.FP8
		}
	}
	return false
}

func (n *Network) add(p *layers.Param) *layers.Param {
	n.Params = append(n.Params, p)
	return p
}
