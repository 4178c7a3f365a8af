package arch

import (
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// SparePositions is how many more positions than MaxLen the paper's models have.
// They are never read, but they count in the divisor of HSTU's attention.
const SparePositions = 11

// paperDeviation is that of the paper's initial item vectors, and of most of HSTU's weights.
const paperDeviation = 0.02

// Block is one of a stack.
type Block interface {
	// Forward returns a row for each token or, given a selection with its own Attention, for those rows alone.
	Forward(b *graph.Builder, h *graph.Value, tokens layers.Tokens, wanted *layers.Selection) *graph.Value
}

func (n *Network) addBlocks(s Shape) {
	kinds := s.Kinds()
	for i := range s.Blocks {
		n.stack = append(n.stack, constructorOf(kinds[i%len(kinds)])(Declarer{Shape: s, Index: i, network: n, prefix: fmt.Sprintf("blocks.%d.", i)}))
	}
	n.widest = max(s.Dim, 4*s.Heads*s.HeadSize, 2*s.FeedForward)
	for _, linear := range n.Linears {
		n.widest = max(n.widest, linear.Weight.Shape()[0])
	}
}

// New declares a retrieval model of a valid shape, which turns a history into a unit vector.
func New(s Shape, items int) *Network {
	s = s.Resolved()
	n, kinds := &Network{}, s.Kinds()
	n.Items = n.newTable(items, s.Dim, paperDeviation)
	n.input = layers.Embedding{Scale: float32(math.Sqrt(float64(s.Dim))), Dropout: layers.Dropout{Rate: s.Dropout, Stream: inputStream}}
	if slices.ContainsFunc(kinds, func(kind string) bool { return kind != Transformer }) { // whose positions are rotary
		init := layers.XavierNormal(s.positions(), s.Dim)
		if kinds[0] == SASRec {
			init = layers.TruncatedNormal(1 / math.Sqrt(float64(s.Dim)))
		}
		n.input.Positions = n.add(layers.NewMatrix("positions.weight", layers.Width(s.positions()), layers.Width(s.Dim), init))
	}
	n.addBlocks(s)
	head := unitHead{dim: s.Dim}
	if kinds[(s.Blocks-1)%len(kinds)] == Transformer {
		head.norm = Declarer{Shape: s, network: n}.rmsNorm("final_norm")
	}
	n.Head = head
	return n
}
