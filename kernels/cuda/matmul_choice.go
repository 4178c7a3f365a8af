package cuda

import (
	"iter"
	"math"

	"github.com/transducer/transducer/kernels"
)

// tilings lists the ways in which the kernels can run the product.
func (p *product) tilings(multiprocessors int) iter.Seq[tiling] {
	return func(yield func(tiling) bool) {
		for _, tile := range p.tiles {
			for _, paired := range [...]bool{false, true} {
				if paired && (p.c.Rows <= tile.rows || tile.isSmall() || tile.alternates) {
					continue
				}
				for t := (tiling{tile, 1, paired}); t.splits > 0; t.splits = p.nextSplits(t, multiprocessors) {
					if !yield(t) {
						return
					}
				}
			}
		}
	}
}

// nextSplits is the next larger number of splits that is worth weighing, or 0.
func (p *product) nextSplits(t tiling, multiprocessors int) int {
	const mostWaves, largestCluster, mostLandingBytes = 4, 8, 128 << 10
	tiles, most := p.rowTiles(t)*p.colTiles(t), p.steps()/2
	if p.addsToC { // those that fill half a wave, or whole ones
		for blocks := multiprocessors / 2; blocks <= mostWaves*multiprocessors; blocks += multiprocessors - blocks%multiprocessors {
			if splits := min(blocks/tiles, most); splits > t.splits {
				return splits
			}
		}
		return 0
	}
	for t.splits++; t.splits <= min(most, largestCluster, multiprocessors/tiles) && !t.paired && !t.alternates; t.splits++ {
		if tiles <= clustersAtOnce(t.splits, multiprocessors) && p.landingBytes(t) <= mostLandingBytes {
			return t.splits
		}
	}
	return 0
}

// clustersAtOnce is how many clusters of a size a card can be relied on to run together. Each must lie in one
// group of about 16 multiprocessors, and a tenth are left over. The driver knows the exact number,
// but that differs between cards of one model, and so would the results' last bits.
func clustersAtOnce(size, multiprocessors int) int {
	const group = 16
	if size <= 2 {
		return multiprocessors / size
	}
	return group / size * (multiprocessors * 10 / 11) / group
}

// choose picks the plan that should be fastest, from the capacities alone, and returns its cost.
func (p *product) choose(multiprocessors int) (best productPlan, least float64) {
	least = math.Inf(1)
	for t := range p.tilings(multiprocessors) {
		plan := p.plan(t, multiprocessors)
		if cost := p.cost(&plan, multiprocessors); cost < least {
			best, least = plan, cost
		}
	}
	return best, least
}

// cut returns the row at which to cut a product of the given cost in two, or 0 if it is faster whole. The rows before
// it fill whole waves. The few after it would leave a last wave nearly empty, and do better with a plan of their own.
func (p *product) cut(cost float64, multiprocessors int) (row int) {
	if p.addsToC || p.live.Present() || cost < 10*launchCost {
		return 0
	}
	least, leastHead := cost, 0.0
	for t := range p.tilings(multiprocessors) {
		rows := p.jobs(t) / multiprocessors * multiprocessors / p.colTiles(t) / t.pair() * t.pair() * t.rows
		if t.splits > 1 || t.isSmall() || rows == 0 || rows >= p.c.Rows || rows%max(p.a.Block.Rows, 1) != 0 {
			continue
		}
		head := p.sliceRows(0, rows)
		plan := head.plan(t, multiprocessors)
		headCost := head.cost(&plan, multiprocessors)
		// Choosing every tail's plan would take long, so a tail first counts as half as fast as its head.
		if guess := headCost * (1 + 2*float64(p.c.Rows-rows)/float64(rows)); guess < least {
			row, least, leastHead = rows, guess, headCost
		}
	}
	if row > 0 {
		tail := p.sliceRows(row, p.c.Rows-row)
		if _, tailCost := tail.choose(multiprocessors); leastHead+launchCost+tailCost < cost {
			return row
		}
	}
	return 0
}

// sliceRows is the product that gives some of C's rows. They start on a block of A's scales.
func (p *product) sliceRows(first, count int) product {
	part := *p
	for _, t := range [...]*kernels.Tensor{&part.a.Codes, &part.c, &part.Pre, &part.Residual} {
		if t.Present() {
			*t = t.SliceRows(first, count)
		}
	}
	if block := p.a.Block; p.a.Scales.Present() {
		rows, _ := block.Grid(count, 1)
		part.a.Scales = p.a.Scales.SliceRows(first/block.Rows, rows)
	}
	return part
}
