package arch

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// sasrecBlock is that of "Self-Attentive Sequential Recommendation" (Kang and McAuley, 2018),
// as Meta's generative-recommenders has it.
type sasrecBlock struct {
	norm                        layers.Norm
	query, kv, output, up, down *layers.Linear
	attention                   layers.SDPA
	relu                        layers.Activation
	dropout                     layers.Dropout
}

func newSASRecBlock(d Declarer) Block {
	dim, hidden, heads, channels := layers.Width(d.Dim), layers.Width(d.FeedForward), d.heads(d.Heads), d.Heads*d.HeadSize
	// Meta's code draws the weights of q, k and v as one matrix.
	packed, feedForward, zero := layers.XavierNormal(d.Dim, 3*channels), layers.XavierNormal(d.Dim, d.FeedForward), layers.Constant(0)
	return &sasrecBlock{
		norm:      layers.Norm{Kind: kernels.LayerNorm, Eps: 1e-8},
		query:     d.Linear("query", heads, dim, packed, zero),
		kv:        d.Linear("kv", d.heads(2*d.Heads), dim, packed, zero),
		attention: layers.SDPA{Heads: heads, Dropout: d.DropoutFor(0)},
		output:    d.Linear("output", dim, heads, layers.XavierNormal(channels, d.Dim), zero),
		up:        d.Linear("up", hidden, dim, feedForward, defaultBias(d.Dim)),
		relu:      layers.Activation{Function: kernels.ReLU, Dropout: d.DropoutFor(1)},
		down:      d.Linear("down", dim, hidden, feedForward, defaultBias(d.FeedForward)),
		dropout:   d.DropoutFor(2),
	}
}

// Forward takes keys and values from h before its norm, and both residuals after theirs.
func (m *sasrecBlock) Forward(b *graph.Builder, h *graph.Value, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
	kv := b.Split(m.kv.Forward(b, layers.Operand{Value: h}, nil), 2)
	z := m.norm.Forward(b, wanted.Gather(b, h), nil, nil)
	attended := attend(b, m.attention, m.query.Forward(b, z, nil), kv[0], kv[1], tokens, wanted)
	w := m.norm.Forward(b, m.output.Forward(b, layers.Operand{Value: attended}, z.Value), nil, nil)
	hidden := m.relu.Forward(b, m.up.Forward(b, w, nil), nil, nil, tokens.Keys)
	return m.down.ForwardDropped(b, layers.Operand{Value: hidden}, w.Value, m.dropout, tokens.Keys)
}
