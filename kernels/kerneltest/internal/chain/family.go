// Package chain holds the cases of chains.
package chain

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "Chain", Cases: forwardCases},
		{Name: "ChainOfManyRows", Cases: tallCases},
		{Name: "ChainBackward", Cases: backwardCases},
		{Name: "ChainFromAttention", Cases: attentionCases},
		{Name: "ChainOfBlocks", Cases: stackCases},
		{Name: "ChainOfSums", Cases: sumCases},
	},
	Deterministic: func(l *rig.List) {
		l.Add("ChainOfSums", sumCase{rig.Whole(4000), [][2]int{{72, 50}, {50, 72}}}.run)
		l.Add("ChainOfBlocks", stack{attention: attention{lengths: []int{90, 40}, bias: true}, blocks: 3, dim: 70, heads: rig.TightHeads(6, 32)}.chain().run, rig.Replayed)
		l.Add("ChainOfManyRows", chainCase{rig.Partial(300, 8600), plain(40), hstuForward(140, plain(40), false)}.run)
		l.Add("ChainBackward", chainCase{rig.Whole(2000), plain(800), hstuBackward(200, plain(200))}.run)
	},
}

func plain(cols int) kernels.Heads { return rig.TightHeads(1, cols) }

// hstuForward is all that lies between two attentions. With keep, it also stores what the backward pass reads.
func hstuForward(dim int, heads kernels.Heads, keep bool) []link {
	return []link{
		norm{gate: true, dropout: keep, passes: !keep}, product{out: plain(dim), bias: true, residual: true},
		norm{passes: !keep}, product{out: plain(4 * heads.Cols()), silu: true, pre: keep},
	}
}

func hstuBackward(dim int, heads kernels.Heads) []link {
	return []link{
		siluBackward{}, product{backward: true, out: plain(dim), passes: true}, norm{backward: true, residual: true},
		product{backward: true, out: heads, passes: true}, norm{backward: true, gate: true, dropout: true},
	}
}

// eachBlock calls add with a block of every width that has a kernel of its own, and with each edge of the rows.
func eachBlock(add func(rows rig.Extent, dim int, heads kernels.Heads, variants ...rig.Variant)) {
	small := rig.PaddedHeads(2, 25)
	add(rig.Partial(150, 300), 50, small, rig.EveryVariant...)
	for _, dim := range []int{32, 64, 128, 192, 256} {
		add(rig.Partial(137, 280), dim, rig.TightHeads(dim/32, 32), rig.Replayed)
	}
	add(rig.Whole(33), 250, rig.PaddedHeads(1, 20))
	add(rig.Whole(33), 9, rig.PaddedHeads(3, 50))
	add(rig.Whole(20), 257, small)
	add(rig.Whole(20), 50, rig.PaddedHeads(5, 50))
	for _, rows := range append(rig.LiveExtents, rig.Partial(200, 9000)) {
		add(rows, 70, small)
	}
}

