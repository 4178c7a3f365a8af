package train

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/invalid"
)

// TaskScores say how well a ranker predicts one task.
type TaskScores struct {
	Name       string
	Regression bool
	Targets    int // that have a label
	Positives  int // of a binary task
	TaskMetrics
	// Baselines has "item", each item's smoothed mean label, and unless negatives are
	// sampled "item+user", which adds how far the user's earlier labels were from those.
	Baselines map[string]TaskMetrics
	Old       TaskMetrics // of EvalOptions.Against
}

// TaskMetrics has "logloss" and, unless the targets are of one class, "auc" for a
// binary task; and "rmse" and "mae" for a regression. It is empty without targets.
type TaskMetrics map[string]float64

// MarshalJSON writes the metrics beside the counts.
func (s TaskScores) MarshalJSON() ([]byte, error) {
	fields := object{"targets": s.Targets}
	if !s.Regression {
		fields["positives"] = s.Positives
	}
	for name, value := range s.TaskMetrics {
		fields[name] = value
	}
	if s.Baselines != nil {
		fields["baselines"] = s.Baselines
	}
	if s.Old != nil {
		fields["old"] = s.Old
	}
	return json.Marshal(fields)
}

// headline returns the metric that a task is first judged by.
func (m TaskMetrics) headline() (name string, value float64) {
	for _, name = range [...]string{"auc", "rmse", "logloss"} {
		if value, found := m[name]; found {
			return name, value
		}
	}
	return name, 0
}

// evaluateTasks has a ranker predict each task of each held-out event from the events of its case's history.
func evaluateTasks(ctx context.Context, r *Report, models []*model.Model, split *dataset.Split, options EvalOptions) error {
	if options.Metric != "" || options.Cutoffs != nil || options.Seen != "" || options.SeenWindow {
		return invalid.Errorf("EvalOptions.Metric, EvalOptions.Cutoffs, EvalOptions.Seen and EvalOptions.SeenWindow are for retrieval models, and this is a ranker")
	}
	set, err := eval.NewTaskSet(split, models...)
	if err != nil {
		return err
	}
	r.Protocol = holdoutName(split) + ": each held-out event, predicted from the user's earlier ones"
	if set.Sampled > 0 {
		r.Protocol += fmt.Sprintf(", beside %d random items as negatives", set.Sampled)
	}
	r.Users, r.Targets, r.UnknownTargets, r.Items = set.Users, set.Targets, set.Unknown, models[0].Describe().Items
	predictions := make([][][]eval.Prediction, len(models)) // by model and task
	for i, m := range models {
		if predictions[i], err = set.Predict(ctx, m); err != nil {
			return ofModel(i, err)
		}
	}
	for i, task := range set.Tasks {
		scores := TaskScores{Name: task.Name, Regression: task.Regression, TaskMetrics: eval.TaskMetrics(predictions[0][i], task.Regression)}
		for _, p := range predictions[0][i] {
			if !math.IsNaN(p.Label) {
				scores.Targets++
			}
			if p.Label == 1 && !task.Regression {
				scores.Positives++
			}
		}
		if !options.brief {
			scores.Baselines = map[string]TaskMetrics{}
			for name, metrics := range set.Baselines(i) {
				scores.Baselines[name] = metrics
			}
		}
		if options.Against != nil {
			scores.Old = eval.TaskMetrics(predictions[1][i], task.Regression)
		}
		r.Tasks = append(r.Tasks, scores)
	}
	if options.Against != nil {
		r.Against = newComparison(set.Compare(predictions[0][0], predictions[1][0]), options)
	}
	r.Warnings = slices.Concat(splitWarnings(split, model.SeenKeep), r.Warnings, r.taskWarnings())
	return nil
}
