package arch

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// SparePositions is how many more positions than MaxLen the paper's models have.
// They are never read, but they count in the divisor of attention.
const SparePositions = 11

// fewRows is the most rows that cost less to carry through the end of the last
// block than to drop before it, which takes two more launches.
const fewRows = 1024

// hstu is the model of "Actions Speak Louder than Words" (Zhai et al., 2024).
type hstu struct {
	embedding layers.Embedding
	blocks    []hstuBlock
}

type hstuBlock struct {
	inputNorm, outputNorm layers.Norm
	uvqk, output          *layers.Linear
	attention             layers.HSTU
}

func newHSTU(c Config, tableRows int) *Network {
	const deviation, eps = 0.02, 1e-6
	positions, dim, heads := c.MaxLen+SparePositions, layers.Width(c.Dim), paddedHeads(c)
	channels := float64(c.Heads * c.HeadSize)

	n := &Network{}
	n.Items = n.add(layers.NewMatrix("items.weight", layers.Width(tableRows), dim, layers.TruncatedNormal(deviation)))
	m := &hstu{embedding: layers.Embedding{
		Items:     n.Items,
		Positions: n.add(layers.NewMatrix("positions.weight", layers.Width(positions), dim, layers.Normal(math.Sqrt(2/float64(positions+c.Dim))))),
		Scale:     float32(math.Sqrt(float64(c.Dim))),
		Dropout:   layers.Dropout{Rate: c.Dropout, Stream: inputStream},
	}}
	for i := range c.Blocks {
		name := fmt.Sprintf("blocks.%d.", i)
		block := hstuBlock{
			inputNorm: layers.Norm{Kind: kernels.LayerNorm, Eps: eps},
			uvqk: &layers.Linear{
				Weight: n.add(layers.NewMatrix(name+"uvqk.weight", layers.PaddedHeads(4*c.Heads, c.HeadSize), dim, layers.Normal(deviation))),
				SiLU:   true,
			},
			attention: layers.HSTU{
				Heads: heads, Alpha: 1, Scale: 1 / float32(positions),
				PositionBias: n.add(layers.NewVector(name+"position_bias", 2*positions-1, layers.Normal(deviation))),
				TimeBias:     n.add(layers.NewVector(name+"time_bias", kernels.TimeBuckets, layers.Normal(deviation))),
			},
			outputNorm: layers.Norm{
				Kind: kernels.LayerNorm, Eps: eps, Heads: heads,
				Dropout: layers.Dropout{Rate: c.Dropout, Stream: firstBlockStream + uint32(i)},
			},
			output: &layers.Linear{
				Weight: n.add(layers.NewMatrix(name+"output.weight", dim, heads, layers.Uniform(math.Sqrt(6/(channels+float64(c.Dim)))))),
				Bias:   n.add(layers.NewVector(name+"output.bias", c.Dim, layers.Uniform(1/math.Sqrt(channels)))),
			},
		}
		m.blocks = append(m.blocks, block)
		n.Linears = append(n.Linears, block.uvqk, block.output)
	}
	n.Encode = m.encode
	return n
}

func (m *hstu) encode(b *graph.Builder, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
	h := m.embedding.Forward(b, tokens)
	for i, block := range m.blocks {
		parts := b.Split(block.uvqk.Forward(b, block.inputNorm.Forward(b, h, nil, nil), nil), 4)
		u, v, q, k := parts[0], parts[1], parts[2], parts[3]
		attended := block.attention.Forward(b, q, k, v, tokens.Sequences)
		if wanted != nil && i == len(m.blocks)-1 && h.Rows > fewRows {
			h, u, attended, wanted = wanted.Gather(b, h), wanted.Gather(b, u), wanted.Gather(b, attended), nil
		}
		h = block.output.Forward(b, block.outputNorm.Forward(b, attended, u, tokens.Keys), h)
	}
	if wanted != nil {
		h = wanted.Gather(b, h)
	}
	return UnitNorm.Forward(b, h, nil, nil).Value
}
