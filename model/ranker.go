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
	reply.ignore("boost", request.Boost != nil)
	reply.ignore("explain", request.Explain)
	c.appendCandidates(request, query, reply)
	return nil
}

// appendCandidates gives each of a query's candidates its row, and the reply room for their predictions.
func (c *call) appendCandidates(request *Request, query *engine.Query, reply *Reply) {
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
	end := int(c.appendedUsed.Add(int64(len(query.Candidates))))
	query.Appended = c.appended[end-len(query.Candidates) : end : end]
	for i, item := range query.Candidates {
		to := &query.Appended[i] // in place, since copying what was just written stalls the processor
		to.Item, to.Seen, to.Time, to.Context = item, int32(len(query.Items)), query.Now, context
	}
	reply.Tasks = make(map[string][]float32, len(schema.Tasks))
	for _, task := range schema.Tasks {
		reply.Tasks[task.Name] = make([]float32, len(reply.Items))
	}
	if len(query.Candidates) > 0 {
		query.Mode = engine.TasksMode
	}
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

// adjuster gives a chain the ranker's term for each candidate. It refuses nothing that a retriever accepts:
// an unknown action is a missing one, and an unknown item is one about which nothing has been learnt.
type adjuster struct{ taskScorer }

func (adjuster) preprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	isUnknown := func(e Event) bool {
		return e.Action != "" && features.Find(c.Schema.Actions, e.Action) == features.Unknown
	}
	if reply.ignore("history.action", slices.ContainsFunc(request.History, isUnknown)); reply.Ignored != nil {
		request = new(*request)
		request.History = slices.Clone(request.History)
		for i, event := range request.History {
			if isUnknown(event) {
				request.History[i].Action = ""
			}
		}
	}
	items, err := c.resolve(request, "", query, reply)
	if err != nil {
		return err
	}
	query.Candidates, reply.Items = items[len(items):][:len(request.Candidates)], make([]Scored, len(request.Candidates))
	c.Vocabulary.FindList(query.Candidates, request.Candidates)
	c.appendCandidates(request, query, reply)
	return nil
}

func (a adjuster) postprocess(c *call, request *Request, query *engine.Query, reply *Reply) error {
	if err := a.taskScorer.postprocess(c, request, query, reply); err != nil {
		return err
	}
	var weights features.Weights
	first, chosen := reply.Tasks[c.Schema.Tasks[0].Name], reply.Tasks[c.Schema.Tasks[len(c.Schema.Tasks)-1].Name]
	if c.Schema.Retriever != nil { // a reload may just have brought in one without
		weights = c.Schema.Retriever.Weights
	}
	for i, term := range weights.Terms(first, chosen, c.Features.EventsOf(query.Candidates)) {
		reply.Items[i].Score = term
	}
	if c.Tallies == nil {
		return nil
	}
	history, byTime := request.History, func(a, b Event) int { return a.Time.Compare(b.Time) }
	if !slices.IsSortedFunc(history, byTime) {
		history = slices.SortedStableFunc(slices.Values(history), byTime)
	}
	for i, terms := range c.Tallies.Terms(len(history), func(event int) string { return history[event].Item }, request.Candidates) {
		reply.Items[i].Score += weights.Tallied(terms)
	}
	return nil
}
