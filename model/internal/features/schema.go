package features

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model/internal/arch"
)

// The limits of a ranker.
const (
	MaxActions       = 1 << 12
	MaxContextValues = 1 << 20
	MaxContexts      = 16
	MaxSampled       = 64
)

// Schema is what a ranker reads besides items and times, and what it predicts. Its first log fixes them.
type Schema struct {
	Actions   []string   `json:"actions"` // sorted; none if the log had no action column
	Contexts  []Context  `json:"contexts,omitempty"`
	Tasks     []Task     `json:"tasks"`
	Retriever *Retriever `json:"retriever,omitempty"` // nil unless it was trained for one
}

// Context is a category that describes the moment of a request, such as its device.
type Context struct {
	Name   string   `json:"name"`
	Values []string `json:"values"` // sorted
}

// Task is one thing that a ranker predicts.
type Task struct {
	Name string `json:"name"`
	// Actions are those that make a binary task true. A regression has none.
	Actions    []string `json:"actions,omitempty"`
	Regression bool     `json:"regression,omitempty"`
	Column     string   `json:"column,omitempty"` // that holds a regression's numbers; if empty, the action does

	// The labels' mean in training, and a regression's standard deviation. An output of 0 predicts the mean.
	Mean      float64 `json:"mean"`
	Deviation float64 `json:"deviation,omitempty"`
}

// Offset is what the loss adds to the task's output.
func (t Task) Offset() float64 {
	if t.Regression {
		return 0
	}
	return math.Log(t.Mean / (1 - t.Mean))
}

// Standardize returns a label as the loss takes it.
func (t Task) Standardize(label float64) float32 {
	if t.Regression {
		label = (label - t.Mean) / t.Deviation
	}
	return float32(label)
}

// Predict turns every stride-th output into a probability, or into a regression's number.
func (t Task) Predict(outputs []float32, stride int) {
	offset := t.Offset()
	for i := 0; i < len(outputs); i += stride {
		if output := float64(outputs[i]); t.Regression {
			outputs[i] = float32(t.Mean + t.Deviation*output)
		} else {
			outputs[i] = float32(1 / (1 + math.Exp(-output-offset)))
		}
	}
}

// Find returns a word's place in a sorted list, or −1.
func Find(sorted []string, word string) int32 {
	if place, found := slices.BinarySearch(sorted, word); found {
		return int32(place)
	}
	return -1
}

// Validate checks what a file holds.
func (s *Schema) Validate() error {
	switch {
	case len(s.Tasks) < 1 || len(s.Tasks) > kernels.MaxTasks || len(s.Contexts) > MaxContexts:
		return fmt.Errorf("%d tasks and %d contexts are not from 1 to %d and at most %d", len(s.Tasks), len(s.Contexts), kernels.MaxTasks, MaxContexts)
	case !slices.IsSorted(s.Actions) || slices.ContainsFunc(s.Contexts, func(c Context) bool { return !slices.IsSorted(c.Values) }):
		return errors.New("the actions, or the values of a context, are not sorted")
	}
	for _, task := range s.Tasks {
		if task.Regression && task.Deviation <= 0 || !task.Regression && (task.Mean <= 0 || task.Mean >= 1) {
			return fmt.Errorf("the task %.40q has labels that do not vary", task.Name)
		}
	}
	if s.Retriever != nil {
		return s.Retriever.validate(s.Tasks)
	}
	return nil
}

// Sizes are those of the ranker's tables.
func (s *Schema) Sizes() arch.RankerSizes {
	sizes := arch.RankerSizes{Actions: len(s.Actions), Tasks: len(s.Tasks), Corrects: s.Retriever != nil}
	for _, context := range s.Contexts {
		sizes.Contexts = append(sizes.Contexts, len(context.Values))
	}
	return sizes
}

// Clone returns a copy that shares nothing, or nil for nil.
func (s *Schema) Clone() *Schema {
	if s == nil {
		return nil
	}
	clone := &Schema{slices.Clone(s.Actions), slices.Clone(s.Contexts), slices.Clone(s.Tasks), nil}
	if s.Retriever != nil {
		clone.Retriever = new(*s.Retriever)
	}
	for i := range clone.Contexts {
		clone.Contexts[i].Values = slices.Clone(s.Contexts[i].Values)
	}
	for i := range clone.Tasks {
		clone.Tasks[i].Actions = slices.Clone(s.Tasks[i].Actions)
	}
	return clone
}

// ParseTasks reads a configuration's tasks, which still lack their Mean and Deviation.
func ParseTasks(list string) (tasks []Task, err error) {
	for _, text := range split(list, ";") {
		name, actions, binary := strings.Cut(text, "=")
		task, hasColumn := Task{Actions: split(actions, ","), Regression: !binary}, false
		if !binary {
			name, task.Column, hasColumn = strings.Cut(text, ":")
		}
		task.Name, task.Column = strings.TrimSpace(name), strings.TrimSpace(task.Column)
		switch {
		case task.Name == "" || strings.Contains(task.Name, ",") || binary && task.Actions == nil || hasColumn && task.Column == "":
			return nil, fmt.Errorf("%.60q is not NAME=ACTION,… for a binary task, or NAME or NAME:COLUMN for a regression", text)
		case slices.ContainsFunc(tasks, func(earlier Task) bool { return earlier.Name == task.Name }):
			return nil, fmt.Errorf("two are named %.40q", task.Name)
		case len(tasks) == kernels.MaxTasks:
			return nil, fmt.Errorf("there are more than %d", kernels.MaxTasks)
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

// ParseContexts lists the columns in a configuration's context.
func ParseContexts(text string) []string { return split(text, ",") }

// split returns the parts that are not blank, without the spaces around them.
func split(text, separator string) (parts []string) {
	for part := range strings.SplitSeq(text, separator) {
		if part = strings.TrimSpace(part); part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}
