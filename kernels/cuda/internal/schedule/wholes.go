package schedule

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/mask"
)

// MostWholeTiles is the most tiles on either side of a sequence that one worker takes whole.
const MostWholeTiles = 8

// whole is WholeSequence in src/attention/whole_sequences.cuh.
type whole struct {
	queryRow, queries, keyRow, keys int32
	position, sequence              int32
	met, full                       uint64
}

// HasWholes reports whether schedules of this capacity also list whole sequences, for a backward pass.
func HasWholes(c kernels.Capacity) bool {
	const longestMean = MostWholeTiles * Tile / 2
	return c.Backward && min(c.Queries, c.Keys) > 0 && max(c.Queries, c.Keys) <= longestMean*c.Sequences
}

// SureWholeTiles is the most tiles of a sequence that is taken whole whatever the others are: enough for twice the mean length.
func SureWholeTiles(c kernels.Capacity) int {
	const least = 4
	return max(number.CeilDiv(2*max(c.Queries, c.Keys), c.Sequences*Tile), least)
}

// LeavesRest reports whether a batch of a capacity with whole sequences may have some that are too long.
func LeavesRest(c kernels.Capacity) bool {
	return min(c.Longest, c.LongestQueries) == 0 || max(c.Longest, c.LongestQueries) > SureWholeTiles(c)*Tile
}

// wholeWords bounds the list, in which a slot's unused rows have a place of their own.
func wholeWords(c kernels.Capacity) int { return 2 * c.Sequences * int(unsafe.Sizeof(whole{})/4) }

// wholes lists the sequences in the order of their tiles, so those that are too long come first.
type wholes struct {
	list     []whole
	marks    []wholeMark // of the sequences that may be too long
	sureRows int
}

func (w *wholes) reset(c kernels.Capacity) {
	if w.list, w.marks = w.list[:0], w.marks[:0]; HasWholes(c) {
		w.sureRows = SureWholeTiles(c) * Tile
	}
}

// wholeMark is a sequence's steps, and the lengths of the lists up to its end.
type wholeMark struct {
	steps, wholes int
	entries       [2]int
}

// planWhole follows planSequence.
func (p *planner) planWhole(s *mask.Sequence, index int32) {
	w, steps, rows := &p.wholes, math.MaxInt, max(s.Queries.Len(), s.Keys.Len())
	if rows <= MostWholeTiles*Tile {
		var met, full uint64
		for key := range p.keys {
			e, shift := &p.keys[key], MostWholeTiles*key
			met |= (e.runs[0].bits() | e.runs[1].bits() | e.runs[2].bits()) << shift
			full |= e.full.bits() << shift
		}
		steps = bits.OnesCount64(met)
		w.list = append(w.list, whole{int32(s.Queries.Start), int32(s.Queries.Len()), int32(s.Keys.Start), int32(s.Keys.Len()), int32(s.Position(0)), index, met, full})
	}
	if q, k := s.Queries, s.Keys; q.Used < q.End || k.Used < k.End { // these meet nothing, and are zeroed
		w.list = append(w.list, whole{queryRow: int32(q.Used), queries: int32(q.End - q.Used), keyRow: int32(k.Used), keys: int32(k.End - k.Used)})
	}
	if rows > w.sureRows {
		w.marks = append(w.marks, wholeMark{steps, len(w.list), [2]int{len(p.sides[0].entries), len(p.sides[1].entries)}})
	}
}

func (r run) bits() uint64 { return (1<<r.len() - 1) << r.first }

// lastLong is the mark of the last sequence that no worker should take whole, since the others would wait for it.
func (p *planner) lastLong() (last wholeMark) {
	const workersPerHead = 128 // about a card's, with two or three heads
	for _, mark := range p.wholes.marks {
		if mark.steps > p.steps/workersPerHead {
			last = mark
		}
	}
	return last
}
