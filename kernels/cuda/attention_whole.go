package cuda

import (
	"fmt"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// helpedHeads is how many heads share the warpgroups that work on a time and position bias.
const helpedHeads = 2

func declareWholeKernels[P any](declared map[attentionShape]kernel[P], family string, mostHeads int) {
	for width := leastWidth; width <= narrowWidth; width *= 2 {
		for heads := 1; heads <= mostHeads; heads++ {
			declared[attentionShape{kernels.BF16, wholeBackward, width, heads}] = newHopperKernel[P](family+"_whole", fmt.Sprintf("%s_whole_%dx%d", family, width, heads))
		}
	}
}

// wholeTeam repeats a part of src/attention/whole_layout.cuh: a block's workers, and the warpgroups that help them.
func wholeTeam(s attentionShape) (workers, helpers int) {
	switch {
	case s.headsPerJob > 1:
		return helpedHeads, 2
	case s.width == leastWidth:
		return 3, 0
	}
	return 2, 0
}

// planWholes returns false unless workers that take whole sequences can do the work of the two passes of s, and should be faster.
func (d *device) planWholes(w attentionWork, s attentionShape, biased bool) (attentionPlan, bool) {
	if d.ampere || s.dtype != kernels.BF16 || s.width > narrowWidth || w.heads != w.keyHeads || !schedule.HasWholes(w.Capacity) || d.forced.teams {
		return attentionPlan{}, false
	}
	shape := attentionShape{s.dtype, wholeBackward, s.width, 1}
	if biased {
		shape.headsPerJob = helpedHeads
	}
	plan := attentionPlan{shape: shape, splits: 1, mostJobs: w.Sequences * number.CeilDiv(w.heads, shape.headsPerJob)}

	// The longest sequence's steps come one after another, so the mean worker must have nearly as many.
	const leastShare = 0.65
	causalSteps := func(tiles float64) float64 { return tiles * (tiles + 1) / 2 }
	workers, _ := wholeTeam(shape)
	meanTiles := float64(max(w.Queries, w.Keys))/float64(w.Sequences*schedule.Tile) + 0.5
	steps := float64(w.Sequences*w.heads) * causalSteps(meanTiles) / float64(d.multiprocessors*workers)
	pays := w.heads >= shape.headsPerJob && steps >= leastShare*causalSteps(float64(schedule.SureWholeTiles(w.Capacity)))
	return plan, pays || d.forced.wholes
}

// wholeGrid also gives the workers room for the sums of dQ that shared memory cannot hold.
func (o *operation) wholeGrid(plan attentionPlan, params *attentionParams) driver.Grid {
	const warpgroup = 128
	workers, helpers := wholeTeam(plan.shape)
	blocks := min(o.multiprocessors, plan.mostJobs)
	params.dQSums = o.address(o.scratch(kernels.F32, blocks*workers*schedule.MostWholeTiles*schedule.Tile, plan.shape.width))
	return driver.Grid{Blocks: blocks, Threads: (helpers + workers + 1) * warpgroup, SharedBytes: o.maxSharedBytes()}
}

// afterWholes limits the plan of two passes to the sequences that are too long to be taken whole.
func (p attentionPlan) afterWholes() attentionPlan {
	p.view, p.tail = schedule.Rest, 0
	return p
}
