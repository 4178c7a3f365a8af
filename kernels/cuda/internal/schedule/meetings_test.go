package schedule

import (
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/kernels"
)

// stripedBatch has tiles of keys that every other tile of queries meets, which makes more runs than an entry holds.
func stripedBatch() (kernels.Capacity, kernels.Batch) {
	const rows = 10 * Tile
	batch := kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, rows}}}
	for row := range int32(rows) {
		start := row / Tile % 2 * Tile
		batch.Mask.Spans = append(batch.Mask.Spans, kernels.Span{Start: start, End: start + Tile})
	}
	return kernels.Capacity{Sequences: 1, Queries: rows, Keys: rows, Spans: 1, Backward: true}, batch
}

// A tile of dQ is rounded when its count is reached, so one too few would lose a share.
func TestMeetingsAreThoseOfTheKeys(t *testing.T) {
	random, filled := rand.New(rand.NewPCG(7, 7)), 0
	for i := range 600 {
		c, batch := randomBatch(random)
		if i == 0 {
			c, batch = stripedBatch()
		}
		if !c.Backward {
			continue
		}
		var p planner
		p.plan(c, &batch)
		byRow, all := map[int32]int32{}, int32(0)
		for _, e := range p.sides[1].entries {
			if e.firstPage != all {
				t.Fatalf("%+v follows %d meetings", e, all)
			}
			queries := streamedTiles(&e, 0)
			for _, r := range e.runs {
				for ordinal := r.first; ordinal < r.end; ordinal++ {
					byRow[queries[ordinal].row]++
					all++
				}
			}
		}
		for _, e := range p.sides[0].entries {
			if e.firstPage != byRow[e.tile.row] {
				t.Fatalf("%+v is met by %d tiles of keys", e, byRow[e.tile.row])
			}
			filled += int(e.firstPage - e.steps())
		}
		if room := (int(p.keysMet()) + 1) * c.Queries; int(all)*Tile*Tile > room {
			t.Fatalf("%+v: %d meetings, and the mean query meets %d keys", c, all, p.keysMet())
		}
	}
	if filled == 0 {
		t.Error("no tile of keys had a gap filled")
	}
}
