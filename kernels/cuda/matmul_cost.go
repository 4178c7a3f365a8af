package cuda

import (
	"math"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

// Costs are nanoseconds on an H100, fitted to the times of many tilings of shapes drawn at random.
// Only their order matters. A line is a step of one row of an operand, and a sum an element of a tile.
const (
	// The limits on a step.
	sharedLineCost = 0.79   // as the tensor cores read it from shared memory
	cacheLineCost  = 0.0082 // as any block reads it from the L2 cache
	leastStepCost  = 107
	latencyCost    = 490 // of a load, which the other stages must cover

	// Factors on the lines from the L2 cache.
	pairedFactor    = 0.76 // on those of B
	splitFactor     = 1.6  // since a cluster's blocks lie side by side, and share no line
	longSplitFactor = 2.2  // the same for four blocks or more
	raggedFactor    = 3.4  // on lines that run past the end of a row

	// Over a long K, blocks drift apart, and no longer read a line together. These are the shares that it adds at most.
	pairedDrift = 0.3  // to the lines from the L2 cache
	splitDrift  = 0.15 // the same, for up to three blocks
	smallDrift  = 0.1  // to the whole of a plan with small tiles

	// Once a tile.
	turnCost        = 500
	smallTurnCost   = 30     // since other blocks cover most of it
	storeCost       = 0.0193 // of a sum, where the tensor cores wait for it
	hiddenStoreCost = 0.0025
	oddWidthFactor  = 2.4 // on stores that do not start on a line of the cache

	// Once a launch.
	memoryByteCost = 0.00037
	firstLineCost  = 4.4
	lastStoreCost  = 0.009
	clusterCost    = 420
	landingCost    = 0.017 // of a byte
	addColumnCost  = 2.2   // of another block's sums
	atomicCost     = 0.002
	launchCost     = 3000

	// A product with a count of live rows is a layer of a model.
	liveShare     = 0.8  // of its capacity
	uncachedShare = 0.35 // of its bytes, most of which the layer before has just written
)

// familyCosts are those that depend on the kind of product.
type familyCosts struct {
	sum     float64 // on the tensor cores, at each step
	promote float64 // a column's sums, at each step
	line    float64 // of gathering its scale
	scale   float64 // a sum, once a tile
}

// cost estimates the time of a plan, less what every launch takes.
func (p *product) cost(plan *productPlan, multiprocessors int) float64 {
	jobs, steps := float64(p.jobs(plan.tiling)), number.CeilDiv(p.steps(), plan.splits)
	waves := math.Ceil(jobs / float64(multiprocessors))
	step := p.stepCost(plan, steps, jobs/waves)

	// What the epilogue moves, in copies of a bf16 C.
	copies := float64(p.c.Type.Size()/kernels.BF16.Size()) + float64(number.Bit(p.Pre.Present())+number.Bit(p.Residual.Present()))
	rows, cols, elements := float64(plan.tileRows), float64(plan.cols), float64(p.c.Rows)*float64(p.c.Cols)
	bytes := float64(p.c.Rows+p.c.Cols)*float64(p.steps()*stepBytes) + 2*elements*copies
	if p.live.Present() {
		bytes *= uncachedShare
		if !p.addsToC && waves > 1 { // any part of the last wave may be live
			waves = min(waves, liveShare*jobs/float64(multiprocessors)+0.5)
		}
	}
	stores := rows * cols * copies
	if plan.cols%64 != 0 {
		stores *= oddWidthFactor
	}
	cost := slowest(waves*float64(steps)*step+(waves-1)*p.pauseCost(plan, steps, stores), memoryByteCost*bytes)
	cost += firstLineCost * (rows + plan.bLines())
	lastStores := lastStoreCost * stores * float64(plan.blocksEach<<number.Bit(plan.alternates))
	switch splits := float64(plan.splits); {
	case p.addsToC:
		cost += lastStores + atomicCost*elements*splits
	case splits > 1:
		landing := float64(p.landingBytes(plan.tiling)) * rows / float64(plan.rows)
		cost += lastStores/splits + clusterCost + landingCost*landing + addColumnCost*cols*(splits-1)
	default:
		cost += lastStores
	}
	if plan.isSmall() {
		cost *= p.drift(plan, smallDrift)
	}
	return cost
}

// drift is a factor that grows with K, from 1 until it has added the given share.
func (p *product) drift(plan *productPlan, most float64) float64 {
	const firstStep, lastStep = 48, 144
	if !plan.drifts {
		return 1
	}
	return 1 + most*float64(min(max(p.steps(), firstStep), lastStep)-firstStep)/(lastStep-firstStep)
}

// bLines counts those that a step loads.
func (plan *productPlan) bLines() float64 {
	return float64(plan.cols * int(1-number.Bit(plan.resident)))
}

// stepCost is that of one of a job's steps, while so many multiprocessors work.
func (p *product) stepCost(plan *productPlan, steps int, working float64) float64 {
	cols, slabs, each := float64(plan.cols), float64(plan.rows/slabRows), float64(plan.blocksEach)
	aLines, bLines := float64(plan.tileRows), plan.bLines()
	cacheLines, ragged := aLines+bLines, 0.0
	switch {
	case plan.paired:
		cacheLines = (aLines + pairedFactor*bLines) * p.drift(plan, pairedDrift)
	case p.splitsInCluster(plan.tiling) && plan.splits < 4:
		cacheLines *= splitFactor * p.drift(plan, splitDrift)
	case p.splitsInCluster(plan.tiling):
		cacheLines *= longSplitFactor
	}
	if !p.addsToC && p.depth()%64 != 0 {
		ragged = 1 / float64(p.steps())
	}
	if p.bByDepth && p.c.Cols%64 != 0 {
		ragged += bLines / (aLines + bLines) / float64(number.CeilDiv(p.c.Cols, 64))
	}
	latency := 0.0
	if plan.stages <= steps {
		latency = latencyCost / float64(plan.stages-1)
	}
	return slowest(
		p.costs.sum*slabs*slabRows*cols+p.costs.promote*cols/(slabs*each), sharedLineCost*slabs*(slabRows+cols),
		p.costs.line*(aLines+bLines), cacheLineCost*cacheLines*(1+(raggedFactor-1)*ragged)*working, leastStepCost/each, latency/each,
	)
}

// pauseCost is what the tensor cores lose between two tiles.
func (p *product) pauseCost(plan *productPlan, steps int, stores float64) float64 {
	if plan.alternates {
		return hiddenStoreCost * stores
	}
	scaling := p.costs.scale * float64(plan.rows*plan.cols)
	switch {
	case plan.isSmall():
		return scaling + smallTurnCost + storeCost*stores
	case p.holdsOutput(plan.tile, steps):
		return scaling + turnCost + hiddenStoreCost*stores
	}
	return scaling + turnCost + storeCost*stores
}

// holdsOutput mirrors kHoldsOutput and can_hold in src/gemm: whether a tile is stored during the next one's products.
func (p *product) holdsOutput(t tile, steps int) bool {
	isPlain := p.c.Type == kernels.BF16 && !p.SiLU && !p.Residual.Present()
	return isPlain && p.stageScales == nil && (t.rows == 128 || t.rows == 192 && t.cols <= 160) && steps >= t.chunks()
}

// slowest is the time of work that has several limits. Limits that are near each other give more than any alone.
func slowest(limits ...float64) float64 {
	sum := 0.0
	for _, limit := range limits {
		sum += limit * limit * limit * limit
	}
	return math.Sqrt(math.Sqrt(sum))
}
