package model

import (
	"maps"
	"slices"

	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
)

// Signals is what a ranker reads and predicts: its Actions, Contexts and Tasks.
type Signals = arch.Signals

// refuseRanker is the error of asking a ranker for what only a retrieval model has.
func refuseRanker(contents *core.Contents) error {
	if contents.Signals == nil {
		return nil
	}
	return arch.Fieldf("", "the model is a ranker, which only scores candidates: use score, or a retrieval model to recommend and embed")
}

// checkActions refuses an action that a ranker does not know. One that was trained without actions reads none.
func checkActions(history []Event, signals *Signals) error {
	for i := 0; i < len(history) && len(signals.Actions) > 0; i++ {
		if action := history[i].Action; action != "" && arch.Find(signals.Actions, action) < 0 {
			return arch.Fieldf(eventField(i, ".action"), "%.40q is not one that the model knows: %s", action, arch.Listed(signals.Actions))
		}
	}
	return nil
}

// appendCandidates turns a query's candidates into a ranker's rows.
func (c *call) appendCandidates(request *Request, query *core.Query, reply *Reply) {
	signals, unused := c.Contents.Signals, maps.Clone(request.Context)
	context := make([]int32, len(signals.Contexts))
	for i, known := range signals.Contexts {
		if context[i] = arch.Find(known.Values, request.Context[known.Name]); context[i] >= 0 {
			delete(unused, known.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		reply.ignore("context."+name, true)
	}
	query.Appended = make([]batch.Candidate, len(query.Candidates))
	for i, item := range query.Candidates {
		query.Appended[i] = batch.Candidate{Item: item, Seen: int32(len(query.Items)), Time: query.Now, Context: context}
	}
	reply.Tasks = make(map[string][]float32, len(signals.Tasks))
	for _, task := range signals.Tasks {
		reply.Tasks[task.Name] = make([]float32, len(reply.Items))
	}
}

func (c *call) answerTasks(query *core.Query, reply *Reply) {
	tasks := c.Contents.Signals.Tasks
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
}
