package train

import (
	"cmp"
	"slices"
	"strings"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
)

// defaultSampled is how many negatives go with each event of a log that has only one kind.
const defaultSampled = 4

// sampledPerEvent is the number of random items that a ranker takes as false in every binary task.
func sampledPerEvent(config model.Config, signals *model.Signals) int {
	switch {
	case !slices.ContainsFunc(signals.Tasks, func(task arch.Task) bool { return !task.Regression }):
		return 0
	case len(signals.Actions) <= 1:
		return cmp.Or(config.Negatives, defaultSampled)
	}
	return config.Negatives
}

// newSignals takes a new ranker's actions and contexts from its log, which may be empty. The tasks are still to be measured.
func newSignals(config model.Config, log *dataset.Log) (_ *model.Signals, err error) {
	signals := &model.Signals{Actions: log.Actions}
	if signals.Tasks, err = arch.ParseTasks(config); err != nil {
		return nil, err
	}
	switch {
	case len(log.Actions) > arch.MaxActions:
		return nil, core.Invalidf("the log has %d different actions, and the limit is %d; to predict a column of numbers, give --task NAME:COLUMN", len(log.Actions), arch.MaxActions)
	case signals.Tasks == nil && len(log.Actions) > 1:
		return nil, arch.Fieldf("tasks", "say which actions to predict, as in --task liked=%.40s; the log has %s", log.Actions[len(log.Actions)-1], arch.Listed(log.Actions))
	case signals.Tasks == nil:
		signals.Tasks = []arch.Task{{Name: cmp.Or(strings.Join(log.Actions, ""), "event"), Actions: log.Actions}}
	}
	for _, task := range signals.Tasks {
		if log.Actions == nil && (task.Actions != nil || task.Regression && task.Column == "") {
			return nil, arch.Fieldf("tasks", "%.40q needs a log with actions: name their column with --action", task.Name)
		}
		for _, action := range task.Actions {
			if arch.Find(log.Actions, action) < 0 {
				return nil, arch.Fieldf("tasks", "%.40q names the action %.40q, which no event has; the log has %s", task.Name, action, arch.Listed(log.Actions))
			}
		}
	}
	for _, name := range arch.ContextNames(config) {
		column, err := findColumn(log, name)
		if err != nil {
			return nil, err
		}
		if repeatsActions(log, column) {
			return nil, arch.Fieldf("context", "the column %.40q holds the actions, so a candidate would see its own label", name)
		}
		values := slices.DeleteFunc(slices.Clone(log.Columns[column]), func(value string) bool { return value == "" })
		if len(values) > arch.MaxContextValues {
			return nil, arch.Fieldf("context", "the column %.40q has %d different values, and the limit is %d", name, len(values), arch.MaxContextValues)
		}
		signals.Contexts = append(signals.Contexts, arch.Context{Name: name, Values: values})
	}
	return signals, nil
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
		return 0, core.Invalidf("the ranker needs the column %.40q, and the log was read without it: set Options.Columns to Config.Columns()", name)
	}
	return column, nil
}
