package core

import (
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
)

// searchHead searches the catalogue for the best items, or for a target's place.
type searchHead struct {
	search         layers.Search
	items          int
	ids, scores    *graph.Value // in TopKMode
	targets, ranks *graph.Value // in RankMode
}

func newSearchHead(d *declaration) head {
	b, users := d.b, d.encode(d.Sequences)
	h := &searchHead{items: d.catalogue.units.Rows - arch.FirstItemRow}
	if d.mode == RankMode {
		h.targets = b.Input("targets", kernels.I32, d.Sequences)
	}
	h.search = d.catalogue.search(b, b.Input("excluded offsets", kernels.I32, d.Sequences+1), b.Input("excluded", kernels.I32, d.excluded))
	if d.mode == RankMode {
		h.ranks = h.search.Rank(b, users, h.targets)
		b.Output(h.ranks)
	} else {
		h.ids, h.scores = h.search.TopK(b, users, d.top)
		b.Output(h.ids, h.scores)
	}
	return h
}

func (h *searchHead) fill(plan *graph.Plan, queries []*Query) func(query, firstRow int) {
	offsets, total := graph.Fill[int32](plan, h.search.ExcludedOffsets, h.search.ExcludedOffsets.Cols), 0
	for i := range offsets {
		offsets[i] = int32(total)
		if i < len(queries) {
			total += queries[i].exclusions(h.items)
		}
	}
	if h.targets != nil {
		targets := graph.Fill[int32](plan, h.targets, len(queries))
		for i, query := range queries {
			targets[i] = query.Target + arch.FirstItemRow
		}
	}
	excluded := graph.Fill[int32](plan, h.search.Excluded, total)
	return func(query, _ int) {
		queries[query].writeExclusions(excluded[offsets[query]:offsets[query+1]], h.items)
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
		query.Found, query.Values, found, values = found[:count], values[:count], found[count:], values[count:]
	}
}

// scoreHead scores each query's own candidates.
type scoreHead struct {
	owners, items layers.Selection
	scores        *graph.Value
}

func newScoreHead(d *declaration) head {
	b, users, h := d.b, d.encode(d.Sequences), &scoreHead{}
	live := b.Input("candidates", kernels.I32, 1)
	h.owners = layers.Selection{Live: live, Rows: b.Input("candidates' users", kernels.I32, d.candidates)}
	h.items = layers.Selection{Live: live, Rows: b.Input("candidates' items", kernels.I32, d.candidates)}
	h.scores = d.catalogue.score(b, h.owners.Gather(b, users), h.items)
	b.Output(h.scores)
	return h
}

func (h *scoreHead) fill(plan *graph.Plan, queries []*Query) func(query, firstRow int) {
	total := 0
	for _, query := range queries {
		total += len(query.Candidates)
	}
	graph.Fill[int32](plan, h.items.Live, 1)[0] = int32(total)
	owners, items := graph.Fill[int32](plan, h.owners.Rows, total)[:0], graph.Fill[int32](plan, h.items.Rows, total)
	for user, query := range queries {
		batch.TableRows(items[len(owners):], query.Candidates)
		for range query.Candidates {
			owners = append(owners, int32(user))
		}
	}
	return nil
}

func (h *scoreHead) collect(plan *graph.Plan, queries []*Query) {
	scores := graph.Row[float32](plan, h.scores, 0)
	for _, query := range queries {
		count := len(query.Candidates)
		query.Values, scores = slices.Clone(scores[:count]), scores[count:]
	}
}

// embedHead returns the users' vectors themselves.
type embedHead struct {
	noInputs
	widened *graph.Value
}

func newEmbedHead(d *declaration) head {
	h := &embedHead{widened: layers.Widen(d.b, d.encode(d.Sequences))}
	d.b.Output(h.widened)
	return h
}

func (h *embedHead) collect(plan *graph.Plan, queries []*Query) {
	for row, query := range queries {
		query.Values = slices.Clone(graph.Row[float32](plan, h.widened, row))
	}
}
