package arch

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// Declarer adds the parameters of one block to a network.
type Declarer struct {
	Shape
	Index   int // of the block
	network *Network
	prefix  string // of the parameters' names
}

// Linear declares a layer that may run in FP8. It has a bias if there is an Init for one.
func (d Declarer) Linear(name string, out, in kernels.Heads, weight, bias layers.Init) *layers.Linear {
	linear := &layers.Linear{Weight: d.Param(layers.NewMatrix(name+".weight", out, in, weight))}
	if bias != nil {
		linear.Bias = d.Param(layers.NewPaddedVector(name+".bias", bias, out))
	}
	d.network.Linears = append(d.network.Linears, linear)
	return linear
}

// Param adds a parameter, and puts the block's prefix before its name.
func (d Declarer) Param(p *layers.Param) *layers.Param {
	p.Name = d.prefix + p.Name
	return d.network.add(p)
}

// Vector declares a parameter of one row.
func (d Declarer) Vector(name string, length int, init layers.Init) *layers.Param {
	return d.Param(layers.NewVector(name, length, init))
}

func (d Declarer) rmsNorm(name string) *layers.AffineNorm {
	return &layers.AffineNorm{Kind: kernels.RMSNorm, Eps: 1e-6, Weight: d.Vector(name+".weight", d.Dim, layers.Constant(1))}
}

// DropoutFor has a random stream of its own for each block and use, counted from 0.
func (d Declarer) DropoutFor(use int) layers.Dropout {
	return layers.Dropout{Rate: d.Dropout, Stream: uint32(firstBlockStream + use*MaxBlocks + d.Index)}
}

// heads is so many of the model's heads.
func (d Declarer) heads(count int) kernels.Heads { return layers.PaddedHeads(count, d.HeadSize) }

// attend applies softmax attention under the tokens' mask, and with their cache if they have one.
func attend(b *graph.Builder, layer layers.SDPA, q, k, v *graph.Value, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
	tokens.Sequences = wanted.Sequences(tokens.Sequences)
	return layer.Forward(b, q, k, v, tokens.SDPAInputs())
}
