package engine

import (
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
)

// searchHead searches the catalogue for the best items, or for a target's place.
type searchHead struct {
	search         layers.Search
	ids, scores    *graph.Value // in TopKMode
	excludedScores *graph.Value // there too, for queries that are Apart; the last output
	targets, ranks *graph.Value // in RankMode
	starts         []int        // of each query's excludedScores; kept to be reused
}

func newSearchHead(d *declaration) head {
	return searchWith(d, d.encode(d.Sequences), d.catalogue.search(d.b, d.scoring))
}

func searchWith(d *declaration, users *graph.Value, search layers.Search) *searchHead {
	b := d.b
	h := &searchHead{search: search}
	if d.mode == RankMode {
		h.targets = b.Input("targets", kernels.I32, d.Sequences)
	}
	s := &h.search
	s.ExcludedOffsets, s.Excluded = b.Input("excluded offsets", kernels.I32, d.Sequences+1), b.Input("excluded", kernels.I32, d.excluded)
	if d.terms > 0 {
		s.TermOffsets = b.Input("term offsets", kernels.I32, d.Sequences+1)
		s.TermItems, s.Terms = b.Input("term items", kernels.I32, d.terms), b.Input("terms", kernels.F32, d.terms)
	}
	if d.masked {
		s.Masks, s.MaskOf = b.External("masks", d.masks.rows), b.Input("mask of each user", kernels.I32, d.Sequences)
	}
	if d.boosts > 0 {
		s.BoostOffsets = b.Input("boost offsets", kernels.I32, d.Sequences+1)
		s.BoostMasks, s.Boosts = b.Input("boost masks", kernels.I32, d.boosts), b.Input("boosts", kernels.F32, d.boosts)
	}
	switch {
	case d.mode == RankMode:
		h.ranks = s.Rank(b, users, h.targets)
		b.Output(h.ranks)
	case d.apart:
		h.ids, h.scores, h.excludedScores = s.TopKAndExcluded(b, users, d.top)
		b.Output(h.ids, h.scores, h.excludedScores)
	default:
		h.ids, h.scores = s.TopK(b, users, d.top)
		b.Output(h.ids, h.scores)
	}
	return h
}

func (h *searchHead) fill(plan *graph.Plan, queries []*Query) func(query, firstRow int) {
	s := &h.search
	if h.targets != nil {
		targets := graph.Fill[int32](plan, h.targets, len(queries))
		for i, query := range queries {
			targets[i] = query.Target + arch.FirstItemRow
		}
	}
	if s.Masks != nil {
		h.fillMasks(plan, queries)
	}
	excludedAt := fillOffsets(plan, s.ExcludedOffsets, queries, (*Query).excludedCount)
	excluded := graph.Fill[int32](plan, s.Excluded, int(excludedAt[len(queries)]))
	var termsAt, termItems []int32
	var terms []float32
	if s.Terms != nil {
		termsAt = fillOffsets(plan, s.TermOffsets, queries, (*Query).termCount)
		total := int(termsAt[len(queries)])
		termItems, terms = graph.Fill[int32](plan, s.TermItems, total), graph.Fill[float32](plan, s.Terms, total)
	}
	return func(i, _ int) {
		query := queries[i]
		features.TableRows(excluded[excludedAt[i]:], query.apart())
		features.TableRows(excluded[int(excludedAt[i])+len(query.apart()):], query.Excluded)
		if query.termCount() == 0 {
			return
		}
		matchesAt := int(termsAt[i+1]) - len(query.Matches)
		features.TableRows(termItems[matchesAt:], query.Matched)
		copy(terms[matchesAt:], query.Matches)
		if !query.Apart { // or else its caller is writing them now
			features.TableRows(termItems[termsAt[i]:], query.TermItems)
			copy(terms[termsAt[i]:], query.Terms)
		}
	}
}

// fillOffsets says where each query's list starts, when they lie end to end.
func fillOffsets(plan *graph.Plan, input *graph.Value, queries []*Query, length func(*Query) int) []int32 {
	offsets, total := graph.Fill[int32](plan, input, input.Cols), 0
	for i := range offsets {
		offsets[i] = int32(total)
		if i < len(queries) {
			total += length(queries[i])
		}
	}
	return offsets
}

// fillMasks names the rows that the queries' masks have in the pool.
func (h *searchHead) fillMasks(plan *graph.Plan, queries []*Query) {
	s := &h.search
	maskOf := graph.Fill[int32](plan, s.MaskOf, len(queries))
	for i, query := range queries {
		if maskOf[i] = -1; query.Mask != nil {
			maskOf[i] = query.Mask.row
		}
	}
	if s.Boosts == nil {
		return
	}
	total := int(fillOffsets(plan, s.BoostOffsets, queries, func(q *Query) int { return len(q.Boosts) })[len(queries)])
	rows, boosts := graph.Fill[int32](plan, s.BoostMasks, total)[:0], graph.Fill[float32](plan, s.Boosts, total)[:0]
	for _, query := range queries {
		for _, boost := range query.Boosts {
			rows, boosts = append(rows, boost.row), append(boosts, boost.By)
		}
	}
}

func (h *searchHead) collect(plan *graph.Plan, queries []*Query) {
	if h.ranks != nil {
		for row, query := range queries {
			query.Rank = graph.Row[int32](plan, h.ranks, 0)[row]
		}
		return
	}
	most := 0
	for _, query := range queries {
		most += query.Top
	}
	found, values := make([]int32, most), make([]float32, most)
	for row, query := range queries {
		ids, count := graph.Row[int32](plan, h.ids, row), 0
		for ; count < query.Top && ids[count] >= 0; count++ {
			found[count] = ids[count] - arch.FirstItemRow
		}
		copy(values[:count], graph.Row[float32](plan, h.scores, row))
		query.Found, query.Values, found, values = found[:count:count], values[:count:count], found[count:], values[count:]
	}
	if h.excludedScores != nil {
		h.collectOwn(graph.Row[float32](plan, h.excludedScores, 0), queries)
	}
}

func (h *searchHead) collectOwn(scores []float32, queries []*Query) {
	const perScore = 3 * time.Nanosecond // other cores have the memory that they go to
	h.starts = append(h.starts[:0], 0)
	for i, query := range queries {
		h.starts = append(h.starts, h.starts[i]+query.excludedCount())
	}
	spread.Ranges(len(queries), time.Duration(h.starts[len(queries)])*perScore, func(first, end int) {
		for i, query := range queries[first:end] {
			query.OwnScores = append(query.OwnScores[:0], scores[h.starts[first+i]:][:len(query.apart())]...)
		}
	})
}
