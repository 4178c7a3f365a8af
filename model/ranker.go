package model

import (
	"maps"
	"slices"

	"github.com/transducer/transducer/model/internal/engine"
	"github.com/transducer/transducer/model/internal/features"
)

// taskScorer scores candidates by a ranker's tasks. Each is a row after those of the history.
type taskScorer struct{}

func (taskScorer) preprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	if _, err := c.resolveCandidates(request, "", query, reply); err != nil {
		return err
	}
	reply.ignore("explain", request.Explain)
	schema, unused := c.Schema, maps.Clone(request.Context)
	context := make([]int32, len(schema.Contexts))
	for i, known := range schema.Contexts {
		if context[i] = features.Find(known.Values, request.Context[known.Name]); context[i] >= 0 {
			delete(unused, known.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		reply.ignore("context."+name, true)
	}
	query.Appended = make([]features.Candidate, len(query.Candidates))
	for i, item := range query.Candidates {
		query.Appended[i] = features.Candidate{Item: item, Seen: int32(len(query.Items)), Time: query.Now, Context: context}
	}
	reply.Tasks = make(map[string][]float32, len(schema.Tasks))
	for _, task := range schema.Tasks {
		reply.Tasks[task.Name] = make([]float32, len(reply.Items))
	}
	if len(query.Candidates) > 0 {
		query.Mode = engine.TasksMode
	}
	return nil
}

func (taskScorer) postprocess(c *call, _ *Request, query *engine.Query, reply *Reply) error {
	tasks := c.Schema.Tasks
	for t, task := range tasks {
		predictions, next := reply.Tasks[task.Name], t
		for i, item := range reply.Items {
			if !item.Unscored {
				predictions[i], next = query.Values[next], next+len(tasks)
			}
		}
	}
	for i, score := range reply.Tasks[tasks[0].Name] {
		reply.Items[i].Score = score
	}
	return nil
}
