package engine

import (
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/features"
)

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
		features.TableRows(items[len(owners):], query.Candidates)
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
