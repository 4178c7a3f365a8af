package cuda

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// attentionShape is Shape in src/attention/attention_layout.cuh.
type attentionShape struct {
	dtype       kernels.DType
	direction   direction
	width       int // the head size as multiplied
	headsPerJob int // they share the work of the bias and the mask
}

var attentionKernels, sdpaKernels = declareAttentionKernels(), declareSDPAKernels()

// direction is Direction in src/attention/attention_layout.cuh, as kernels' names spell it.
type direction string

const (
	forward      direction = "forward"
	plainForward direction = "plain_forward"
	backward     direction = "backward"
	singlePass   direction = "single_pass"
	// These are the kernels of src/attention/strips.cuh.
	stripsForward  direction = "strips_forward"
	stripsBackward direction = "strips_backward"
	// This is the backward pass of src/attention/whole_layout.cuh.
	wholeBackward direction = "whole"
	// This is the kernel of plainForward, given jobs of two tiles.
	plainPairs direction = "plain_pairs"
)

const narrowWidth, widestTeamVariant = 64, 128

// hopperDirections are those that only Hopper has, for jobs of one head.
func hopperDirections(width int) []direction {
	if width > widestTeamVariant {
		return nil
	}
	return []direction{plainForward, singlePass}
}

// has reports whether the device has a kernel of one of hopperDirections.
func (d *device) has(s attentionShape) bool {
	return !d.ampere && s.dtype != kernels.E4M3 && slices.Contains(hopperDirections(s.width), s.direction)
}

func declareSDPAKernels() map[attentionShape]kernel[sdpaParams] {
	declared := map[attentionShape]kernel[sdpaParams]{}
	add := func(declare func(image, name string) kernel[sdpaParams], s attentionShape) {
		declared[s] = declare(fmt.Sprint("sdpa_", s.width), fmt.Sprintf("sdpa_%s_%v_%d", s.direction, s.dtype, s.width))
	}
	for width := leastWidth; width <= kernels.MaxHeadSize; width *= 2 {
		for _, dtype := range []kernels.DType{kernels.BF16, kernels.F16} {
			add(newKernel, attentionShape{dtype, forward, width, 1})
			add(newKernel, attentionShape{dtype, backward, width, 1})
			for _, way := range hopperDirections(width) {
				add(newHopperKernel, attentionShape{dtype, way, width, 1})
			}
		}
	}
	declareStripKernels(declared, "sdpa", 1)
	declareWholeKernels(declared, "sdpa", 1)
	return declared
}

func declareAttentionKernels() map[attentionShape]kernel[attentionParams] {
	declared := map[attentionShape]kernel[attentionParams]{}
	add := func(s attentionShape) {
		declare := newKernel[attentionParams]
		if s.headsPerJob > 1 || s.dtype == kernels.E4M3 || slices.Contains(hopperDirections(s.width), s.direction) {
			declare = newHopperKernel[attentionParams]
		}
		declared[s] = declare(fmt.Sprint("hstu_", s.width), fmt.Sprintf("hstu_%s_%v_%dx%d", s.direction, s.dtype, s.width, s.headsPerJob))
	}
	for width := leastWidth; width <= kernels.MaxHeadSize; width *= 2 {
		for _, dtype := range []kernels.DType{kernels.BF16, kernels.F16} {
			for heads := mostHeadsPerJob(width); heads > 0; heads /= 2 {
				add(attentionShape{dtype, forward, width, heads})
				add(attentionShape{dtype, backward, width, heads})
			}
			for _, way := range hopperDirections(width) {
				add(attentionShape{dtype, way, width, 1})
			}
		}
		if width >= leastFP8Width {
			add(attentionShape{kernels.E4M3, forward, width, 1})
		}
	}
	declareStripKernels(declared, "hstu", mostStripHeads)
	declareWholeKernels(declared, "hstu", helpedHeads)
	return declared
}

const leastWidth = 32

// attentionWidth is the head size as multiplied.
func attentionWidth(keys, values kernels.Heads) int {
	return 1 << bits.Len(uint(max(keys.Size, values.Size, leastWidth)-1))
}

// leastFP8Width is where FP8 tensor cores start to pay. Narrower heads are bound by tanh.
const leastFP8Width = 128

// mostHeadsPerJob is as many as have accumulators in 64 registers.
func mostHeadsPerJob(width int) int { return max(128/width, 1) }

