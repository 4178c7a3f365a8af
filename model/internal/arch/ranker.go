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

// RankerSizes are the numbers of a ranker's actions, of each context's values, and of its tasks.
type RankerSizes struct {
	Actions  int
	Contexts []int
	Tasks    int
	Corrects bool // whether it adds to a retriever's scores, and so starts from outputs of 0
}

// NewRanker declares a ranker of a valid shape, whose head is a [Predictor].
func NewRanker(s Shape, items int, sizes RankerSizes) *Network {
	s = s.Resolved()
	n, dim := &Network{}, layers.Width(s.Dim)
	table := func(name string, rows int, deviation float64) *layers.Param {
		return n.add(layers.NewMatrix(name+".weight", layers.Width(rows), dim, layers.TruncatedNormal(deviation)))
	}
	// An item or a context starts near zero, so that one that is seldom trained says little.
	const quiet, loud = paperDeviation / 20, 0.2
	n.Items = n.newTable(items, s.Dim, quiet)
	n.input = layers.Embedding{
		Positions: table("positions", s.MaxLen+1, quiet), Scale: float32(math.Sqrt(float64(s.Dim))), Dropout: layers.Dropout{Rate: s.Dropout, Stream: inputStream},
	}
	n.features = []*layers.Param{ActionFeature: table("actions", FirstActionRow+sizes.Actions, loud), GapFeature: table("gaps", gapRows, quiet)}
	for i, values := range sizes.Contexts {
		n.features = append(n.features, table(fmt.Sprint("contexts.", i), max(values, 1), quiet))
	}
	n.addBlocks(s)

	readout := layers.Normal(loud / 2)
	if sizes.Corrects {
		readout = layers.Constant(0)
	}
	d := Declarer{Shape: s, network: n, prefix: "head."}
	head := taskHead{
		norm:    d.rmsNorm("norm"),
		hidden:  d.Linear("hidden", layers.Width(s.FeedForward), dim, layers.XavierUniform(s.Dim, s.FeedForward), layers.Constant(0)),
		readout: n.add(layers.NewMatrix("head.tasks.weight", layers.Width(sizes.Tasks), layers.Width(s.FeedForward), readout)),
	}
	head.hidden.SiLU = true
	n.Head = head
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
