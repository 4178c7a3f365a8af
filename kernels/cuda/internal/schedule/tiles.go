package schedule

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/mask"
)

// tile is Tile in src/attention/attention_params.cuh. Tiles are aligned to the end of their
// rows, so that those of queries and of keys meet on the diagonal.
type tile struct {
	row, pad, position int32
}

// padding is the rows that the first tile of so many lacks.
func padding(count int) int { return -count & (Tile - 1) }

// tileOf returns the ordinal-th tile of count rows, the first of which has the given row and position.
func tileOf(ordinal, count, row, position int) tile {
	first := ordinal*Tile - padding(count)
	return tile{int32(row + max(first, 0)), int32(max(-first, 0)), int32(position + first)}
}

// positions are those of the tile's rows, without its padding.
func (t tile) positions() (start, end int) {
	return int(t.position + t.pad), int(t.position + Tile)
}

// run is the tiles from first up to end.
type run struct {
	first, end int32
}

func (r run) len() int32 { return max(r.end-r.first, 0) }

// backwards is the run as a tile of queries walks it, from the diagonal.
func (r run) backwards() run { return run{1 - r.end, 1 - r.first} }

// entry is Entry in src/attention/attention_params.cuh.
type entry struct {
	tile                                tile
	sequence                            int32
	otherRow, otherCount, otherPosition int32
	cached, firstPage                   int32
	full                                run
	runs                                [3]run
}

func (e *entry) steps() int32 { return e.runs[0].len() + e.runs[1].len() + e.runs[2].len() }

// meet adds tiles that start no earlier than those added before. Where that would make
// a fourth run, the narrowest gap is filled; its tiles are then computed and masked.
func (e *entry) meet(added run) {
	var runs [len(e.runs) + 1]run
	count := copy(runs[:], e.runs[:])
	for count > 0 && runs[count-1].len() == 0 {
		count--
	}
	if count > 0 && added.first <= runs[count-1].end {
		e.runs[count-1].end = max(runs[count-1].end, added.end)
		return
	}
	runs[count] = added
	if count == len(e.runs) {
		gap := func(i int) int32 { return runs[i+1].first - runs[i].end }
		narrowest := slices.MinFunc([]int{0, 1, 2}, func(a, b int) int { return cmp.Compare(gap(a), gap(b)) })
		runs[narrowest].end = runs[narrowest+1].end
		copy(runs[narrowest+1:], runs[narrowest+2:])
	}
	copy(e.runs[:], runs[:])
}

// keyTiles numbers a sequence's tiles of keys: the pieces of its pages, then its rows.
type keyTiles struct {
	pageSize, cached, count int
	shift                   int // from a key among the rows to its place, if all tiles lay end to end
}

func newKeyTiles(pageSize, cached, count int) keyTiles {
	k := keyTiles{pageSize, cached, count, padding(count-cached) - cached}
	if cached > 0 {
		k.shift += (k.inPages(cached-1) + 1) * Tile
	}
	return k
}

func (k *keyTiles) inPages(key int) int {
	return key/k.pageSize*((k.pageSize+Tile-1)/Tile) + key%k.pageSize/Tile
}

// of is the number of the tile that holds a key, or of all tiles for the end.
func (k *keyTiles) of(key int) int32 {
	if key < k.cached {
		return int32(k.inPages(key))
	}
	return int32(uint(key+k.shift) / Tile)
}

// between returns the tiles that hold any of the keys from start up to end, and those that hold no others.
func (k *keyTiles) between(start, end int) (touched, covered run) {
	if start, end = max(start, 0), min(end, k.count); start >= end {
		return run{}, run{}
	}
	touched, covered = run{k.of(start), k.of(end-1) + 1}, run{0, k.of(end)}
	if start > 0 {
		covered.first = k.of(start-1) + 1
	}
	return touched, covered
}

