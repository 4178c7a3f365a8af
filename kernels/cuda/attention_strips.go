package cuda

import (
	"fmt"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// These mirror src/attention/strips.cuh and strip_bias.cuh.
const (
	stripWarps     = 4
	mostStripHeads = narrowWidth / leastWidth
	stripSumsBytes = 10144
)

func (s attentionShape) inStrips() bool {
	return s.direction == stripsForward || s.direction == stripsBackward
}

func declareStripKernels[P any](declared map[attentionShape]kernel[P], family string, mostHeads int) {
	for width := leastWidth; width <= narrowWidth; width *= 2 {
		for heads := 1; heads <= min(mostHeads, narrowWidth/width); heads++ {
			for _, way := range []direction{stripsForward, stripsBackward} {
				declared[attentionShape{kernels.BF16, way, width, heads}] = newKernel[P](family+"_strips", fmt.Sprintf("%s_%s_%dx%d", family, way, width, heads))
			}
		}
	}
}

// takesStrips reports whether strips can do the work of a shape, and should do it faster than tiles. They do where most of a
// tile would be padding, and where one short history's tiles would leave the card idle.
func (d *device) takesStrips(w attentionWork, s attentionShape) bool {
	const longestMean = 40
	if !schedule.HasStrips(w.Capacity) || s.dtype != kernels.BF16 || s.width > narrowWidth || d.forced.teams || d.forced.wholes {
		return false
	}
	return d.forced.strips || max(w.Queries, w.Keys) <= longestMean*w.Sequences || d.splitsStrips(w, s.direction == forward, w.heads)
}

// stripShape pairs narrow heads where that still leaves a job for every multiprocessor.
func (d *device) stripShape(w attentionWork, s attentionShape) attentionShape {
	strips := attentionShape{s.dtype, stripsForward, s.width, 1}
	if s.direction == backward {
		strips.direction = stripsBackward
	}
	if !w.softmax && s.width == leastWidth && w.heads%mostStripHeads == 0 && w.meanStrips()/stripWarps*w.heads/mostStripHeads >= d.multiprocessors {
		strips.headsPerJob = mostStripHeads
	}
	return strips
}

// meanStrips is how many the queries have, if they fill their capacity.
func (w attentionWork) meanStrips() int { return w.Queries/schedule.StripRows + w.Sequences/2 }

// splitsStrips reports whether each strip of queries should have a block for each of so many groups of heads.
func (d *device) splitsStrips(w attentionWork, isForward bool, groups int) bool {
	return isForward && !w.softmax && w.meanStrips()*groups <= stripWarps*d.multiprocessors
}

func (d *device) planStrips(w attentionWork, s attentionShape) attentionPlan {
	plan := attentionPlan{shape: s, splits: 1, warpsPerStrip: 1}
	groups, strips := w.heads/s.headsPerJob, schedule.MostStrips(w.Queries, w.Capacity)
	if s.direction == stripsBackward {
		strips, groups = max(strips, schedule.MostStrips(w.Keys, w.Capacity)), 2*groups
	} else if d.splitsStrips(w, true, groups) {
		plan.warpsPerStrip = stripWarps
	}
	plan.mostJobs = number.CeilDiv(strips*plan.warpsPerStrip, stripWarps) * groups
	return plan
}

// stripGrid fills the card with persistent blocks, of which a backward pass needs pairs.
func (o *operation) stripGrid(k symbol, plan attentionPlan, params *attentionParams) driver.Grid {
	const warp = 32
	grid, resident := driver.Grid{Threads: stripWarps * warp}, 0
	if params.bias.dTime != 0 {
		grid.SharedBytes = stripWarps * stripSumsBytes
	}
	if function := o.function(k.image, k.name, grid.SharedBytes); o.err == nil {
		resident, o.err = o.context.ActiveBlocks(function, grid)
	}
	grid.Blocks = min(number.RoundUp(o.multiprocessors*max(resident, 1), 2), plan.mostJobs)
	return grid
}
