package engine

import (
	"slices"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
)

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
