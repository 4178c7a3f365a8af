package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/kernels/internal/mask"
)

func (s strip) rows() int { return int(s.rowsAndMet & 0xFF) }

// Each side must walk exactly the pairs of rows that the mask shows, and write each of its rows once.
func TestStripsMeetWhatIsSeen(t *testing.T) {
	random, checked := rand.New(rand.NewPCG(4, 4)), 0
	for range 300 {
		c, batch := randomBatch(random)
		if !HasStrips(c) {
			continue
		}
		checked++
		want := make([]bool, c.Queries*c.Keys)
		for index := range mask.Count(&batch) {
			s := mask.Of(&batch, index)
			for query := range s.Queries.Len() {
				for _, span := range s.AppendVisible(nil, query) {
					for key := span.Start; key < span.End; key++ {
						want[(s.Queries.Start+query)*c.Keys+s.Keys.Start+int(key)] = true
					}
				}
			}
		}
		var p planner
		p.plan(c, &batch)
		for side, rows := range []int{c.Queries, c.Keys} {
			got, written := make([]bool, len(want)), make([]int, rows)
			for _, own := range p.strips[side] {
				for row := range own.rows() {
					written[int(own.row)+row]++
				}
				for _, other := range p.strips[1-side][own.firstMet:][:own.rowsAndMet>>8] {
					pair := [2]strip{own, other}
					if !p.markSeen(got, pair[side], pair[1-side]) {
						t.Fatalf("%+v meets %+v, of which it sees nothing", own, other)
					}
				}
			}
			if !slices.Equal(got, want) || slices.ContainsFunc(written, func(times int) bool { return times != 1 }) || len(p.strips[side]) > MostStrips(rows, c) {
				t.Fatalf("side %d of %+v has the strips %+v", side, c, p.strips[side])
			}
		}
	}
	if checked < 30 {
		t.Errorf("only %d batches had strips", checked)
	}
}

// markSeen applies the band as the kernels do.
func (p *planner) markSeen(seen []bool, queries, keys strip) (some bool) {
	for query := range queries.rows() {
		for key := range keys.rows() {
			if ahead := int(keys.position-queries.position) + key - query; ahead >= -p.before && ahead <= p.after {
				seen[(int(queries.row)+query)*p.capacity.Keys+int(keys.row)+key], some = true, true
			}
		}
	}
	return some
}
