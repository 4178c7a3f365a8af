package cuda

import (
	"math"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// attentionWork is what the choice of kernels knows of an operation. It lacks the
// mask and the lengths, since a recorded launch must take any batch.
type attentionWork struct {
	kernels.Capacity
	heads, keyHeads int
	softmax         bool
}

// meanTiles is the tiles of a sequence, if all were equally long.
func (w attentionWork) meanTiles(rows int) int {
	length := number.CeilDiv(rows, max(w.Sequences, 1))
	if w.Longest > 0 && w.CacheRows == 0 && w.Queries == w.Keys {
		length = min(length, w.Longest)
	}
	return max(number.CeilDiv(length, schedule.Tile), 1)
}

// causalKeysMet is how many keys the mean query of such sequences meets under a causal mask, in whole tiles.
func (w attentionWork) causalKeysMet() int {
	return (2*w.meanTiles(w.Keys) - min(w.meanTiles(w.Queries), w.meanTiles(w.Keys)) + 1) * schedule.Tile / 2
}

// pace is a kernel's microseconds on an H100: for a worker to stream one tile, on an idle card and on a busy one, and
// for the rest of a job. The figures are fitted to timings of a few hundred shapes, and only their ratios matter.
type pace struct {
	idle, busy, job float64
	// longKeys is how many keys the mean query must meet for this kernel to beat the one whose workers have fewer members.
	longKeys int
}

// The paces are by width, from 32.
var (
	hstuPaces = map[direction][]pace{
		forward:      {{0.50, 0.73, 0.5, 0}, {0.57, 0.90, 1.4, 0}, {0.65, 0.69, 3.3, 0}, {1.37, 1.45, 4.5, 0}},
		plainForward: {{0.57, 0.58, 1.2, 768}, {0.68, 0.66, 2.4, 448}, {0.65, 0.69, 3.3, 0}},
		plainPairs:   {{0.45, 0.46, 1.2, 512}, {0.52, 0.52, 2.4, 448}},
		backward:     {{0.69, 1.08, 0.8, 0}, {0.83, 0.97, 0.8, 0}, {1.44, 1.36, 2.0, 0}},
		singlePass:   {{1.28, 1.26, 2.7, 256}, {1.59, 1.71, 3.8, 352}, {1.73, 2.04, 5.2, 640}},
	}
	softmaxPaces = map[direction][]pace{
		forward:      {{0.48, 0.73, 1.0, 0}, {0.53, 0.82, 1.7, 0}, {0.71, 0.73, 3.6, 0}, {1.37, 1.45, 4.5, 0}},
		plainForward: {{0.63, 0.61, 1.7, 768}, {0.77, 0.73, 2.3, 768}, {0.71, 0.73, 3.6, 0}},
		plainPairs:   {{0.49, 0.49, 1.7, 512}, {0.57, 0.57, 2.3, 512}},
		backward:     {{0.65, 0.97, 2.1, 0}, {0.92, 0.93, 2.4, 0}, {1.70, 1.35, 4.2, 0}},
		singlePass:   {{1.40, 1.36, 3.0, 288}, {1.82, 1.91, 4.3, 384}, {1.97, 2.20, 7.1, 1024}},
	}
)

// The microseconds around the jobs.
const (
	startMicros      = 7.8
	launchMicros     = 3.3    // of a pass that joins or rounds
	idleLaunchMicros = 2      // of a kernel that gives way to another
	partMicros       = 2e-6   // to write and read one value of a split's part
	sumMicros        = 1.2e-6 // to round and zero one of dQ's sums, beside the jobs
)

func (w attentionWork) pace(s attentionShape) pace {
	paces := hstuPaces
	if w.softmax {
		paces = softmaxPaces
	}
	return paces[s.direction][int(math.Log2(float64(s.width/leastWidth)))]
}

// jobKind is so many jobs, each of which streams so many tiles if there is no mask.
type jobKind struct{ count, steps float64 }

// jobKinds are those that own queries and those that own keys. Heads that share a job count singly.
func (d *device) jobKinds(w attentionWork, s attentionShape, splits int) (kinds [2]jobKind) {
	_, members := d.team(s)
	queries, keys := w.meanTiles(w.Queries), w.meanTiles(w.Keys)
	kind := func(own, heads, steps int) jobKind {
		return jobKind{float64(max(w.Sequences, 1) * number.CeilDiv(own, members) * heads * splits), float64(steps) / float64(splits)}
	}
	if s.direction != singlePass {
		kinds[0] = kind(queries, w.heads, keys)
	}
	if s.direction == singlePass || s.direction == backward {
		kinds[1] = kind(keys, w.keyHeads, queries*w.heads/w.keyHeads)
	}
	return kinds
}

func (d *device) jobCount(w attentionWork, s attentionShape, splits int) int {
	kinds := d.jobKinds(w, s, splits)
	return int(kinds[0].count + kinds[1].count)
}

// micros estimates a launch on Hopper, with the passes that it needs around it.
func (d *device) micros(w attentionWork, s attentionShape, splits int, causal bool) float64 {
	workers, members := d.team(s)
	pace, kinds := w.pace(s), d.jobKinds(w, s, splits)
	jobs := kinds[0].count + kinds[1].count
	waves := jobs / float64(d.multiprocessors*workers)
	step := pace.idle + (pace.busy-pace.idle)*min(waves, 1)
	steps := (kinds[0].count*kinds[0].steps + kinds[1].count*kinds[1].steps) / jobs
	if causal { // jobs of all lengths fill the last wave
		steps = min(steps, (steps+float64(members)/float64(splits))/2)
	} else {
		waves = math.Ceil(waves)
	}
	micros := startMicros + max(waves*(steps*step+pace.job), max(kinds[0].steps, kinds[1].steps)*pace.idle+pace.job)

	values, parts := float64(w.Queries*w.heads*s.width), 0.0
	switch {
	case s.direction == singlePass:
		micros, parts = micros+launchMicros+values*sumMicros, float64(2*w.Keys*w.keyHeads*s.width)
	case splits > 1:
		micros, parts = micros+launchMicros, values
	}
	if splits > 1 {
		micros += float64(splits) * parts * partMicros
	}
	return micros
}
