package quantize

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// Grouping says which values of an FP8 operand of attention share a scale.
type Grouping string

const (
	ByRow      Grouping = "Row"   // and head
	ByBlock    Grouping = "Block" // 128 tokens of a sequence, and head
	byHead     Grouping = "Head"  // and sequence
	bySequence Grouping = "Sequence"
	byTensor   Grouping = "Tensor"
)

var Groupings = []Grouping{ByRow, ByBlock, byHead, bySequence, byTensor}

func (g Grouping) AllHeads() bool { return g == bySequence || g == byTensor }

// Groups names the group of each row by its first row.
func (g Grouping) Groups(s kernels.Slots) []int {
	groups := make([]int, rig.LastOffset(s))
	for b, end := range s.Offsets[1:] {
		first := int(s.Offsets[b])
		for row := first; row < int(end); row++ {
			switch g {
			case ByRow:
				groups[row] = row
			case ByBlock:
				groups[row] = row - (row-first)%128
			case byHead, bySequence:
				groups[row] = first
			}
		}
	}
	return groups
}

// UnevenHeads draws values whose size varies by group and by head, so that a wrong scale shows.
func UnevenHeads(r *rig.Rig, groups []int, heads kernels.Heads) reference.Matrix {
	sizes := r.IDs(rig.Period, 3, false)
	return reference.Generate(len(groups), heads.Count*heads.Size, func(row, col int) float64 {
		return math.Ldexp(reference.BF16(r.Random.NormFloat64()), sizes[(groups[row]*heads.Count+col/heads.Size)%rig.Period]-2)
	})
}

type quantizeHeadsCase struct {
	heads    kernels.Heads
	rows     rig.Extent
	grouping Grouping // no Groups if empty
	allHeads bool
	shuffled bool // the rows of a group lie apart, and its number may be that of a dead row
	stray    bool // some rows, which hold NaN, have a group out of range
}

func (c quantizeHeadsCase) String() string {
	return fmt.Sprintf("by%s,R%v,%s%s", c.grouping, c.rows, rig.HeadsName(c.heads), rig.Flags("allHeads", c.allHeads, "shuffled", c.shuffled, "strayGroups", c.stray))
}

func quantizeHeadsCases(l *rig.List) {
	add := func(c quantizeHeadsCase, variants ...rig.Variant) { l.Add(c, c.run, variants...) }
	for i, g := range append([]Grouping{""}, Groupings...) {
		for _, allHeads := range []bool{false, true} {
			add(quantizeHeadsCase{heads: rig.TightHeads(1, 1), rows: rig.Whole(1), grouping: g, allHeads: allHeads})
			add(quantizeHeadsCase{heads: rig.TightHeads(3, 64), rows: rig.Whole(500), grouping: g, allHeads: allHeads})
			add(quantizeHeadsCase{heads: rig.PaddedHeads(2, 25), rows: rig.Partial(290, 300), grouping: g, allHeads: allHeads}, rig.Padded, rig.EveryVariant[1+i%5])
		}
	}
	for i, size := range rig.HeadSizes {
		add(quantizeHeadsCase{heads: rig.TightHeads(1+i%3, size), rows: rig.Whole(140), grouping: ByBlock}, rig.Padded, rig.Dense)
	}
	for _, rows := range rig.LiveExtents {
		add(quantizeHeadsCase{heads: rig.TightHeads(2, 32), rows: rows, grouping: byTensor}, rig.Padded, rig.Replayed)
		add(quantizeHeadsCase{heads: rig.TightHeads(2, 32), rows: rows, grouping: ByBlock, shuffled: true, stray: true})
	}
	add(quantizeHeadsCase{heads: rig.TightHeads(70, 8), rows: rig.Whole(40), allHeads: true})
	add(quantizeHeadsCase{heads: rig.TightHeads(1, 16), rows: rig.Whole(20000), grouping: ByBlock})
	for range rig.RandomCases {
		add(quantizeHeadsCase{rig.PaddedHeads(l.UpTo(4), l.UpTo(kernels.MaxHeadSize)), l.AnyExtent(300), rig.Pick(l, Groupings...), l.Coin(), l.Coin(), l.Coin()}, l.AnyVariant())
	}
}

func (c quantizeHeadsCase) run(r *rig.Rig) {
	live, capacity := c.rows.Live, c.rows.Capacity
	groups := reference.FirstRows(live)
	if c.grouping != "" {
		groups = c.grouping.Groups(rig.Slots([]int{live / 3, 0, live - live/3}, 0, 0))
	}
	if c.shuffled {
		r.Random.Shuffle(live, func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
		for row := range groups {
			groups[row] = capacity - 1 - groups[row]
		}
	}
	x := UnevenHeads(r, groups, c.heads)
	for row := range live {
		if id := r.ID(capacity, c.stray); id < 0 || id >= capacity {
			groups[row], x.Row(row)[0] = id, math.NaN()
		} else if row%50 == 3 {
			clear(x.Row(row))
		}
	}
	args := kernels.QuantizeHeads{
		X: r.Input("X", r.Float, c.rows, rig.Spread(x, c.heads, math.NaN())), Heads: c.heads, AllHeads: c.allHeads, Live: r.Live(c.rows),
		Codes: r.Output("Codes", kernels.E4M3, capacity, c.heads.Cols()), Scales: r.Output("Scales", kernels.F32, capacity, c.heads.Count),
	}
	if c.grouping != "" {
		// Dead rows are in group 0, whose scale their NaN must not reach.
		args.Groups = rig.Integers(r, "Groups", kernels.I32, capacity, append(groups, make([]int, capacity-live)...))
	}
	r.Launch(func() error { return r.Device.QuantizeHeads(args) })
	codes, scales := reference.QuantizeHeads(x, c.heads.Count, groups, capacity, c.allHeads)
	r.Expect("Codes", args.Codes, live, rig.Spread(codes, c.heads, 0), 0)
	r.Expect("Scales", args.Scales, live, scales, 0)
}
