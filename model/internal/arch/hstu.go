package arch

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// hstuBlock is that of "Actions Speak Louder than Words" (Zhai et al., 2024).
type hstuBlock struct {
	inputNorm, outputNorm layers.Norm
	uvqk, output          *layers.Linear
	attention             layers.HSTU
}

func newHSTUBlock(d Declarer) Block {
	const eps = 1e-6
	dim, heads, channels, small := layers.Width(d.Dim), d.heads(d.Heads), d.Heads*d.HeadSize, layers.Normal(paperDeviation)
	m := &hstuBlock{
		inputNorm: layers.Norm{Kind: kernels.LayerNorm, Eps: eps},
		uvqk:      d.Linear("uvqk", d.heads(4*d.Heads), dim, small, nil),
		attention: layers.HSTU{
			Heads: heads, Alpha: 1, Scale: 1 / float32(d.positions()),
			PositionBias: d.Vector("position_bias", 2*d.positions()-1, small),
			TimeBias:     d.Vector("time_bias", kernels.TimeBuckets, small),
		},
		outputNorm: layers.Norm{Kind: kernels.LayerNorm, Eps: eps, Heads: heads, Dropout: d.DropoutFor(0)},
		output:     d.Linear("output", dim, heads, layers.XavierUniform(channels, d.Dim), defaultBias(channels)),
	}
	m.uvqk.SiLU = true
	return m
}

// defaultBias is PyTorch's for a linear layer of so many inputs.
func defaultBias(inputs int) layers.Init { return layers.Uniform(1 / math.Sqrt(float64(inputs))) }

func (m *hstuBlock) Forward(b *graph.Builder, h *graph.Value, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
	parts := b.Split(m.uvqk.Forward(b, m.inputNorm.Forward(b, h, nil, nil), nil), 4)
	u, v, q, k := wanted.Gather(b, parts[0]), parts[1], wanted.Gather(b, parts[2]), parts[3]
	attended := m.attention.Forward(b, q, k, v, wanted.Sequences(tokens.Sequences))
	return m.output.Forward(b, m.outputNorm.Forward(b, attended, u, tokens.Keys), wanted.Gather(b, h))
}
