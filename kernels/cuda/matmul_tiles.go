package cuda

import (
	"fmt"

	"github.com/transducer/transducer/internal/number"
)

// These mirror src/gemm/matmul_plan.cuh and matmul_epilogue.cuh.
const (
	stepBytes = 128
	slabRows  = 64
	chunkRows = 16
)

// tile is the part of C that a block computes at a time.
type tile struct {
	rows, cols int
	alternates bool // two at once, one in its epilogue
}

var alternatingTile = tile{128, 128, true}

func (t tile) String() string {
	if t.alternates {
		return "alternating"
	}
	return fmt.Sprintf("%dx%d", t.rows, t.cols)
}

func (t tile) consumerWarps() int { return t.rows / chunkRows }

// isSmall tells the tiles of one warpgroup, whose blocks can share a multiprocessor.
func (t tile) isSmall() bool { return t.rows == slabRows }

func (t tile) threads() int {
	if t.isSmall() {
		return 32 * (t.consumerWarps() + 2)
	}
	return 32 * (t.consumerWarps() + 4)
}

// mostBlocks is how many a multiprocessor has the registers for.
func (t tile) mostBlocks() int {
	switch {
	case !t.isSmall():
		return 1
	case t.cols <= 64:
		return 3
	}
	return 2
}

// chunkCols is the width of the pieces in which a bf16 tile is stored.
func (t tile) chunkCols() int { return min(t.cols, 64) }

// chunks counts those that one warp stores.
func (t tile) chunks() int {
	return number.CeilDiv(t.cols, t.chunkCols()) << number.Bit(t.alternates)
}

// tilesOf lists tiles of one height.
func tilesOf(rows int, widths ...int) []tile {
	tiles := make([]tile, len(widths))
	for i, cols := range widths {
		tiles[i] = tile{rows: rows, cols: cols}
	}
	return tiles
}

// A family is one kind of product, compiled for some of the tiles.
type family struct {
	name, image        string
	tiles              []tile
	costs              familyCosts
	aByDepth, bByDepth bool           // whether the operand's rows run along K
	addsToC            bool           // and so needs no cluster to split K
	stageScales        func(tile) int // that travel with each stage; nil for none
	kernels            map[tile]kernel[matMulParams]
}

func declareFamily(f family) *family {
	f.kernels = map[tile]kernel[matMulParams]{}
	for _, t := range f.tiles {
		f.kernels[t] = newHopperKernel[matMulParams](f.image, fmt.Sprintf("matmul_%s_%v", f.name, t))
	}
	return &f
}
