package cuda

import (
	"math"
	"math/bits"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// attentionPlan is one launch of an attention kernel. See AttentionParams in src/attention/attention_params.cuh.
type attentionPlan struct {
	shape                           attentionShape
	splits, lapJobs, tail, longKeys int
	mostJobs                        int
	warpsPerStrip                   int // where the shape is in strips
	view                            schedule.View
}

// forcedAttention makes small batches take the kernels of long ones, for tests.
type forcedAttention struct {
	teams            bool
	splits, longKeys int
	strips, wholes   bool // or those of short ones, or the backward pass of middling ones
}

// planForward returns the launches of a forward pass. If there are two, each batch takes one of them.
// plain says that there is no bias, boolean mask or dropout.
func (d *device) planForward(w attentionWork, s attentionShape, plain bool) []attentionPlan {
	if s.inStrips() {
		return []attentionPlan{d.planStrips(w, s)}
	}
	long := attentionShape{s.dtype, plainForward, s.width, 1}
	plain = plain && d.has(long) && w.CacheRows == 0
	if plain && s.width > narrowWidth { // its teams are the other's, so it suits every batch
		s, plain = long, false
	}
	fewQueries := w.CacheRows > 0 || w.Keys > w.Queries
	splits, longKeys, offered := 1, 0, false
	switch {
	case d.forced.teams:
		if plain {
			longKeys, offered = d.forced.longKeys, true
			if w.heads%2 == 0 { // so that the cases cover both
				long.direction = plainPairs
			}
		}
		if s.headsPerJob == 1 {
			splits = max(d.forced.splits, d.splitsOfFewQueries(w, s))
		}
	case fewQueries:
		splits = d.splitsOfFewQueries(w, s)
	case !d.ampere:
		var least float64
		splits, least = d.bestSplits(w, s, func(splits int, causal bool) float64 { return d.micros(w, s, splits, causal) })
		if !plain {
			break
		}
		if micros := overMasks(1, d.microsOfEither(w, s, long)); micros < least {
			least, splits, longKeys, offered = micros, 1, w.pace(long).longKeys, true
		}
		// Pairs may fill a last wave that the others leave nearly empty. With so few waves, the others' causal estimates run low.
		const allowance = 1.03
		if pairs := (attentionShape{s.dtype, plainPairs, s.width, 1}); splits == 1 && overMasks(1, d.microsOfEither(w, s, pairs)) < allowance*least {
			long, longKeys, offered = pairs, w.pace(pairs).longKeys, true
		}
	}
	var plans []attentionPlan
	if offered {
		plans = append(plans, d.plan(w, long, splits, longKeys))
	}
	if !offered || longKeys > 0 {
		plans = append(plans, d.plan(w, s, splits, longKeys))
	}
	return plans
}

// planSinglePass returns false unless a single backward pass may beat the two passes of s.
func (d *device) planSinglePass(w attentionWork, s attentionShape) (attentionPlan, bool) {
	long := attentionShape{s.dtype, singlePass, s.width, 1}
	if d.deterministic || !d.has(long) {
		return attentionPlan{}, false
	}
	if d.forced.teams {
		return d.plan(w, long, max(d.forced.splits, 1), d.forced.longKeys), true
	}
	const leastGain = 1.02 // since the sums also take memory
	splits, micros := d.bestSplits(w, long, d.microsOfEither(w, s, long))
	twoPasses := overMasks(1, func(_ int, causal bool) float64 { return d.micros(w, s, 1, causal) })
	return d.plan(w, long, splits, w.pace(long).longKeys), micros*leastGain < twoPasses
}

// estimate gives the microseconds of an operation whose jobs are split so many ways.
type estimate func(splits int, causal bool) float64

// overMasks weighs a causal mask and none alike.
func overMasks(splits int, micros estimate) float64 {
	return math.Sqrt(micros(splits, true) * micros(splits, false))
}

// microsOfEither is for launching both kernels, of which the batch takes one. Only the long one's jobs are split.
func (d *device) microsOfEither(w attentionWork, short, long attentionShape) estimate {
	return func(splits int, causal bool) float64 {
		keysMet := w.meanTiles(w.Keys) * schedule.Tile
		if causal {
			keysMet = w.causalKeysMet()
		}
		if keysMet < w.pace(long).longKeys {
			return 2*idleLaunchMicros + d.micros(w, short, 1, causal)
		}
		return idleLaunchMicros + d.micros(w, long, splits, causal)
	}
}

const mostSplits = 32

// bestSplits is the number of jobs, a power of two, that share a tile's steps. Few jobs would leave the card idle.
func (d *device) bestSplits(w attentionWork, s attentionShape, micros estimate) (best int, least float64) {
	const mostWaves = 8 // which bounds the parts' memory
	workers, _ := d.team(s)
	best, least = 1, overMasks(1, micros)
	for splits := 2; s.headsPerJob == 1 && splits <= mostSplits && d.jobCount(w, s, splits) <= mostWaves*d.multiprocessors*workers; splits *= 2 {
		if estimated := overMasks(splits, micros); estimated < least {
			best, least = splits, estimated
		}
	}
	return best, least
}

// splitsOfFewQueries fills the card once. Such jobs are all about as long, and their parts are small.
func (d *device) splitsOfFewQueries(w attentionWork, s attentionShape) int {
	const leastStepsPerSplit = 4
	if s.headsPerJob > 1 || w.CacheRows == 0 && w.Keys <= w.Queries {
		return 1
	}
	workers, members := d.team(s)
	jobs := max(w.Sequences, number.CeilDiv(w.Queries, members*schedule.Tile), 1) * w.heads
	keys := w.Longest
	if keys == 0 {
		keys = w.Keys
	}
	return floorPowerOfTwo(min(d.multiprocessors*workers/jobs, keys/schedule.Tile/leastStepsPerSplit, mostSplits))
}

func floorPowerOfTwo(n int) int { return 1 << (bits.Len(uint(max(n, 1))) - 1) }

// plan puts the jobs in order.
func (d *device) plan(w attentionWork, s attentionShape, splits, longKeys int) attentionPlan {
	const mostJobsPerHead = 3 // one for each gradient
	rows, jobsPerTile := w.Queries, w.heads/s.headsPerJob*splits
	switch s.direction {
	case singlePass:
		rows, jobsPerTile = w.Keys, w.keyHeads*splits
	case backward:
		rows, jobsPerTile = max(w.Queries, w.Keys), (w.heads+w.keyHeads)/s.headsPerJob
	}
	p := attentionPlan{shape: s, splits: splits, longKeys: longKeys, mostJobs: schedule.MostTiles(rows, w.Capacity) * w.heads * splits}
	if s.direction == backward {
		p.mostJobs *= mostJobsPerHead
	}
	if heads := d.headsPerLap(w, s); heads > 0 {
		p.lapJobs = max(heads/s.headsPerJob, 1) * splits
		jobsPerTile = p.lapJobs
	}
	// The tail holds about two jobs for each worker.
	if workers, _ := d.team(s); !d.ampere && d.jobCount(w, s, splits) > d.multiprocessors {
		p.tail = min(floorPowerOfTwo(8*d.multiprocessors*workers/(3*jobsPerTile)), schedule.LongestTail)
	}
	if s.direction == plainPairs {
		p.shape.direction, p.view = plainForward, schedule.Paired
	}
	return p
}

// headsPerLap is how many heads go through the schedule together, or 0 for all. What they stream of a sequence must stay in the L2 cache.
func (d *device) headsPerLap(w attentionWork, s attentionShape) int {
	const lapBytes, twoPassBytes = 8 << 20, 20 << 20
	_, members := d.team(s)
	heads, rows := w.heads, w.Keys
	if s.direction == singlePass {
		heads, rows = w.keyHeads, w.Queries*w.heads/w.keyHeads
	}
	headBytes := w.meanTiles(rows) * schedule.Tile * s.width * 4 // of two tensors
	fit := max(lapBytes/headBytes, 1)
	switch {
	case d.ampere || s.direction == forward && members == 1:
		return 0
	case d.forced.teams:
		fit = 3 // which often leaves a short lap
	case s.direction == backward && heads*headBytes <= twoPassBytes: // laps would part the passes, which read the same rows
		return 0
	}
	if fit >= heads {
		return 0
	}
	return number.CeilDiv(heads, number.CeilDiv(heads, fit))
}
