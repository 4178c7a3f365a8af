package labels

import (
	"cmp"
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
)

// defaultSampled is how many negatives go with each event of a log that has only one kind.
const defaultSampled = 4

// SampledPerEvent is the number of random items that a ranker takes as false in every binary task.
func SampledPerEvent(config model.Config, schema *features.Schema) int {
	switch {
	case !slices.ContainsFunc(schema.Tasks, func(task features.Task) bool { return !task.Regression }):
		return 0
	case len(schema.Actions) <= 1 && schema.Retriever == nil:
		return cmp.Or(config.Negatives, defaultSampled)
	}
	return config.Negatives
}

// NewSchema takes a new ranker's actions and contexts from its log, which may be empty. The tasks are still to be measured.
// retriever is nil unless the ranker is for one.
func NewSchema(config model.Config, log *dataset.Log, retriever *features.Retriever) (_ *features.Schema, err error) {
	schema := &features.Schema{Actions: log.Actions, Retriever: retriever}
	if schema.Tasks, err = features.ParseTasks(config.Tasks); err != nil {
		return nil, err
	}
	switch {
	case len(log.Actions) > features.MaxActions:
		return nil, invalid.Errorf("the log has %d different actions, and the limit is %d; to predict a column of numbers, give Config.Tasks=NAME:COLUMN", len(log.Actions), features.MaxActions)
	case retriever != nil && schema.Tasks != nil && schema.Tasks[0].Regression:
		return nil, inside.Fieldf("tasks", "the first says what a chain's lists are for, so with a retriever it must be binary, as in liked=8,9,10")
	case retriever != nil && (len(schema.Tasks) == kernels.MaxTasks || slices.ContainsFunc(schema.Tasks, func(task features.Task) bool { return task.Name == features.ChosenTask })):
		return nil, inside.Fieldf("tasks", "a ranker for a retriever adds the task %q, so it takes at most %d others, with other names", features.ChosenTask, kernels.MaxTasks-1)
	case retriever != nil:
		schema.Tasks = append(schema.Tasks, features.Task{Name: features.ChosenTask, Mean: 1 / float64(1+retriever.Candidates)})
	case schema.Tasks == nil && len(log.Actions) > 1:
		return nil, inside.Fieldf("tasks", "say which actions to predict, as in Config.Tasks=liked=%.40s; the log has %s", log.Actions[len(log.Actions)-1], invalid.Listed(log.Actions))
	case schema.Tasks == nil:
		schema.Tasks = []features.Task{{Name: cmp.Or(strings.Join(log.Actions, ""), "event"), Actions: log.Actions}}
	}
	for _, task := range schema.Tasks {
		if log.Actions == nil && (task.Actions != nil || task.Regression && task.Column == "") {
			return nil, inside.Fieldf("tasks", "%.40q needs a log with actions: name their column with Options.Action", task.Name)
		}
		for _, action := range task.Actions {
			if features.Find(log.Actions, action) < 0 {
				return nil, inside.Fieldf("tasks", "%.40q names the action %.40q, which no event has; the log has %s", task.Name, action, invalid.Listed(log.Actions))
			}
		}
	}
	for _, name := range features.ParseContexts(config.Context) {
		column, err := findColumn(log, name)
		if err != nil {
			return nil, err
		}
		if repeatsActions(log, column) {
			return nil, inside.Fieldf("context", "the column %.40q holds the actions, so a candidate would see its own label", name)
		}
		values := slices.DeleteFunc(slices.Clone(log.Columns[column]), func(value string) bool { return value == "" })
		if len(values) > features.MaxContextValues {
			return nil, inside.Fieldf("context", "the column %.40q has %d different values, and the limit is %d", name, len(values), features.MaxContextValues)
		}
		schema.Contexts = append(schema.Contexts, features.Context{Name: name, Values: values})
	}
	return schema, nil
}

func repeatsActions(log *dataset.Log, column int) bool {
	repeats := len(log.Actions) > 1 && slices.Equal(log.Columns[column], log.Actions)
	for user := 0; repeats && user < len(log.Users); user++ {
		history := log.History(user)
		for event, action := range history.Actions {
			repeats = repeats && history.Cells[event*len(log.Columns)+column] == action
		}
	}
	return repeats
}

func findColumn(log *dataset.Log, name string) (int, error) {
	column := slices.Index(log.Options.Columns, name)
	if column < 0 {
		return 0, invalid.Errorf("the ranker needs the column %.40q, and the log was read without it: read it with the config's Columns", name)
	}
	return column, nil
}
