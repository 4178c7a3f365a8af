package arch

import (
	"strings"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// The streams of random numbers; the blocks use those from firstBlockStream on.
const (
	NegativesStream = iota
	inputStream
	firstBlockStream
)

// Network is a model's layers. Its parameters have no memory until they are loaded.
type Network struct {
	Params  []*layers.Param  // all of them, in a fixed order
	Linears []*layers.Linear // those that may run in FP8
	Items   ItemEncoder
	Head    Head

	input    layers.Embedding
	features []*layers.Param // a table for each of the tokens' Features
	stack    []Block
	widest   int
}

// Encode returns the head's output for each token or, given a selection, for those rows alone.
func (n *Network) Encode(b *graph.Builder, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
	h := addFeatures(b, n.Items.Embed(b, n.input, tokens), n.features, tokens)
	for i, block := range n.stack {
		if i == len(n.stack)-1 && wanted != nil && wanted.Attention != nil {
			return n.Head.Forward(b, block.Forward(b, h, tokens, wanted))
		}
		h = block.Forward(b, h, tokens, nil)
	}
	return n.Head.Forward(b, wanted.Gather(b, h))
}

// WidestRow bounds the columns of any activation.
func (n *Network) WidestRow() int { return n.widest }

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
