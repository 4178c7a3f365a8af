package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// These mirror src/gemm/matmul_plan.cuh, matmul_epilogue.cuh and matmul_pipeline.cuh.
const (
	stepBytes     = 128
	chunkRows     = 16
	chunkRowBytes = 128
	maxStages     = 16
	barriersBytes = 8 * (2*maxStages + 2 + 8)
)

// tile is the part of C that a block computes at a time.
type tile struct {
	name                   string
	rows, cols             int
	consumerWarps, threads int
}

var (
	smallTile       = tile{"small", 64, 64, 4, 192}
	alternatingTile = tile{"alternating", 128, 128, 8, 384} // two at once, one in its epilogue
	squareTile      = tile{"square", 128, 128, 8, 384}
	wideTile        = tile{"wide", 128, 256, 8, 384}
)

// tiling is what is chosen for a product; the rest of its plan follows.
// The fields are explained in MatMulParams.
type tiling struct {
	tile
	splits, band, buffers int
	paired, resident      bool
	blocksEach            int // on a multiprocessor
}

type productPlan struct {
	tiling
	stages      int
	ignoresLive bool
	grid        driver.Grid
}

func (p *product) tiles(t tile) int {
	return number.CeilDiv(p.c.Rows, t.rows) * number.CeilDiv(p.c.Cols, t.cols)
}

func (p *product) steps() int { return number.CeilDiv(p.depth()*p.a.Codes.Type.Size(), stepBytes) }

func (p *product) has(t tile) bool {
	_, ok := p.kernels[t]
	return ok
}

// choose picks a tiling from the capacities.
func (p *product) choose(multiprocessors int) tiling {
	t := tiling{tile: squareTile, splits: 1, band: 8, buffers: 4, blocksEach: 1}
	fillsCard := func(t tile) bool { return 2*p.tiles(t) > multiprocessors }
	// A wide tile loads the least for its products, but its epilogue is the hardest to hide.
	// Long products meet the card's power limit, and there the fewest loads win.
	wideSteps := p.steps() * p.tiles(wideTile) / multiprocessors // of each block
	suitsWide := p.steps() > 8 || !p.has(alternatingTile) && p.tiles(wideTile) >= 8*multiprocessors ||
		p.steps() > 4 && wideSteps >= 256 && !p.Residual.Present() && !p.SiLU
	switch {
	case p.has(wideTile) && fillsCard(wideTile) && p.c.Cols > squareTile.cols && suitsWide:
		t.tile, t.paired = wideTile, p.c.Rows > wideTile.rows
		if !p.Residual.Present() {
			t.buffers = 2 // leaves room for a fourth stage
		}
	case p.addsToC:
		if p.tiles(squareTile) <= 4 {
			t.tile = smallTile
		}
		if p.has(wideTile) && p.c.Cols > squareTile.cols && wideSteps >= 64 {
			t.tile, t.buffers = wideTile, 2
		}
		t.splits = max(min(multiprocessors/p.tiles(t.tile), p.steps()/4), 1)
	case !fillsCard(squareTile) || p.c.Cols <= smallTile.cols && p.steps() <= 2:
		t.tile, t.buffers = smallTile, 2
		t.blocksEach = min(number.CeilDiv(p.tiles(smallTile), multiprocessors), 3)
	case p.has(alternatingTile):
		t.tile = alternatingTile
		idle := multiprocessors % number.CeilDiv(p.c.Cols, t.cols)
		t.resident = p.steps() <= 4 && !p.Pre.Present() && idle <= multiprocessors/16
	}
	return t
}

// plan gives the ring all the shared memory that it can use, and sizes the grid.
func (p *product) plan(t tiling, multiprocessors int) productPlan {
	const multiprocessorBytes, reservedBytes = 228 << 10, 1 << 10
	cluster := 1 + int(number.Bit(t.paired))
	colTiles := number.CeilDiv(p.c.Cols, t.cols)
	jobs := number.CeilDiv(p.c.Rows, t.rows*cluster) * colTiles * t.splits
	clusters := min(jobs, multiprocessors*t.blocksEach/cluster)
	if t.resident {
		t.band = 1
		clusters -= clusters % colTiles
	}
	stages := min(maxStages, number.CeilDiv(p.steps(), t.splits)*number.CeilDiv(jobs, clusters)+1)
	for p.sharedBytes(t, stages) > multiprocessorBytes/t.blocksEach-reservedBytes {
		stages--
	}
	return productPlan{
		tiling: t, stages: stages,
		// Where each block has one small tile, fetching the count costs more than the dead rows do.
		ignoresLive: !p.addsToC && t.tile == smallTile && jobs <= multiprocessors,
		grid:        driver.Grid{Blocks: clusters * cluster, Threads: t.threads, SharedBytes: p.sharedBytes(t, stages), Cluster: cluster},
	}
}

// sharedBytes mirrors Ring in src/gemm/matmul_pipeline.cuh.
func (p *product) sharedBytes(t tiling, stages int) int {
	const swizzleAlignment, scaleBytes = 1024, 4
	header, bStages := barriersBytes, stages
	if p.stageScales != nil {
		header += stages * p.stageScales(t.tile) * scaleBytes
	}
	if t.resident {
		bStages = p.steps()
	}
	return number.RoundUp(header, swizzleAlignment) + t.consumerWarps*t.buffers*chunkRows*chunkRowBytes + (stages*t.rows+bStages*t.cols)*stepBytes
}
