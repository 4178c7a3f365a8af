package arch

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// The kinds of block. An architecture is one of them, or several joined by "+", which the blocks take in turn.
const (
	HSTU        = "hstu"
	SASRec      = "sasrec"
	STU         = "stu"
	Transformer = "transformer"
)

var blockKinds = map[string]func(declarer) block{
	HSTU:        newHSTUBlock,
	SASRec:      newSASRecBlock,
	STU:         newSTUBlock,
	Transformer: newTransformerBlock,
}

// SparePositions is how many more positions than MaxLen the paper's models have.
// They are never read, but they count in the divisor of HSTU's attention.
const SparePositions = 11

// paperDeviation is that of the paper's initial item vectors, and of most of HSTU's weights.
const paperDeviation = 0.02

// block is one of a stack.
type block interface {
	// Forward returns a row for each token or, given a selection with its own Attention, for those rows alone.
	Forward(b *graph.Builder, h *graph.Value, tokens layers.Tokens, wanted *layers.Selection) *graph.Value
}

// blocks are applied in order.
type blocks []block

func (n *Network) newBlocks(c Config, kinds []string) (all blocks) {
	for i := range c.Blocks {
		all = append(all, blockKinds[kinds[i%len(kinds)]](declarer{c, n, fmt.Sprintf("blocks.%d.", i), i}))
	}
	return all
}

// forward returns a row for each token or, given a selection, for those rows alone.
func (all blocks) forward(b *graph.Builder, h *graph.Value, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
	for i, block := range all {
		if i == len(all)-1 && wanted != nil && wanted.Attention != nil {
			return block.Forward(b, h, tokens, wanted)
		}
		h = block.Forward(b, h, tokens, nil)
	}
	return wanted.Gather(b, h)
}

// newRetriever declares a model that turns a history into a unit vector, to be compared with those of items.
func newRetriever(c Config, tableRows int) *Network {
	n, kinds, dim := &Network{}, kindsOf(c), layers.Width(c.Dim)
	n.Items = n.add(layers.NewMatrix("items.weight", layers.Width(tableRows), dim, layers.TruncatedNormal(paperDeviation)))
	embedding := layers.Embedding{Items: n.Items, Scale: float32(math.Sqrt(float64(c.Dim))), Dropout: layers.Dropout{Rate: c.Dropout, Stream: inputStream}}
	if slices.ContainsFunc(kinds, func(kind string) bool { return kind != Transformer }) { // whose positions are rotary
		init := layers.XavierNormal(positions(c), c.Dim)
		if kinds[0] == SASRec {
			init = layers.TruncatedNormal(1 / math.Sqrt(float64(c.Dim)))
		}
		embedding.Positions = n.add(layers.NewMatrix("positions.weight", layers.Width(positions(c)), dim, init))
	}
	stack := n.newBlocks(c, kinds)
	var finalNorm *layers.AffineNorm
	if kinds[(c.Blocks-1)%len(kinds)] == Transformer {
		finalNorm = declarer{Config: c, network: n}.rmsNorm("final_norm")
	}
	n.Encode = func(b *graph.Builder, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
		h := stack.forward(b, embedding.Forward(b, tokens), tokens, wanted)
		if finalNorm != nil {
			h = finalNorm.Forward(b, h, nil).Value
		}
		return UnitNorm.Forward(b, h, nil, nil).Value
	}
	return n
}

func kindsOf(c Config) []string {
	if c.Architecture == Ranker {
		return []string{STU}
	}
	return strings.Split(c.Architecture, "+")
}

func hasBlock(c Config, kind string) bool { return slices.Contains(kindsOf(c), kind) }

func positions(c Config) int { return c.MaxLen + SparePositions }

// ReadsTimes reports whether a model's answers depend on when events happened, beyond their order.
func ReadsTimes(c Config) bool { return hasBlock(c, HSTU) || c.Architecture == Ranker }

// WidestRow bounds the columns of any activation.
func WidestRow(c Config) int {
	c = Resolved(c)
	return max(c.Dim, 4*c.Heads*c.HeadSize, 2*c.FeedForward)
}
