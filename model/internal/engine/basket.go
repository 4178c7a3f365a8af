package engine

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
)

// similarHead searches with the direction of the sum of some items' unit vectors. It runs no network.
type similarHead struct {
	*searchHead
	firsts                   layers.Selection // of each basket
	offsets, others, weights *graph.Value
}

func newSimilarHead(d *declaration) head {
	b, h, search := d.b, &similarHead{}, d.catalogue.search(d.b, 0)
	h.firsts = layers.Selection{Live: b.Input("baskets", kernels.I32, 1), Rows: b.Input("baskets' first items", kernels.I32, d.Sequences)}
	h.offsets = b.Input("basket offsets", kernels.I32, d.Sequences+1)
	h.others, h.weights = b.Input("baskets' other items", kernels.I32, d.candidates), b.Input("their weights", kernels.F32, d.candidates)
	firsts := h.firsts.Gather(b, search.Items)
	sums := b.New(firsts.Shape)
	b.Apply(graph.Op{Name: "sum baskets", In: []*graph.Value{firsts, search.Items, h.offsets, h.others, h.weights}, Out: []*graph.Value{sums}, Launch: func(f *graph.Frame) error {
		bags := kernels.Bags{Offsets: f.Tensor(h.offsets), Features: f.Tensor(h.others), Weights: f.Tensor(h.weights)}
		return f.Device.EmbedBags(kernels.EmbedBags{Own: f.Tensor(firsts), Bags: bags, Table: f.Tensor(search.Items), Out: f.Tensor(sums), Live: f.Live(sums)})
	}})
	h.searchHead = searchWith(d, arch.UnitNorm.Forward(b, sums, nil, nil).Value, search)
	return h
}

func (h *similarHead) fill(plan *graph.Plan, queries []*Query) func(query, firstRow int) {
	graph.Fill[int32](plan, h.firsts.Live, 1)[0] = int32(len(queries))
	offsets := fillOffsets(plan, h.offsets, queries, func(q *Query) int { return len(q.Candidates) - 1 })
	total := int(offsets[len(queries)])
	firsts, others, weights := graph.Fill[int32](plan, h.firsts.Rows, len(queries)), graph.Fill[int32](plan, h.others, total), graph.Fill[float32](plan, h.weights, total)
	for i := range weights {
		weights[i] = 1
	}
	fillSearch := h.searchHead.fill(plan, queries)
	for i, query := range queries {
		features.TableRows(firsts[i:], query.Candidates[:1])
		features.TableRows(others[offsets[i]:], query.Candidates[1:])
		fillSearch(i, 0)
	}
	return nil
}
