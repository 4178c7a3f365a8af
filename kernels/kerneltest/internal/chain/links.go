package chain

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type matrices = []reference.Matrix

// tight is the inverse of [rig.Spread].
func tight(m reference.Matrix, heads kernels.Heads) reference.Matrix {
	return reference.Generate(m.Rows, heads.Count*heads.Size, func(row, col int) float64 {
		return m.At(row, col/heads.Size*heads.Stride+col%heads.Size)
	})
}

type norm struct {
	kind                                              kernels.NormKind
	backward, affine, gate, dropout, residual, passes bool
	offCentre, vanishing                              bool // for a chain's first link
}

func (c norm) add(b *builder) {
	const eps = 1e-6
	heads, args := b.heads, kernels.Norm{Kind: c.kind, Eps: eps, Heads: b.heads, Live: b.live}
	host, x := reference.Norm{Kind: c.kind, Eps: float64(args.Eps)}, b.start
	if c.backward {
		x = b.Normal(b.rows.Live, heads.Count*heads.Size, 1)
	}
	for i := range x.Data {
		if c.offCentre {
			x.Data[i] = reference.BF16(100 + x.Data[i])
		} else if c.vanishing && i < len(x.Data)/2 {
			x.Data[i] = math.Ldexp(x.Data[i], -24)
		}
	}
	in, out := b.in(math.NaN()), b.output("Out", true)
	args.X, args.Out = in, out
	args.Gate, host.Gate = b.beside("Gate", c.gate, heads)
	args.Dropout, host.Dropout = b.dropout(c.dropout)
	host.Dropout.Heads = heads
	if c.backward {
		args.X, args.Out, host.X = b.Input("X", b.Float, b.rows, rig.Spread(x, heads, math.NaN())), kernels.Tensor{}, x
		residual, added := b.beside("Residual", c.residual, heads)
		op := kernels.NormBackward{Norm: args, DOut: in, Residual: residual, DX: out, DGate: b.output("DGate", c.gate)}
		b.link(op, c.passes, true, func(round reference.Rounding, in reference.Matrix) matrices {
			gradients := host.Backward(round, tight(in, heads), added)
			return matrices{rig.Spread(gradients.DX, heads, 0), rig.Spread(gradients.DGate, heads, 0)}
		}, out, op.DGate)
		return
	}
	var op kernels.Linkable = args
	weight, weights := b.terms("Weight", c.affine, heads)
	bias, biases := b.terms("Bias", c.affine && c.kind == kernels.LayerNorm, heads)
	if c.affine {
		op = kernels.AffineNorm{Kind: c.kind, Eps: eps, Heads: heads, X: in, Weight: weight, Bias: bias, Dropout: args.Dropout, Out: out, Live: b.live}
	}
	b.link(op, c.passes, false, func(round reference.Rounding, in reference.Matrix) matrices {
		if host.X = tight(in, heads); c.affine {
			return matrices{rig.Spread(reference.AffineNorm{Norm: host, Weight: weights, Bias: biases}.Forward(round), heads, 0)}
		}
		return matrices{rig.Spread(host.Forward(round), heads, 0)}
	}, out)
}

type product struct {
	out                                         kernels.Heads
	backward, bias, silu, pre, residual, passes bool
	residualIsInput                             bool // the input of the link before
}

func (c product) add(b *builder) {
	args, host := kernels.MatMul{A: b.in(0), Live: b.live}, reference.Epilogue{SiLU: c.silu}
	weights := b.Normal(c.out.Cols(), args.A.Cols, 1/math.Sqrt(float64(args.A.Cols)))
	if c.backward {
		args.Layout, args.B = kernels.NN, b.Constant("B", b.Float, weights.Transposed())
	} else {
		args.B = b.Constant("B", b.Float, weights)
	}
	b.heads = c.out
	args.C, args.Pre, args.SiLU = b.output("C", true), b.output("Pre", c.pre), c.silu
	args.Bias, host.Bias = b.terms("Bias", c.bias, plain(c.out.Cols()))
	args.Residual, host.Residual = b.beside("Residual", c.residual, plain(c.out.Cols()))
	if c.residualIsInput {
		args.Residual, host.Residual = b.first, b.start
	}
	b.link(args, c.passes, c.backward, func(round reference.Rounding, in reference.Matrix) matrices {
		result := host.Apply(round, reference.Product(in, weights))
		return matrices{result.Out, result.Pre}
	}, args.C, args.Pre)
}

// activate is dropout, a ReLU, or both.
type activate struct{ relu, dropout, residual, passes bool }

func (c activate) add(b *builder) {
	args, host := kernels.Activate{X: b.in(0), Out: b.output("Out", true), Live: b.live}, reference.Activate{}
	if c.relu {
		args.Function, host.Function = kernels.ReLU, kernels.ReLU
	}
	args.Dropout, host.Dropout = b.dropout(c.dropout)
	args.Residual, host.Residual = b.beside("Residual", c.residual, plain(args.X.Cols))
	b.link(args, c.passes, false, func(round reference.Rounding, in reference.Matrix) matrices {
		host.X = in
		return matrices{host.Forward(round)}
	}, args.Out)
}

type swiGLU struct{ passes bool }

func (c swiGLU) add(b *builder) {
	args := kernels.Activate{Function: kernels.SiLU, X: b.in(0), Out: b.output("Out", true), Live: b.live}
	var gate reference.Matrix
	args.Gate, gate = b.beside("Gate", true, plain(args.X.Cols))
	b.link(args, c.passes, false, func(round reference.Rounding, in reference.Matrix) matrices {
		return matrices{reference.Activate{Function: kernels.SiLU, X: in, Gate: gate}.Forward(round)}
	}, args.Out)
}

type siluBackward struct{ passes bool }

func (c siluBackward) add(b *builder) {
	args := kernels.SiLUBackward{DOut: b.in(0), DPre: b.output("DPre", true), Live: b.live}
	var pre reference.Matrix
	args.Pre, pre = b.beside("Pre", true, plain(args.DOut.Cols))
	b.link(args, c.passes, true, func(round reference.Rounding, in reference.Matrix) matrices {
		return matrices{reference.SiLUBackward(round, pre, in)}
	}, args.DPre)
}
