package engine

import (
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/features"
)

// taskHead runs a ranker, and predicts every task for each query's appended candidates.
type taskHead struct {
	noInputs
	tasks   []features.Task
	outputs *graph.Value
}

func newTaskHead(d *declaration) head {
	h := &taskHead{tasks: d.Schema.Tasks}
	h.outputs = d.encode(d.candidates)
	d.b.Output(h.outputs)
	return h
}

func (h *taskHead) collect(plan *graph.Plan, queries []*Query) {
	row := 0
	for _, query := range queries {
		query.Values = make([]float32, 0, len(query.Appended)*len(h.tasks))
		for range query.Appended {
			query.Values, row = append(query.Values, graph.Row[float32](plan, h.outputs, row)...), row+1
		}
		for task := range h.tasks {
			h.tasks[task].Predict(query.Values[min(task, len(query.Values)):], len(h.tasks))
		}
	}
}
