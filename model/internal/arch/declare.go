package arch

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

// declarer adds the parameters of one block to a network.
type declarer struct {
	Config
	network *Network
	prefix  string // of the parameters' names
	index   int
}

// linear declares a layer that may run in FP8. It has a bias if there is an Init for one.
func (d declarer) linear(name string, out, in kernels.Heads, weight, bias layers.Init) *layers.Linear {
	linear := &layers.Linear{Weight: d.network.add(layers.NewMatrix(d.prefix+name+".weight", out, in, weight))}
	if bias != nil {
		linear.Bias = d.network.add(layers.NewPaddedVector(d.prefix+name+".bias", bias, out))
	}
	d.network.Linears = append(d.network.Linears, linear)
	return linear
}

func (d declarer) vector(name string, length int, init layers.Init) *layers.Param {
	return d.network.add(layers.NewVector(d.prefix+name, length, init))
}

func (d declarer) rmsNorm(name string) *layers.AffineNorm {
	return &layers.AffineNorm{Kind: kernels.RMSNorm, Eps: 1e-6, Weight: d.vector(name+".weight", d.Dim, layers.Constant(1))}
}

// dropout has a random stream of its own for each block and use, counted from 0.
func (d declarer) dropout(use int) layers.Dropout {
	return layers.Dropout{Rate: d.Dropout, Stream: uint32(firstBlockStream + use*maxBlocks + d.index)}
}

// heads is so many of the model's heads.
func (d declarer) heads(count int) kernels.Heads { return layers.PaddedHeads(count, d.HeadSize) }

// attend applies softmax attention under the tokens' mask, and with their cache if they have one.
func attend(b *graph.Builder, layer layers.SDPA, q, k, v *graph.Value, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
	in := wanted.Sequences(tokens.Sequences)
	return layer.Forward(b, q, k, v, layers.SDPAInputs{Schedule: in.Schedule, Keys: tokens.Keys, Cache: in.Cache, Remember: in.Remember})
}
