package layers

import (
	"cmp"
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// STU is the production layer of Meta's generative-recommenders, in five launches:
//
//	[u, v, q, k] = LN(x)·UVQKᵀ + bias
//	a = attention(q, k, v)
//	x + dropout([silu(u), a, silu(u) ∘ LN(a)])·Outputᵀ
type STU struct {
	InputNorm, OutputNorm AffineNorm
	UVQK, Output          Linear
	Attention             HSTU
}

// STUConfig is the shape of an STU.
type STUConfig struct {
	Dim, Heads, KeySize int
	ValueSize           int // 0 is KeySize
	// Divisor divides attention's sums. It is a constant, so that no sequence affects another.
	Divisor int
	Dropout Dropout
}

// NewSTU declares a layer, whose parameters' names start with prefix.
func NewSTU(prefix string, c STUConfig) *STU {
	c.ValueSize = cmp.Or(c.ValueSize, c.KeySize)
	dim, keys, values := Width(c.Dim), PaddedHeads(c.Heads, c.KeySize), PaddedHeads(c.Heads, c.ValueSize)
	uvqk, gated := axis{values, values, keys, keys}, axis{values, values, values}
	norm := func(name string, heads kernels.Heads) AffineNorm {
		return AffineNorm{
			Kind: kernels.LayerNorm, Eps: 1e-6, Heads: heads,
			Weight: NewPaddedVector(prefix+name+".weight", Constant(1), heads), Bias: NewPaddedVector(prefix+name+".bias", Constant(0), heads),
		}
	}
	matrix := func(name string, rows, cols axis) *Param {
		return &Param{Name: prefix + name + ".weight", rows: rows, cols: cols, init: XavierUniform(logical(cols), logical(rows))}
	}
	s := &STU{
		InputNorm:  norm("input_norm", dim),
		UVQK:       Linear{Weight: matrix("uvqk", uvqk, axis{dim}), Bias: NewPaddedVector(prefix+"uvqk.bias", Constant(0), uvqk...)},
		Attention:  HSTU{Heads: keys, ValueHeads: values, Alpha: float32(1 / math.Sqrt(float64(c.KeySize))), Scale: 1 / float32(c.Divisor)},
		OutputNorm: norm("output_norm", values),
		Output:     Linear{Weight: matrix("output", axis{dim}, gated)},
	}
	s.OutputNorm.Dropout = c.Dropout
	return s
}

// StartAsMean replaces Meta's initial values. With those, attention's weights have random signs, and the layer's
// output drowns its input. With these, all earlier rows weigh about alike, and the layer adds little to begin with.
func (s *STU) StartAsMean() {
	const score, gate, projection, output = 2, 1, 0.3, 0.1
	keys, values := s.Attention.Heads, s.Attention.ValueHeads
	part := func(heads kernels.Heads, value float64) []float32 {
		return slices.Repeat([]float32{float32(value)}, heads.Count*heads.Size)
	}
	qk := part(keys, math.Sqrt(score/math.Sqrt(float64(keys.Size))))
	s.UVQK.Bias.start = slices.Concat(part(values, gate), part(values, 0), qk, qk)
	for p, factor := range map[*Param]float64{s.UVQK.Weight: projection, s.Output.Weight: output} {
		p.init = Uniform(factor * math.Sqrt(6/float64(logical(p.rows)+logical(p.cols))))
	}
}

// Params lists the layer's parameters.
func (s *STU) Params() []*Param {
	return []*Param{s.InputNorm.Weight, s.InputNorm.Bias, s.UVQK.Weight, s.UVQK.Bias, s.OutputNorm.Weight, s.OutputNorm.Bias, s.Output.Weight}
}

// Forward returns the layer's output for each token or, given a selection with its own
// Attention, for those rows alone. The mask and any cache are those of the tokens' Sequences.
func (s *STU) Forward(b *graph.Builder, x *graph.Value, tokens Tokens, wanted *Selection) *graph.Value {
	keys, values := s.Attention.Heads.Cols(), s.Attention.ValueHeads.Cols()
	parts := b.Cut(s.UVQK.Forward(b, s.InputNorm.Forward(b, x, nil), nil), values, values, keys, keys)
	u, v, q, k := wanted.Gather(b, parts[0]), parts[1], wanted.Gather(b, parts[2]), parts[3]
	attended := s.Attention.Forward(b, q, k, v, wanted.Sequences(tokens.Sequences))
	return s.Output.Forward(b, s.OutputNorm.gated(b, attended, u, tokens.Keys, !s.Output.FP8), wanted.Gather(b, x))
}
