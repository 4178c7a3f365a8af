package chain

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// stack is a whole network: a lookup, some blocks, and a norm of rows picked from the last.
type stack struct {
	attention           attention
	lookup              lookup
	blocks, dim, spare  int
	heads               kernels.Heads
	keeps, feedsForward bool
}

func (s stack) chain() chainCase {
	live := rig.LastOffset(rig.Slots(s.attention.lengths, 0, s.attention.slack))
	s.attention.self = true
	links := []link{s.lookup}
	for range s.blocks {
		links = append(links, norm{passes: !s.keeps}, product{out: s.heads, silu: true}, s.attention,
			norm{gate: true, passes: !s.keeps}, product{out: plain(s.dim), bias: true, residual: true})
		if s.feedsForward { // which ends one launch, and starts another
			links = append(links, norm{}, product{out: plain(300)}, swiGLU{true}, product{out: plain(s.dim), residual: true})
		}
	}
	return chainCase{rig.Partial(live, live+s.spare), plain(s.dim), append(links, lookup{gathers: true, passes: true}, norm{kind: kernels.UnitNorm})}
}

func stackCases(l *rig.List) {
	add := adder(l)
	over := func(lengths ...int) attention {
		return attention{lengths: lengths, mask: kernels.Mask{Causal: true}, bias: true, passes: true}
	}
	add(stack{attention: over(100), lookup: lookup{positions: true}, blocks: 3, dim: 50, spare: 28, heads: rig.PaddedHeads(2, 25)}.chain(), rig.Padded, rig.Replayed, rig.ReplayedOdd)
	add(stack{attention: over(50), blocks: 2, dim: 256, spare: 14, heads: rig.TightHeads(8, 32)}.chain(), rig.Replayed)
	add(stack{attention: over(270), blocks: 2, dim: 16, spare: 1, heads: rig.TightHeads(5, 8)}.chain(), rig.Replayed)
	add(stack{attention: over(0), blocks: 2, dim: 16, spare: 20, heads: rig.TightHeads(1, 16)}.chain(), rig.Replayed)
	add(stack{attention: over(3, 17), blocks: 70, dim: 8, heads: rig.TightHeads(1, 8)}.chain(), rig.Replayed)
	add(chainCase{rig.Partial(30, 40), plain(20), []link{lookup{positions: true, passes: true}, product{out: plain(300)}}}, rig.Replayed)
	for _, dim := range []int{37, 101, 203} {
		add(chainCase{rig.Partial(21, 40), plain(dim), []link{
			lookup{}, norm{affine: true, passes: true}, product{out: plain(dim + 2), bias: true, passes: true}, activate{relu: true, residual: true},
			norm{kind: kernels.RMSNorm, affine: true}, product{out: plain(601), bias: true},
		}}, rig.ReplayedView)
	}
	for range rig.RandomCases {
		s := stack{
			attention: attention{slack: rig.Pick(l, 0, 20), bias: l.Coin(), passes: l.Coin(), mask: kernels.Mask{Causal: l.Coin()}},
			lookup:    lookup{positions: l.Coin(), dropout: l.UpTo(4) == 1}, blocks: l.UpTo(2), dim: 7 + l.UpTo(rig.Pick(l, 50, 120, 249)), spare: l.UpTo(40),
			heads: rig.PaddedHeads(l.UpTo(4), 3+l.UpTo(61)), keeps: l.Coin(), feedsForward: l.UpTo(3) == 1,
		}
		for range l.UpTo(3) {
			s.attention.lengths = append(s.attention.lengths, l.UpTo(40))
		}
		add(s.chain(), rig.Pick(l, rig.Replayed, rig.ReplayedView))
	}
}

// lookup reads rows of a table or, if it gathers, of the result before.
type lookup struct{ gathers, positions, dropout, passes bool }

func (c lookup) add(b *builder) {
	table := func(name string, rows int) (kernels.Lookup, reference.Lookup) {
		host := reference.Lookup{Table: b.Normal(rows, b.heads.Cols(), 1), IDs: b.IDs(b.rows.Live, rows, true)}
		return kernels.Lookup{Table: b.Constant(name, b.Float, host.Table), IDs: rig.Integers(b.Rig, name+".IDs", kernels.I32, b.rows.Capacity, host.IDs)}, host
	}
	args, host := kernels.Embed{Scale: 1.5, Live: b.live}, reference.Embed{Scale: 1.5}
	if c.gathers {
		host.Items.IDs = b.IDs(b.rows.Live, b.rows.Live, false)
		args.Items = kernels.Lookup{Table: b.in(0), IDs: rig.Integers(b.Rig, "Rows", kernels.I32, b.rows.Capacity, host.Items.IDs)}
	} else {
		args.Items, host.Items = table("Items", 23)
	}
	if c.positions {
		args.Positions, host.Positions = table("Positions", 11)
	}
	args.Dropout, host.Dropout = b.dropout(c.dropout)
	args.Out = b.output("Out", true)
	b.link(args, c.passes, false, func(round reference.Rounding, in reference.Matrix) matrices {
		if c.gathers {
			host.Items.Table = in
		}
		return matrices{host.Forward(round)}
	}, args.Out)
}