func forwardCases(l *rig.List) {
	add := adder(l)
	eachBlock(func(rows rig.Extent, dim int, heads kernels.Heads, variants ...rig.Variant) {
		add(chainCase{rows, heads, hstuForward(dim, heads, len(l.Cases)%2 == 0)}, variants...)
	})
	add(chainCase{rig.Partial(530, 8600), rig.PaddedHeads(3, 45), hstuForward(37, rig.PaddedHeads(1, 70), true)}, rig.Replayed)
	add(chainCase{rig.Partial(60, 8600), plain(131), []link{norm{affine: true}, product{out: plain(264), bias: true}}})
	usual := rig.UsualShape.Rows
	add(chainCase{usual, plain(50), []link{norm{offCentre: true}, product{out: plain(1)}}})
	add(chainCase{usual, plain(50), []link{norm{kind: kernels.UnitNorm, vanishing: true}, product{out: plain(77), bias: true}}})
	add(chainCase{usual, plain(50), []link{norm{}, product{out: plain(50), residualIsInput: true}, norm{}}})
	add(chainCase{rig.Whole(20), plain(4000), []link{swiGLU{}, product{out: plain(40), residual: true}, norm{}}})
	for range 6 * rig.RandomCases {
		c := chainCase{rows: l.AnyExtent(200), in: anyRow(l)}
		if l.UpTo(4) == 1 {
			c.links = append(c.links, swiGLU{l.Coin()})
		}
		for range 1 + l.UpTo(2) {
			if l.UpTo(4) > 1 && len(c.links) != 1 {
				n := norm{kind: rig.Pick(l, kernels.LayerNorm, kernels.UnitNorm, kernels.RMSNorm), dropout: l.Coin(), passes: l.Coin()}
				n.affine = n.kind == kernels.RMSNorm || n.kind == kernels.LayerNorm && l.Coin()
				n.gate = !n.affine && l.Coin()
				c.links = append(c.links, n)
			}
			p := product{out: anyRow(l), bias: l.Coin(), residual: l.Coin(), silu: l.UpTo(4) == 1, passes: l.Coin()}
			p.pre = p.silu && l.Coin()
			if l.UpTo(4) > 1 {
				c.links = append(c.links, p)
			} else {
				c.links = append(c.links, product{out: p.out, bias: p.bias, passes: true}, activate{relu: l.Coin(), dropout: true, residual: p.residual, passes: p.passes})
			}
		}
		add(c, rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
	}
}

// tallCases keep nothing for a backward pass. Many such rows have kernels of their own.
func tallCases(l *rig.List) {
	add := adder(l)
	for _, c := range []struct {
		dim   int
		heads kernels.Heads
	}{{50, rig.PaddedHeads(2, 9)}, {100, plain(35)}, {131, rig.PaddedHeads(1, 70)}} {
		add(chainCase{rig.Partial(570, 8600), c.heads, hstuForward(c.dim, c.heads, false)}, rig.Replayed)
		add(chainCase{rig.Partial(0, 200), c.heads, hstuForward(c.dim, c.heads, false)})
	}
	add(chainCase{rig.Whole(130), plain(256), hstuForward(256, plain(256), false)})
	add(chainCase{rig.Whole(130), plain(50), []link{norm{offCentre: true, passes: true}, product{out: plain(2047), bias: true}}})
	for range 4 * rig.RandomCases {
		anyNorm := func() link {
			return norm{kind: rig.Pick(l, kernels.LayerNorm, kernels.UnitNorm), gate: l.Coin(), passes: true}
		}
		c := chainCase{rig.Partial(l.UpTo(330), 330), anyRow(l), []link{anyNorm()}}
		if l.UpTo(4) > 1 {
			c.links = append(c.links, product{out: anyRow(l), bias: l.Coin(), residual: l.Coin(), passes: l.Coin()})
			if l.UpTo(4) > 1 {
				c.links = append(c.links, anyNorm())
			}
		}
		c.links = append(c.links, product{out: anyRow(l), bias: l.Coin(), silu: l.Coin(), residual: l.UpTo(4) == 1})
		add(c, rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
	}
}

func backwardCases(l *rig.List) {
	add := adder(l)
	eachBlock(func(rows rig.Extent, dim int, heads kernels.Heads, variants ...rig.Variant) {
		add(chainCase{rows, plain(4 * heads.Cols()), hstuBackward(dim, heads)}, variants...)
	})
	add(chainCase{rig.UsualShape.Rows, plain(50), []link{norm{backward: true, kind: kernels.UnitNorm, vanishing: true}, product{backward: true, out: plain(64)}}})
	for range 4 * rig.RandomCases {
		c := chainCase{rows: l.AnyExtent(200), in: anyRow(l)}
		if l.Coin() {
			c.links = append(c.links, siluBackward{l.Coin()})
		}
		for range l.UpTo(3) {
			if l.UpTo(4) > 1 {
				c.links = append(c.links, product{backward: true, out: anyRow(l), residual: l.Coin(), passes: l.Coin()})
			}
			kind := rig.Pick(l, kernels.LayerNorm, kernels.UnitNorm)
			c.links = append(c.links, norm{backward: true, kind: kind, gate: l.Coin(), dropout: l.Coin(), residual: l.Coin(), passes: l.Coin()})
		}
		add(c, rig.Pick(l, rig.Padded, rig.View, rig.Replayed))
	}
}

func adder(l *rig.List) func(chainCase, ...rig.Variant) {
	return func(c chainCase, variants ...rig.Variant) {
		l.Add(fmt.Sprintf("%d,R%v,%s,%dlinks", len(l.Cases), c.rows, rig.HeadsName(c.in), len(c.links)), c.run, variants...)
	}
}

// anyRow is mostly narrow enough to be fused.
func anyRow(l *rig.List) kernels.Heads {
	if l.Coin() {
		return rig.PaddedHeads(l.UpTo(4), 7+l.UpTo(60))
	}
	return plain(7 + l.UpTo(rig.Pick(l, 60, 120, 300)))
}
