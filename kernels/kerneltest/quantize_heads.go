package kerneltest

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// grouping says which values of an FP8 operand of attention share a scale.
type grouping string

const (
	byRow      grouping = "Row"   // and head
	byBlock    grouping = "Block" // 128 tokens of a sequence, and head
	byHead     grouping = "Head"  // and sequence
	bySequence grouping = "Sequence"
	byTensor   grouping = "Tensor"
)

var groupings = []grouping{byRow, byBlock, byHead, bySequence, byTensor}

func (g grouping) allHeads() bool { return g == bySequence || g == byTensor }

// groups names the group of each row by its first row.
func (g grouping) groups(s kernels.Slots) []int {
	groups := make([]int, lastOffset(s))
	for b, end := range s.Offsets[1:] {
		first := int(s.Offsets[b])
		for row := first; row < int(end); row++ {
			switch g {
			case byRow:
				groups[row] = row
			case byBlock:
				groups[row] = row - (row-first)%128
			case byHead, bySequence:
				groups[row] = first
			}
		}
	}
	return groups
}

// unevenHeads draws values whose size varies by group and by head, so that a wrong scale shows.
func (r *rig) unevenHeads(groups []int, heads kernels.Heads) matrix {
	sizes := r.ids(period, 3, false)
	return reference.Generate(len(groups), heads.Count*heads.Size, func(row, col int) float64 {
		return math.Ldexp(reference.BF16(r.random.NormFloat64()), sizes[(groups[row]*heads.Count+col/heads.Size)%period]-2)
	})
}

type quantizeHeadsCase struct {
	heads    kernels.Heads
	rows     extent
	grouping grouping // no Groups if empty
	allHeads bool
	shuffled bool // the rows of a group lie apart, and its number may be that of a dead row
	stray    bool // some rows, which hold NaN, have a group out of range
}

func (c quantizeHeadsCase) String() string {
	return fmt.Sprintf("by%s,R%v,%s%s", c.grouping, c.rows, headsName(c.heads), flags("allHeads", c.allHeads, "shuffled", c.shuffled, "strayGroups", c.stray))
}

func quantizeHeadsCases(l *list) {
	add := func(c quantizeHeadsCase, variants ...variant) { l.add(c, c.run, variants...) }
	for i, g := range append([]grouping{""}, groupings...) {
		for _, allHeads := range []bool{false, true} {
			add(quantizeHeadsCase{heads: tightHeads(1, 1), rows: whole(1), grouping: g, allHeads: allHeads})
			add(quantizeHeadsCase{heads: tightHeads(3, 64), rows: whole(500), grouping: g, allHeads: allHeads})
			add(quantizeHeadsCase{heads: paddedHeads(2, 25), rows: partial(290, 300), grouping: g, allHeads: allHeads}, padded, everyVariant[1+i%5])
		}
	}
	for i, size := range headSizes {
		add(quantizeHeadsCase{heads: tightHeads(1+i%3, size), rows: whole(140), grouping: byBlock}, padded, dense)
	}
	for _, rows := range liveExtents {
		add(quantizeHeadsCase{heads: tightHeads(2, 32), rows: rows, grouping: byTensor}, padded, replayed)
		add(quantizeHeadsCase{heads: tightHeads(2, 32), rows: rows, grouping: byBlock, shuffled: true, stray: true})
	}
	add(quantizeHeadsCase{heads: tightHeads(70, 8), rows: whole(40), allHeads: true})
	add(quantizeHeadsCase{heads: tightHeads(1, 16), rows: whole(20000), grouping: byBlock})
	for range randomCases {
		add(quantizeHeadsCase{paddedHeads(l.upTo(4), l.upTo(kernels.MaxHeadSize)), l.anyExtent(300), pick(l, groupings...), l.coin(), l.coin(), l.coin()}, l.anyVariant())
	}
}

func (c quantizeHeadsCase) run(r *rig) {
	live, capacity := c.rows.live, c.rows.capacity
	groups := reference.FirstRows(live)
	if c.grouping != "" {
		groups = c.grouping.groups(slots([]int{live / 3, 0, live - live/3}, 0, 0))
	}
	if c.shuffled {
		r.random.Shuffle(live, func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
		for row := range groups {
			groups[row] = capacity - 1 - groups[row]
		}
	}
	x := r.unevenHeads(groups, c.heads)
	for row := range live {
		if id := r.id(capacity, c.stray); id < 0 || id >= capacity {
			groups[row], x.Row(row)[0] = id, math.NaN()
		} else if row%50 == 3 {
			clear(x.Row(row))
		}
	}
	args := kernels.QuantizeHeads{
		X: r.input("X", r.float, c.rows, spread(x, c.heads, math.NaN())), Heads: c.heads, AllHeads: c.allHeads, Live: r.live(c.rows),
		Codes: r.output("Codes", kernels.E4M3, capacity, c.heads.Cols()), Scales: r.output("Scales", kernels.F32, capacity, c.heads.Count),
	}
	if c.grouping != "" {
		// Dead rows are in group 0, whose scale their NaN must not reach.
		args.Groups = integers(r, "Groups", kernels.I32, capacity, append(groups, make([]int, capacity-live)...))
	}
	r.launch(func() error { return r.device.QuantizeHeads(args) })
	codes, scales := reference.QuantizeHeads(x, c.heads.Count, groups, capacity, c.allHeads)
	r.expect("Codes", args.Codes, live, spread(codes, c.heads, 0), 0)
	r.expect("Scales", args.Scales, live, scales, 0)
}
