// Package schedule plans attention over a batch for the GPU kernels: which 64-row tiles of
// queries and of keys meet, and in which order workers take them.
package schedule

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
	"github.com/transducer/transducer/kernels/internal/mask"
)

// Tile is the number of rows in a tile.
const Tile = 64

// header is ScheduleHeader in src/attention/attention_params.cuh. After it come the other views, each
// side's entries and teams, the position of each sequence's first query, the page ids,
// the spans of every row of Q, each side's strips, and the whole sequences.
type header struct {
	fingerprint, keysMet        int32
	before, after               int32
	spansPerQuery, spans, pages int32
	firstPositions              int32
	lists                       [kindsOfTeams][2]jobList
	stripCounts, stripOffsets   [2]int32 // StripLists in src/attention/strips.cuh
	wholeCount, wholeOffset     int32    // see WholeHeader in src/attention/whole_sequences.cuh
}

// StripCountWord is where a schedule has the number of its strips of queries.
const StripCountWord = int(unsafe.Offsetof(header{}.stripCounts) / 4)

// Fingerprint ties a schedule to the sizes of the tensors that it may touch. It is never 0.
func Fingerprint(c kernels.Capacity) int32 {
	hash := int32(17)
	for _, size := range []int{c.Sequences, c.Queries, c.Keys, c.Longest, c.LongestQueries, c.CacheRows, c.PageSize, c.Spans, int(number.Bit(c.Backward))} {
		hash = hash*1000003 + int32(size)
	}
	return hash | 1
}

// MostTiles bounds the entries of a side. A slot's used and unused rows may each add a partial tile.
func MostTiles(rows int, c kernels.Capacity) int { return min(rows/Tile+2*c.Sequences, rows) }

// Len is the most words that Append appends.
func Len(c kernels.Capacity) int {
	const entryWords = int(unsafe.Sizeof(entry{}) / 4)
	sideWords := func(rows int) int {
		tiles := MostTiles(rows, c)
		return tiles*entryWords + mostTeamWords(tiles)
	}
	words := views.Offset() + sideWords(c.Queries) + c.Sequences + c.Pages + 2*c.Spans*c.Queries
	if c.Backward {
		words += sideWords(c.Keys)
	}
	if HasStrips(c) {
		words += (MostStrips(c.Queries, c) + MostStrips(c.Keys, c)) * int(unsafe.Sizeof(strip{})/4)
	}
	if HasWholes(c) {
		words += wholeWords(c)
	}
	return words
}

var planners = sync.Pool{New: func() any { return new(planner) }}

// Append checks a batch and appends its schedule.
func Append(dst []int32, capacity kernels.Capacity, batch kernels.Batch) ([]int32, error) {
	if err := check.Batch(capacity, &batch); err != nil {
		return dst, err
	}
	p := planners.Get().(*planner)
	defer planners.Put(p)
	p.plan(capacity, &batch)

	start := len(dst)
	section := func(words []int32) (offset int32) {
		offset, dst = int32(len(dst)-start), append(dst, words...)
		return offset
	}
	headers := [views]header{{
		fingerprint: Fingerprint(capacity), keysMet: p.keysMet(), before: int32(p.before), after: int32(p.after), spansPerQuery: int32(p.spansPerQuery),
	}}
	first := &headers[Usual]
	section(number.View[int32](headers[:]))
	for i := range p.sides {
		side := &p.sides[i]
		entries := section(number.View[int32](side.entries))
		for kind, teams := range side.teams {
			if !p.plans(1 << kind) {
				continue
			}
			list := jobList{count: int32(len(teams)), entries: entries}
			if kind != singles {
				list.teams = section(number.View[int32](teams))
			}
			if p.plans(orderedTails) {
				list.tails = section(number.View[int32](p.tails.of(teams, side.entries)))
			}
			first.lists[kind][i] = list
		}
	}
	first.firstPositions, first.pages, first.spans = section(p.firstPositions), section(p.pages), section(number.View[int32](p.spans))
	for i, strips := range p.strips {
		first.stripCounts[i], first.stripOffsets[i] = int32(len(strips)), section(number.View[int32](strips))
	}
	long := p.lastLong()
	whole := p.wholes.list[long.wholes:]
	first.wholeCount, first.wholeOffset = int32(len(whole)), section(number.View[int32](whole))
	addViews(&headers, long.entries)
	copy(dst[start:], number.View[int32](headers[:]))
	return dst, nil
}

// keysMet is how many keys lie in the tiles that the mean row of Q meets. Dead rows count, and meet none.
func (p *planner) keysMet() int32 {
	return int32(min(p.steps*Tile*Tile/max(p.capacity.Queries, 1), math.MaxInt32))
}

// planner keeps its memory from one batch to the next.
type planner struct {
	sides                 [2]side
	strips                [2][]strip
	wholes                wholes
	firstPositions, pages []int32
	spans                 []kernels.Span

	capacity      kernels.Capacity
	needs         kernels.Needs
	before, after int
	spansPerQuery int
	steps         int // of all tiles of queries

	order          []uint64
	tails          tails
	found, visible []kernels.Span // by one query, and by those of a tile
	keys           []entry        // of one sequence
}

// plan puts long sequences first, so that the launch ends on short jobs, and keeps
// a sequence's tiles together, so that they meet in the L2 cache.
func (p *planner) plan(capacity kernels.Capacity, batch *kernels.Batch) {
	if p.needs = cmp.Or(batch.Only, math.MaxUint32); !HasStrips(capacity) {
		p.needs &^= Strips
	}
	if !HasWholes(capacity) {
		p.needs &^= wholeList
	}
	for i := range p.sides {
		p.sides[i].reset(p.needs)
		p.strips[i] = p.strips[i][:0]
	}
	p.capacity, p.pages, p.spans, p.order = capacity, p.pages[:0], p.spans[:0], p.order[:0]
	p.firstPositions, p.steps = p.firstPositions[:0], 0
	p.wholes.reset(capacity)
	p.before, p.after = mask.Band(&batch.Mask)
	count := mask.Count(batch)
	if p.spansPerQuery = mask.SpansPerQuery(batch); p.spansPerQuery > 0 && count > 0 {
		p.spans = append(p.spans, make([]kernels.Span, int(batch.Queries.Offsets[count])*p.spansPerQuery)...)
	}
	var s mask.Sequence
	if count > 0 {
		s = mask.Of(batch, 0)
	}
	for index := range count {
		s.Move(index)
		p.order = append(p.order, uint64(s.KeyCount())<<32|uint64(index))
		p.firstPositions = append(p.firstPositions, int32(s.Position(0)))
	}
	slices.Sort(p.order)
	for _, key := range slices.Backward(p.order) {
		index := int(uint32(key))
		s.Move(index)
		if p.plans(anyTeams) {
			p.planSequence(&s, int32(index))
		}
		if p.plans(Strips) {
			p.planStrips(&s)
		}
		if p.plans(wholeList) {
			p.planWhole(&s, int32(index))
		}
	}
	if p.countsMeetings() {
		p.steps = p.numberMeetings()
	}
}
