package cpu

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
)

// tileSize is the side of a tile of scores: whole strips, and whole panels.
const tileSize = 96

const tileStrips = tileSize / vec.StripRows

// between is the block from first up to end. Every empty block that it makes is the zero block.
func between(first, end int) block {
	if first >= end {
		return block{}
	}
	return block{first, end - first}
}

func (b block) end() int { return b.first + b.count }

func (b block) within(limits block) block {
	return between(max(b.first, limits.first), min(b.end(), limits.end()))
}

// cover is the least block that holds both.
func (b block) cover(other block) block {
	switch {
	case b.count == 0:
		return other
	case other.count == 0:
		return b
	}
	return between(min(b.first, other.first), max(b.end(), other.end()))
}

func (b block) shift(by int) block { return between(b.first+by, b.end()+by) }

// cut is the part of a list that a block picks.
func cut[E any](list []E, b block) []E { return list[b.first:][:b.count] }

// tile is the scores of some queries against some keys of one sequence.
type tile struct {
	*sequence
	queries, keys block
	// The columns from the first to the last that each query sees, and each strip of queries.
	seen   [tileSize]block
	strips [tileStrips]block
}

// look works out what the tile's queries see, and reports whether that is anything.
func (t *tile) look() (visible bool) {
	clear(t.strips[:])
	for i := range t.queries.count {
		t.seen[i] = t.reach(block{t.queries.first + i, 1}, t.keys).shift(-t.keys.first)
		strip := &t.strips[i/vec.StripRows]
		*strip = strip.cover(t.seen[i])
		visible = visible || strip.count > 0
	}
	return visible
}

// firstRow is the row of Q that holds the tile's first query.
func (t *tile) firstRow() int { return t.Queries.Start + t.queries.first }

// strip is some queries of a tile that are multiplied together.
type strip struct {
	rows, seen block
	cols       block // those computed: seen, from the start of a panel to the end of a register
}

// eachStrip yields the strips that see anything.
func (t *tile) eachStrip(yield func(strip) bool) {
	for index, seen := range t.strips[:number.CeilDiv(t.queries.count, vec.StripRows)] {
		cols := between(seen.first/vec.PanelCols*vec.PanelCols, number.RoundUp(seen.end(), vec.Lanes))
		if seen.count > 0 && !yield(strip{part(index, vec.StripRows, t.queries.count), seen, cols}) {
			return
		}
	}
}

// watchers returns, for each strip of keys, the strips of queries from the first to the last that may see it.
func (t *tile) watchers() (strips [tileStrips]block) {
	for index, seen := range &t.strips {
		for keys := seen.first / vec.StripRows; keys < number.CeilDiv(seen.end(), vec.StripRows); keys++ {
			if strips[keys].count == 0 {
				strips[keys].first = index
			}
			strips[keys].count = index + 1 - strips[keys].first
		}
	}
	return strips
}

// hides reports whether query i may not see all of so many columns, which include those that it does see.
func (t *tile) hides(i, cols int) bool { return t.seen[i].count < cols || t.spansPerQuery > 1 }

// hide zeroes the scores that query i does not see. They start at a column of the
// tile, and include all that it does see.
func (t *tile) hide(i int, scores []float32, col int) {
	seen := t.seen[i].shift(-col)
	clear(scores[:seen.first])
	clear(scores[seen.end():])
	t.fillGaps(i, cut(scores, seen), 0)
}

// fillGaps sets the scores that lie between the spans of query i. They are those of t.seen[i].
func (t *tile) fillGaps(i int, scores []float32, value float32) {
	if t.spansPerQuery < 2 {
		return
	}
	spans := t.spans(t.queries.first + i)
	for j, next := range spans[1:] {
		if next.End > next.Start {
			gap := between(int(spans[j].End), int(next.Start)).shift(-t.keys.first).within(t.seen[i])
			fillWith(cut(scores, gap.shift(-t.seen[i].first)), value)
		}
	}
}

func fillWith(list []float32, value float32) {
	for i := range list {
		list[i] = value
	}
}

func takeTile(s *scratch) vec.Matrix {
	return vec.Matrix{Data: take[float32](s, tileSize*tileSize), Stride: tileSize}
}
