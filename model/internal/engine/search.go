package engine

import (
	"github.com/transducer/transducer/internal/number"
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
}

func newSearchHead(d *declaration) head {
	b, users := d.b, d.encode(d.Sequences)
	h := &searchHead{search: d.catalogue.search(b, d.scoring)}
	if d.mode == RankMode {
		h.targets = b.Input("targets", kernels.I32, d.Sequences)
	}
	s := &h.search
	s.ExcludedOffsets, s.Excluded = b.Input("excluded offsets", kernels.I32, d.Sequences+1), b.Input("excluded", kernels.I32, d.excluded)
	if d.terms > 0 {
		s.TermOffsets = b.Input("term offsets", kernels.I32, d.Sequences+1)
		s.TermItems, s.Terms = b.Input("term items", kernels.I32, d.terms), b.Input("terms", kernels.F32, d.terms)
	}
	if d.masks > 0 {
		s.MaskOf = b.Input("mask of each user", kernels.I32, d.Sequences)
		s.Masks = b.InputRows("masks", kernels.I32, d.masks, maskWords(d.catalogue.units.Rows))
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
		if query.termCount() > 0 {
			own := query.termCount() - len(query.Matches)
			features.TableRows(termItems[termsAt[i]:], query.TermItems[:own])
			features.TableRows(termItems[int(termsAt[i])+own:], query.Matched)
			copy(terms[termsAt[i]:], query.Terms[:own])
			copy(terms[int(termsAt[i])+own:], query.Matches)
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

func maskWords(rows int) int { return number.CeilDiv(rows, 32) }

// sameMask reports whether a query that has an allow list shares it with another.
func sameMask(query, other *Query) bool {
	return len(query.Allowed) == len(other.Allowed) && &query.Allowed[0] == &other.Allowed[0]
}

// fillMasks writes one mask for the queries in a row that share an allow list.
func (h *searchHead) fillMasks(plan *graph.Plan, queries []*Query) {
	maskOf, masks := graph.Fill[int32](plan, h.search.MaskOf, len(queries)), 0
	for i, query := range queries {
		if maskOf[i] = -1; query.Allowed == nil {
			continue
		}
		if i == 0 || !sameMask(query, queries[i-1]) {
			mask := graph.FillRow[int32](plan, h.search.Masks, masks)
			clear(mask)
			for _, item := range query.Allowed {
				row := item + arch.FirstItemRow
				mask[row/32] |= 1 << (row % 32)
			}
			masks++
		}
		maskOf[i] = int32(masks - 1)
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
		scores := graph.Row[float32](plan, h.excludedScores, 0)
		for _, query := range queries {
			query.OwnScores, scores = append(query.OwnScores[:0], scores[:len(query.apart())]...), scores[query.excludedCount():]
		}
	}
}
