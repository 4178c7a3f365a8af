package cuda

import (
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

// chainWidth is the widest row that a block's warpgroups make at once.
const chainWidth = chainGroups * panelCols

func (d *device) Chain(args kernels.Chain) error {
	if err := check.Chain(args, kernels.BF16); err != nil {
		return err
	}
	if d.ampere {
		return kernels.RunApart(d, args.Links...)
	}
	for links := args.Links; len(links) > 0; {
		taken, err := d.launchFirst(links, args.Fixed)
		if err != nil {
			return err
		}
		links = links[taken:]
	}
	return nil
}

// launchFirst runs as many of the leading links as can be fused, or else one.
func (d *device) launchFirst(links []kernels.Link, fixed bool) (taken int, err error) {
	if fixed && d.recording != nil {
		if legs, taken := d.planRelay(links); taken > 1 {
			return taken, d.run(nil, func(o *operation) { o.launchRelay(legs) })
		}
	}
	if plan := planChain(links); plan.links > 1 && d.gainsFrom(plan) {
		return plan.links, d.run(nil, func(o *operation) { o.launchChain(plan, fixed && o.recording != nil) })
	}
	if taken, err = d.launchFold(links); taken > 0 || err != nil {
		return taken, err
	}
	// The blocks of a sum race to add their parts.
	if sums := gatherSums(links); sums.links > 1 && !d.deterministic {
		if err := d.run(nil, func(o *operation) { o.launchSums(sums) }); err != nil {
			return 0, err
		}
		return sums.links, kernels.RunApart(d, sums.others...)
	}
	return 1, kernels.RunApart(d, links[0])
}

// gainsFrom reports whether a launch of the plan should be faster than those of its links.
func (d *device) gainsFrom(plan chainPlan) bool {
	if plan.first.mixesRows() {
		return false
	}
	// Products of their own spread over the whole card. That wins where tall tiles of the widest rows would leave half of it idle.
	k := d.chainKernel(plan)
	return k.width < chainWidth || k.rows == leastTileRows || 2*number.CeilDiv(plan.rows(), k.rows) > d.multiprocessors
}

// whole reports whether the chain kernels can move the rows of these tensors in vectors.
func whole(tensors ...kernels.Tensor) bool {
	return !slices.ContainsFunc(tensors, func(t kernels.Tensor) bool {
		return t.Present() && (t.Bytes() == 0 || t.Offset%vectorBytes != 0 || t.Stride*t.Type.Size()%vectorBytes != 0)
	})
}

// mayOverlap reports whether the span of one of these meets that of one of those.
func mayOverlap(these, those []kernels.Tensor) bool {
	return slices.ContainsFunc(these, func(a kernels.Tensor) bool {
		return a.Present() && slices.ContainsFunc(those, func(b kernels.Tensor) bool {
			return a.Buffer == b.Buffer && a.Offset < b.Offset+b.Bytes() && b.Offset < a.Offset+a.Bytes()
		})
	})
}
