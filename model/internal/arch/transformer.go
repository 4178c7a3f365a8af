package arch

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

const rotaryBase = 10000

// transformerBlock is pre-norm, with RMSNorm, rotary positions, grouped-query attention and SwiGLU.
type transformerBlock struct {
	attentionNorm, feedForwardNorm       *layers.AffineNorm
	qkv, output, gateUp, down            *layers.Linear
	rotary                               layers.Rotary
	attention                            layers.SDPA
	attentionDropout, feedForwardDropout layers.Dropout
}

func newTransformerBlock(d Declarer) Block {
	dim, heads, small := layers.Width(d.Dim), d.heads(d.Heads), layers.Normal(paperDeviation)
	// What all the blocks add to the residual starts as large in a deep stack as in a shallow one.
	smaller := layers.Normal(paperDeviation / math.Sqrt(float64(2*d.Blocks)))
	return &transformerBlock{
		attentionNorm:    d.rmsNorm("attention_norm"),
		qkv:              d.Linear("qkv", d.heads(d.Heads+2*d.KeyHeads), dim, small, nil),
		rotary:           layers.Rotary{Heads: d.heads(d.Heads + d.KeyHeads), Base: rotaryBase},
		attention:        layers.SDPA{Heads: heads, KeyHeads: d.KeyHeads},
		output:           d.Linear("output", dim, heads, smaller, nil),
		attentionDropout: d.DropoutFor(0),

		feedForwardNorm:    d.rmsNorm("feed_forward_norm"),
		gateUp:             d.Linear("gate_up", layers.Width(2*d.FeedForward), dim, small, nil),
		down:               d.Linear("down", dim, layers.Width(d.FeedForward), smaller, nil),
		feedForwardDropout: d.DropoutFor(1),
	}
}

func (m *transformerBlock) Forward(b *graph.Builder, h *graph.Value, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
	queryCols, keyCols := m.attention.Heads.Cols(), m.attention.KeyHeads*m.attention.Heads.Stride
	projected := b.Cut(m.qkv.Forward(b, m.attentionNorm.Forward(b, h, nil), nil), queryCols+keyCols, keyCols)
	qk, v := b.Cut(m.rotary.Forward(b, projected[0], tokens.Positions), queryCols, keyCols), projected[1]
	attended := attend(b, m.attention, wanted.Gather(b, qk[0]), qk[1], v, tokens, wanted)
	h = m.output.ForwardDropped(b, layers.Operand{Value: attended}, wanted.Gather(b, h), m.attentionDropout, tokens.Keys)

	gateUp := b.Split(m.gateUp.Forward(b, m.feedForwardNorm.Forward(b, h, nil), nil), 2)
	hidden := layers.Activation{Function: kernels.SiLU}.Forward(b, gateUp[0], gateUp[1], nil, nil)
	return m.down.ForwardDropped(b, layers.Operand{Value: hidden}, h, m.feedForwardDropout, tokens.Keys)
}
