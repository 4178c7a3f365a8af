package arch

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// Ranker is the architecture that predicts what a user would do with each candidate. Its blocks are STU layers.
const Ranker = "ranker"

// The places in a ranker's [layers.Tokens.Features].
const (
	ActionFeature = iota
	GapFeature
	FirstContextFeature
)

// The rows of the action table.
const (
	CandidateRow = iota
	NoActionRow  // of an event whose action is not given
	FirstActionRow
)

// The rows of the gap table: one for a row with no event before it, then one for each half of an octave of seconds.
const (
	NoGapRow = 0
	gapRows  = 64
)

// GapRow is the row for so many seconds since the event before. It uses only integers, so that all machines agree.
func GapRow(seconds int64) int32 {
	shifted := uint64(max(seconds, 0)) + 2
	octave := bits.Len64(shifted) - 2
	return int32(min(NoGapRow+1+2*octave+int(shifted>>octave&1), gapRows-1))
}

// NewRanker declares the network of a valid configuration. Its Encode returns
// a row's output for each task, in F32, to be read by [Task.Predict].
func NewRanker(c Config, items int, signals *Signals) *Network {
	c = Resolved(c)
	n, dim, scale := &Network{}, layers.Width(c.Dim), math.Sqrt(float64(c.Dim))
	table := func(name string, rows int, deviation float64) *layers.Param {
		return n.add(layers.NewMatrix(name+".weight", layers.Width(rows), dim, layers.TruncatedNormal(deviation)))
	}
	// An item or a context starts near zero, so that one that is seldom trained says little.
	const quiet, loud = paperDeviation / 20, 0.2
	n.Items = table("items", FirstItemRow+items, quiet)
	input := layers.Embedding{
		Items: n.Items, Positions: table("positions", c.MaxLen+1, quiet), Scale: float32(scale), Dropout: layers.Dropout{Rate: c.Dropout, Stream: inputStream},
	}
	features := []*layers.Param{ActionFeature: table("actions", FirstActionRow+len(signals.Actions), loud), GapFeature: table("gaps", gapRows, quiet)}
	for i, context := range signals.Contexts {
		features = append(features, table(fmt.Sprint("contexts.", i), max(len(context.Values), 1), quiet))
	}
	stack := n.newBlocks(c, kindsOf(c))

	head := declarer{Config: c, network: n, prefix: "head."}
	norm := head.rmsNorm("norm")
	hidden := head.linear("hidden", layers.Width(c.FeedForward), dim, layers.XavierUniform(c.Dim, c.FeedForward), layers.Constant(0))
	hidden.SiLU = true
	readout := n.add(layers.NewMatrix("head.tasks.weight", layers.Width(len(signals.Tasks)), layers.Width(c.FeedForward), layers.Normal(loud/2)))

	n.Encode = func(b *graph.Builder, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
		h := stack.forward(b, addFeatures(b, input.Forward(b, tokens), features, tokens), tokens, wanted)
		return layers.Readout(b, hidden.Forward(b, norm.Forward(b, h, nil), nil), readout)
	}
	return n
}

// addFeatures adds each table's row to h. An embedding looks up two tables in a launch.
func addFeatures(b *graph.Builder, h *graph.Value, tables []*layers.Param, tokens layers.Tokens) *graph.Value {
	for i := 0; i < len(tables); i += 2 {
		pair, ids := layers.Embedding{Items: tables[i], Scale: 1}, layers.Tokens{Live: tokens.Live, Items: tokens.Features[i]}
		if i+1 < len(tables) {
			pair.Positions, ids.Positions = tables[i+1], tokens.Features[i+1]
		}
		h = layers.Activation{Function: kernels.Identity}.Forward(b, pair.Forward(b, ids), nil, h, nil)
	}
	return h
}
