package core

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

// taskHead runs a ranker, and predicts every task for each query's appended candidates.
type taskHead struct {
	tasks      []arch.Task
	candidates layers.Selection
	outputs    *graph.Value
}

func newTaskHead(d *declaration) head {
	b := d.b
	d.tokens.DeclareRanker(b, len(d.signals.Contexts), false)
	h := &taskHead{tasks: d.signals.Tasks}
	h.candidates = layers.Selection{Live: b.Input("candidates", kernels.I32, 1), Rows: b.Input("candidates' rows", kernels.I32, d.candidates)}
	h.outputs = d.network.Encode(b, d.tokens.Tokens, &h.candidates)
	b.Output(h.outputs)
	return h
}

func (h *taskHead) fill(plan *graph.Plan, queries []*Query) func(query, firstRow int) {
	starts := make([]int, len(queries)+1)
	for i, query := range queries {
		starts[i+1] = starts[i] + len(query.Appended)
	}
	graph.Fill[int32](plan, h.candidates.Live, 1)[0] = int32(starts[len(queries)])
	rows := graph.Fill[int32](plan, h.candidates.Rows, starts[len(queries)])
	return func(query, firstRow int) {
		for i := range queries[query].Appended {
			rows[starts[query]+i] = int32(firstRow + len(queries[query].Items) + i)
		}
	}
}

func (h *taskHead) collect(plan *graph.Plan, queries []*Query) {
	row := 0
	for _, query := range queries {
		query.Values = make([]float32, 0, len(query.Appended)*len(h.tasks))
		for range query.Appended {
			for task, output := range graph.Row[float32](plan, h.outputs, row) {
				query.Values = append(query.Values, h.tasks[task].Predict(output))
			}
			row++
		}
	}
}
