// Package labels reads a log as a ranker does: its actions, its contexts and the label of each task.
package labels

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
)

// Reader reads a log's events as a ranker does.
type Reader struct {
	log      *dataset.Log
	Actions  []int32 // the model's for each of the log's
	Contexts []Lookup[int32]
	Labels   []Lookup[float64] // of each task; NaN is none
}

// Lookup gives a value to each text of one of a log's columns.
type Lookup[V any] struct {
	column int // or actionColumn
	values []V
}

const actionColumn = -1

// Of returns an event's value.
func (l Lookup[V]) Of(history dataset.History, event int) V {
	switch {
	case l.column != actionColumn:
		return l.values[history.Cells[event*(len(history.Cells)/len(history.Items))+l.column]]
	case history.Actions == nil:
		return l.values[0]
	}
	return l.values[history.Actions[event]]
}

// NewReader refuses a log that lacks what a schema needs.
func NewReader(schema *features.Schema, log *dataset.Log) (*Reader, error) {
	l := &Reader{log: log}
	if schema.Actions != nil && log.Actions == nil {
		return nil, invalid.Errorf("the ranker was trained with actions, and the log has none: name their column with Options.Action")
	}
	for _, action := range log.Actions {
		known := features.Find(schema.Actions, action)
		// A server's export has events without an action, and a retriever's log gains new ones from night to night. Both are read as missing.
		if l.Actions = append(l.Actions, known); known < 0 && action != "" && schema.Retriever == nil {
			return nil, invalid.Errorf("the log has the action %.40q, and the ranker knows %s", action, invalid.Listed(schema.Actions))
		}
	}
	for _, context := range schema.Contexts {
		column, err := findColumn(log, context.Name)
		if err != nil {
			return nil, err
		}
		values := make([]int32, len(log.Columns[column]))
		for i, text := range log.Columns[column] {
			values[i] = features.Find(context.Values, text)
		}
		l.Contexts = append(l.Contexts, Lookup[int32]{column, values})
	}
	for _, task := range schema.LoggedTasks() {
		labels, err := labelsOf(task, log)
		if err != nil {
			return nil, err
		}
		if labels.column == actionColumn && slices.Contains(log.Actions, "") && !slices.Contains(schema.Actions, "") {
			labels.values[0] = math.NaN() // which is sorted first
		}
		l.Labels = append(l.Labels, labels)
	}
	return l, nil
}

func labelsOf(task features.Task, log *dataset.Log) (labels Lookup[float64], err error) {
	// largest keeps a prediction, and the squares of its errors, finite.
	const largest = 1e15
	texts := log.Actions
	if labels.column = actionColumn; task.Column != "" {
		if labels.column, err = findColumn(log, task.Column); err != nil {
			return labels, err
		}
		texts = log.Columns[labels.column]
	} else if texts == nil {
		labels.values = []float64{1} // every event is a positive
	}
	for _, text := range texts {
		label := 0.0
		switch {
		case slices.Contains(task.Actions, text):
			label = 1
		case task.Regression && text == "":
			label = math.NaN()
		case task.Regression:
			if label, err = strconv.ParseFloat(text, 64); err != nil || !(math.Abs(label) <= largest) {
				return labels, invalid.Errorf("the task %.40q predicts a number, and the column %s has %.40q, which is none of the form 1234.5 within ±10¹⁵; a binary task is NAME=ACTION,…",
					task.Name, cmp.Or(task.Column, "of actions"), text)
			}
		}
		labels.values = append(labels.values, label)
	}
	return labels, nil
}

// Check refuses a history that is not numbered as the log's are.
func (l *Reader) Check(history dataset.History) error {
	width, actions := len(l.log.Columns), min(len(l.log.Actions), 1)*len(history.Items)
	if len(history.Actions) != actions || len(history.Cells) != width*len(history.Items) {
		return invalid.Errorf("it has %d actions and %d cells, and needs %d and %d", len(history.Actions), len(history.Cells), actions, width*len(history.Items))
	}
	for _, action := range history.Actions {
		if action < 0 || int(action) >= len(l.Actions) {
			return invalid.Errorf("it has action %d, and the log has %d", action, len(l.Actions))
		}
	}
	for i, cell := range history.Cells {
		if cell < 0 || int(cell) >= len(l.log.Columns[i%width]) {
			return invalid.Errorf("it has the cell %d, which is no text of column %d", cell, i%width)
		}
	}
	return nil
}

// MeasureTasks gives the tasks their labels' mean and deviation over some histories, and refuses one whose label never varies.
func (l *Reader) MeasureTasks(tasks []features.Task, sampled int, users int, history func(user int) dataset.History) error {
	for i := range tasks {
		var count, mean, squares float64
		for user := range users {
			h := history(user)
			for event := range h.Items {
				if label := l.Labels[i].Of(h, event); !math.IsNaN(label) {
					change := label - mean
					count, mean = count+1, mean+change/(count+1)
					squares += change * (label - mean)
				}
			}
		}
		task := &tasks[i]
		switch {
		case task.Regression && squares == 0:
			return inside.Fieldf("tasks", "%.40q has nothing to learn: no two events to train on have different numbers", task.Name)
		case task.Regression:
			task.Mean, task.Deviation = mean, math.Sqrt(squares/count)
		case mean == 0:
			return inside.Fieldf("tasks", "%.40q has one class: it is false for every event to train on", task.Name)
		case squares == 0 && sampled == 0:
			return inside.Fieldf("tasks", "%.40q has one class: it is true for every event to train on; name fewer actions, or give Config.Negatives=%d to take random items as false",
				task.Name, defaultSampled)
		default:
			task.Mean = mean / float64(1+sampled)
		}
	}
	return nil
}

// OfSampled is that of a random item.
func OfSampled(task features.Task) float64 {
	if task.Regression {
		return math.NaN()
	}
	return 0
}