// chooseAttention groups as many heads as still leaves a job for every multiprocessor.
// heads is the number that one launch covers.
func (d *device) chooseAttention(args *kernels.HSTU, heads int, way direction) attentionShape {
	s := attentionShape{args.Q.Type, way, attentionWidth(args.Heads, args.ValueHeads), 1}
	// Strips sum a bias's gradient with atomics.
	exact := d.deterministic && way == backward && args.Bias.Present()
	if w := (attentionWork{args.Schedule.Capacity, heads, heads, false}); !exact && !args.DenseBias.Values.Present() && d.takesStrips(w, s) {
		return d.stripShape(w, s)
	}
	if s.dtype == kernels.E4M3 && (way == backward || d.ampere || s.width < leastFP8Width) {
		s.dtype = kernels.BF16
	}
	// With no bias to share, the narrowest backward pass gains more from single heads' third worker.
	single := way == backward && s.width == leastWidth && !args.Bias.Present() && !args.DenseBias.Values.Present()
	if !d.ampere && args.DenseBias.Heads <= 1 && !single {
		s.headsPerJob = mostHeadsPerJob(s.width)
	}
	for s.headsPerJob > 1 && (heads%s.headsPerJob != 0 || args.Q.Rows/schedule.Tile*heads/s.headsPerJob < d.multiprocessors) {
		s.headsPerJob /= 2
	}
	return s
}

// chooseSDPA takes arguments whose defaults are settled.
func (d *device) chooseSDPA(args *kernels.SDPA, way direction) attentionShape {
	s := attentionShape{args.Q.Type, way, attentionWidth(args.Heads, args.ValueHeads), 1}
	w := attentionWork{args.Schedule.Capacity, args.Heads.Count, args.KeyHeads, true}
	if !args.Bias.Present() && !args.Visible.Present() && args.Scale >= 0 && w.heads == w.keyHeads && d.takesStrips(w, s) {
		return d.stripShape(w, s)
	}
	return s
}

// passByPass reports whether each backward pass has its turn, which spares the instruction cache. Short
// sequences of narrow heads gain more where a sequence's jobs are neighbours, and meet in the L2 cache.
func (d *device) passByPass(s attentionShape, args *kernels.HSTU) bool {
	const longRows = 8 * schedule.Tile
	capacity := args.Schedule.Capacity
	return d.ampere || args.Bias.Present() || s.headsPerJob > 1 && capacity.Queries >= longRows*capacity.Sequences
}

// team repeats a part of tuning() in src/attention/attention_layout.cuh.
func (d *device) team(s attentionShape) (workers, members int) {
	switch {
	case d.ampere:
		return 1, 1
	case s.width > narrowWidth || s.direction == plainPairs:
		return 1, 2
	case s.direction == plainForward || s.direction == singlePass:
		return 1, 3
	case s.direction == backward && s.width*s.headsPerJob > leastWidth:
		return 2, 1
	}
	return 3, 1
}

// attentionGrid fills the card with persistent blocks, but has no more than there can be jobs.
func (o *operation) attentionGrid(k symbol, s attentionShape, jobs int) driver.Grid {
	const warpgroup, warp, narrowForwardBytes = 128, 32, 76 << 10
	workers, members := o.team(s)
	grid := driver.Grid{Threads: (workers*members + 1) * warpgroup, SharedBytes: o.maxSharedBytes()}
	resident := 1
	if o.ampere {
		grid.Threads = warpgroup + warp
		if s.direction == forward && s.width <= narrowWidth {
			grid.SharedBytes = narrowForwardBytes
		}
		if function := o.function(k.image, k.name, grid.SharedBytes); o.err == nil {
			resident, o.err = o.context.ActiveBlocks(function, grid)
		}
	}
	grid.Blocks = min(o.multiprocessors*max(resident, 1), jobs)
	return grid
}

// listsOf is what a launch reads of the schedule.
func (d *device) listsOf(plan attentionPlan) kernels.Needs {
	_, members := d.team(plan.shape)
	switch {
	case plan.shape.inStrips():
		return schedule.Strips
	case plan.shape.direction == wholeBackward:
		return schedule.Wholes
	case plan.view == schedule.Paired:
		members = 2
	}
	return schedule.Teams(members, plan.tail > 0)
}

// launchAttention starts the kernel of a plan. common is the part of params that both families have.
func launchAttention[P any](o *operation, family map[attentionShape]kernel[P], plan attentionPlan, params *P, common *attentionParams) {
	common.splits, common.lapJobs, common.tail, common.longKeys = int32(plan.splits), int32(plan.lapJobs), int32(plan.tail), int32(plan.longKeys)
	k := family[plan.shape]
	o.reads(o.listsOf(plan))
	usual, words := common.schedule, common.scheduleWords
	common.schedule, common.scheduleWords = usual+driver.Pointer(plan.view.Offset()*kernels.I32.Size()), words-int32(plan.view.Offset())
	switch {
	case plan.shape.inStrips():
		common.splits = int32(plan.warpsPerStrip)
		k.launch(o, o.stripGrid(k.symbol, plan, common), params)
	case plan.shape.direction == wholeBackward:
		k.launch(o, o.wholeGrid(plan, common), params)
	default:
		k.launch(o, o.attentionGrid(k.symbol, plan.shape, plan.mostJobs), params)
	}
	common.schedule, common.scheduleWords = usual, words
}
