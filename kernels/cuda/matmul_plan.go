package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// These mirror src/gemm/matmul_epilogue.cuh and matmul_pipeline.cuh.
const (
	bufferBytes   = chunkRows * 128
	maxStages     = 16
	barriersBytes = 8 * (2*maxStages + 2 + 2*12)
)

// tiling is what is chosen for a product; the rest of its plan follows.
// The fields of both are explained in MatMulParams.
type tiling struct {
	tile
	splits int
	paired bool
}

// pair is the number of blocks that share each load of B.
func (t tiling) pair() int { return 1 << number.Bit(t.paired) }

type productPlan struct {
	tiling
	tileRows, band, buffers, stages int
	blocksEach                      int // on a multiprocessor
	resident, streamsA, streamsB    bool
	ignoresLive                     bool
	drifts                          bool // its blocks read large operands in one wave, and nothing keeps them in step
	grid                            driver.Grid
}

func (p *product) steps() int { return number.CeilDiv(p.depth()*p.a.Codes.Type.Size(), stepBytes) }

// rowTiles counts the tiles down C. A pair has two, even if one is empty.
func (p *product) rowTiles(t tiling) int { return number.CeilDiv(p.c.Rows, t.rows*t.pair()) * t.pair() }

func (p *product) colTiles(t tiling) int { return number.CeilDiv(p.c.Cols, t.cols) }

// jobs counts the pieces of work, each for one block.
func (p *product) jobs(t tiling) int { return p.rowTiles(t) * p.colTiles(t) * t.splits }

func (p *product) splitsInCluster(t tiling) bool { return t.splits > 1 && !p.addsToC }

// plan sizes the grid and the ring.
func (p *product) plan(t tiling, multiprocessors int) productPlan {
	jobs, rowTiles, colTiles := p.jobs(t), p.rowTiles(t), p.colTiles(t)
	plan := productPlan{tiling: t, tileRows: t.rows, band: 8, blocksEach: min(number.CeilDiv(jobs, multiprocessors), t.mostBlocks())}
	blocks, cluster := min(jobs, multiprocessors*plan.blocksEach/t.pair()*t.pair()), t.pair()
	if p.splitsInCluster(t) {
		blocks, cluster, plan.blocksEach = jobs, t.splits, 1
	}
	if t.alternates && p.steps() <= 4 && !p.Pre.Present() && multiprocessors%colTiles <= multiprocessors/16 {
		plan.resident, plan.band = true, 1
		blocks -= blocks % colTiles
	}
	// Where each block has one small tile, fetching the count costs more than the dead rows do.
	plan.ignoresLive = !p.addsToC && t.isSmall() && jobs <= multiprocessors
	// Tiles of equal height load the least at each step.
	if !p.addsToC && !t.alternates && (plan.ignoresLive || !p.live.Present()) {
		plan.tileRows = min(number.RoundUp(number.CeilDiv(p.c.Rows, rowTiles), chunkRows), p.c.Rows)
	}
	// A streamed line may be gone before a later block reads it, and a small operand displaces little anyway.
	const leastStreamedBytes = 4 << 20
	plan.streamsA = jobs <= blocks && p.c.Rows*p.steps()*stepBytes >= leastStreamedBytes
	plan.streamsB = (jobs <= blocks || rowTiles == t.pair()) && p.c.Cols*p.steps()*stepBytes >= leastStreamedBytes
	plan.drifts = jobs <= blocks && (plan.streamsA || plan.streamsB) && p.a.Codes.Type == kernels.BF16 && !p.addsToC && !p.live.Present()
	// Neighbouring blocks stay closest, so they are the ones to share the larger operand.
	if plan.drifts && cluster == 1 && !plan.resident {
		if plan.band = rowTiles; p.c.Rows > p.c.Cols {
			plan.band = 1
		}
	}
	p.fitRing(&plan, number.CeilDiv(p.steps(), t.splits)*number.CeilDiv(jobs, blocks))
	plan.grid = driver.Grid{Blocks: blocks, Threads: t.threads(), SharedBytes: p.sharedBytes(&plan), Cluster: cluster}
	return plan
}

// fitRing shares out the memory of a block that takes so many steps, between its stages and its epilogue's buffers.
func (p *product) fitRing(plan *productPlan, steps int) {
	const multiprocessorBytes, reservedBytes, enoughStages = 228 << 10, 1 << 10, 4
	room, wanted := multiprocessorBytes/plan.blocksEach-reservedBytes, min(maxStages, steps+1)
	fit := func(buffers int) (stages int) {
		plan.buffers, plan.stages = buffers, wanted
		if !plan.resident {
			plan.stages = min(wanted, room/((plan.rows+plan.cols)*stepBytes))
		}
		for plan.stages > 0 && p.sharedBytes(plan) > room {
			plan.stages--
		}
		return plan.stages
	}
	switch {
	case plan.alternates || p.Residual.Present() && plan.chunks() > 2:
		fit(4)
	case p.addsToC && !plan.isSmall() && fit(4) > enoughStages:
	case fit(2) < min(wanted, enoughStages) && !p.Residual.Present():
		fit(1)
	}
}

// sharedBytes mirrors Ring in src/gemm/matmul_pipeline.cuh.
func (p *product) sharedBytes(plan *productPlan) int {
	const swizzleAlignment, scaleBytes = 1024, 4
	header, bStages := barriersBytes, plan.stages
	if p.stageScales != nil {
		header += plan.stages * p.stageScales(plan.tile) * scaleBytes
	}
	if plan.resident {
		bStages = p.steps()
	}
	ring := (plan.stages*plan.rows + bStages*plan.cols) * stepBytes
	return number.RoundUp(header, swizzleAlignment) + plan.consumerWarps()*plan.buffers*bufferBytes + max(ring, p.landingBytes(plan.tiling))
}

// landingBytes is what a block receives from the others of its cluster, in src/gemm/matmul_splits.cuh.
func (p *product) landingBytes(t tiling) int {
	if !p.splitsInCluster(t) {
		return 0
	}
	const sumBytes = 4
	return number.CeilDiv(t.consumerWarps(), t.splits) * (t.splits - 1) * chunkRows * t.cols * sumBytes
}
