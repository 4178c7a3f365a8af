package cuda

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// attendingWidth is the widest row of a leg that attends and goes on. Wider ones gain from a job for each pair of heads.
const attendingWidth = 128

// planRelay returns the legs of one launch, and how many of the leading links they take.
func (d *device) planRelay(links []kernels.Link) (legs []chainPlan, taken int) {
	attends := false // in a leg that goes on, which the widest kernel cannot
	for width := 0; taken < len(links) && len(legs) < maxLegs; {
		leg := planChain(links[taken:])
		if a := leg.attention(); a != nil && max(width, leg.legWidth()) > attendingWidth {
			leg = planChain(links[taken:][:1])
		}
		width, attends = max(width, leg.legWidth()), attends || leg.attention() != nil && leg.links > 1
		if !leg.isLeg() || leg.tiles()*leg.splits(width) > d.multiprocessors || attends && width > attendingWidth {
			break
		}
		legs, taken = append(legs, leg), taken+leg.links
	}
	// With nothing to wait for within the launch, a chain's own kernel starts sooner.
	if len(legs) == 1 && !legs[0].first.mixesRows() {
		return nil, 0
	}
	return legs, taken
}

// isLeg reports whether a relay has all that the plan needs, which leaves out most of training.
func (p *chainPlan) isLeg() bool {
	if p.links == 0 || p.first.backward || !p.first.isNorm && !p.first.mixesRows() {
		return false
	}
	return !slices.ContainsFunc(p.slots[:], func(s *stage) bool {
		return s != nil && (s.dropout.Rate > 0 || s.pre.Present() || s.attention != nil && !attendsInRelay(s.attention))
	})
}

// products are those of the second round and the last, or nil.
func (p *chainPlan) products() [2]*stage { return [2]*stage{p.slots[2], p.slots[lastSlot]} }

func (p *chainPlan) attention() *kernels.HSTU {
	if p.links == 0 {
		return nil
	}
	return p.first.attention
}

// legWidth is that of the kernel which a leg needs. A head counts as at least 32 columns.
func (p *chainPlan) legWidth() int {
	if a := p.attention(); a != nil {
		return max(p.width, min(headPairs(a.Heads)*panelCols, chainWidth))
	}
	return p.width
}

// splits counts the jobs of one tile. They share out the last product's columns, or the heads of attention that is alone.
func (p *chainPlan) splits(width int) int {
	if a := p.attention(); a != nil && width > attendingWidth {
		return headPairs(a.Heads)
	}
	if last := p.slots[lastSlot]; last != nil {
		return number.CeilDiv(last.out.Cols, chainWidth)
	}
	return 1
}

func attendsInRelay(a *kernels.HSTU) bool {
	heads := a.Heads
	return schedule.HasStrips(a.Schedule.Capacity) && a.Q.Type == kernels.BF16 && !a.DenseBias.Values.Present() &&
		cmp.Or(a.ValueHeads, heads) == heads && heads.Stride%vectorValues == 0 && heads.Stride <= panelCols
}

// headPairs counts what a warp takes at once: two narrow heads, or a wide one.
func headPairs(heads kernels.Heads) int {
	return number.CeilDiv(heads.Count*number.RoundUp(heads.Stride, panelCols/2), panelCols)
}

// tiles is the most that a leg has.
func (p *chainPlan) tiles() int {
	if a := p.first.attention; a != nil {
		return schedule.MostStrips(a.Q.Rows, a.Schedule.Capacity)
	}
	return number.CeilDiv(p.rows(), schedule.StripRows)
}