// planSequence finds which tiles of queries meet which tiles of keys, and lists both. Entries are
// filled in place, since copying one that was just written stalls the processor.
func (p *planner) planSequence(s *mask.Sequence, index int32) {
	queries, keys := s.Queries.Len(), newKeyTiles(p.capacity.PageSize, s.Cached, s.KeyCount())
	position := s.Position(0)
	if p.keys = nil; p.capacity.Backward {
		p.keys = p.sides[1].add(number.CeilDiv(keys.count, Tile), evenPairs)
	}
	for ordinal := range p.keys {
		e := &p.keys[ordinal]
		e.tile, e.sequence = tileOf(ordinal, keys.count, s.Keys.Start, 0), index
		e.otherRow, e.otherCount, e.otherPosition = int32(s.Queries.Start), int32(queries), int32(position)
	}
	entries := p.sides[0].add(number.CeilDiv(queries, Tile), kindsOfTeams)
	for ordinal := range entries {
		e := &entries[len(entries)-1-ordinal] // under a causal mask, the longest first
		e.tile, e.sequence = tileOf(ordinal, queries, s.Queries.Start, position), index
		e.otherRow, e.otherCount, e.otherPosition = int32(s.Keys.Start), int32(s.Keys.Len()), int32(s.Cached)
		e.cached, e.firstPage = int32(s.Cached), int32(len(p.pages))
		if p.spansPerQuery == 0 {
			p.meetBand(e, &keys)
		} else if history := s.RankedAfter(); history > 0 {
			p.meetRanked(e, history, &keys)
		} else {
			p.meetSpans(e, s, &keys)
		}
		if p.capacity.Backward {
			p.tellKeys(e, int32(ordinal))
		}
		p.steps += int(e.steps())
		for i := range e.runs {
			e.runs[i] = e.runs[i].backwards()
		}
		e.full = e.full.backwards()
	}
	if p.countsMeetings() {
		p.countMeetings(entries)
	}
	p.pages = append(p.pages, s.Pages...)
	p.sides[0].addUnused(&s.Queries, kindsOfTeams)
	if p.capacity.Backward {
		p.sides[1].addUnused(&s.Keys, evenPairs)
	}
}

func (p *planner) meetBand(e *entry, keys *keyTiles) {
	start, end := e.tile.positions()
	e.runs[0], _ = keys.between(start-p.before, end+p.after)
	_, e.full = keys.between(end-1-p.before, start+p.after+1)
}

// meetSpans also stores the spans of the tile's queries, for the kernel's mask.
func (p *planner) meetSpans(e *entry, s *mask.Sequence, keys *keyTiles) {
	common := kernels.Span{End: int32(keys.count)} // keys that every query sees
	p.visible = p.visible[:0]
	for row := int(e.tile.row); row < int(e.tile.row+Tile-e.tile.pad); row++ {
		p.found = s.AppendVisible(p.found[:0], row-s.Queries.Start)
		copy(p.spans[row*p.spansPerQuery:], p.found)
		var widest kernels.Span
		for _, span := range p.found {
			shared := kernels.Span{Start: max(span.Start, common.Start), End: min(span.End, common.End)}
			if shared.End-shared.Start > widest.End-widest.Start {
				widest = shared
			}
		}
		common = widest
		for _, span := range p.found {
			p.visible = widened(p.visible, span)
		}
	}
	_, e.full = keys.between(int(common.Start), int(common.End))
	for _, span := range p.visible[:mask.Merge(p.visible)] {
		touched, _ := keys.between(int(span.Start), int(span.End))
		e.meet(touched)
	}
}

// meetRanked is meetSpans for a mask that is [mask.Sequence.RankedAfter] a history, in a fraction of the time that a request waits for.
func (p *planner) meetRanked(e *entry, history int, keys *keyTiles) {
	start, end := e.tile.positions()
	spans, common := p.spans[int(e.tile.row)*p.spansPerQuery:], int32(end)
	for r := int32(start); r < int32(end); r, spans = r+1, spans[p.spansPerQuery:] {
		if spans[0].End = r + 1; r > int32(history) {
			spans[0].End, spans[1] = int32(history), kernels.Span{Start: r, End: r + 1}
		}
		common = min(common, spans[0].End)
	}
	_, e.full = keys.between(0, int(common))
	e.runs[0], _ = keys.between(0, min(end, history))
	own, _ := keys.between(start, end)
	e.meet(own)
}

// widened adds a span to a list. Neighbouring queries see much the same, so it mostly joins one of the last, and little is left to sort.
func widened(spans []kernels.Span, added kernels.Span) []kernels.Span {
	const tried = 4
	for i := max(len(spans)-tried, 0); i < len(spans); i++ {
		if s := &spans[i]; added.Start <= s.End && s.Start <= added.End {
			s.Start, s.End = min(s.Start, added.Start), max(s.End, added.End)
			return spans
		}
	}
	return append(spans, added)
}

// tellKeys records, in the tiles of keys, what the ordinal-th tile of queries meets.
func (p *planner) tellKeys(query *entry, ordinal int32) {
	for _, r := range &query.runs {
		for key := r.first; key < r.end; key++ {
			e := &p.keys[key]
			if e.runs[0].end == ordinal && ordinal > 0 { // the usual case, kept quick
				e.runs[0].end++
			} else {
				e.meet(run{ordinal, ordinal + 1})
			}
			switch {
			case key < query.full.first || key >= query.full.end:
			case e.full.end == ordinal:
				e.full.end++
			case e.full.len() <= ordinal-e.full.end: // a short early run, such as the contexts', gives way
				e.full = run{ordinal, ordinal + 1}
			}
		}
	}
}
