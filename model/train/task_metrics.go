package train

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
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

// guess is a prediction and its label, which may be NaN for none.
type guess struct{ prediction, label float64 }

// logLoss is bounded, since a probability in F32 can round to 0 or 1.
func (g guess) logLoss() float64 {
	const least = 1e-7
	return -math.Log(max(g.label*g.prediction+(1-g.label)*(1-g.prediction), least))
}

func (g guess) squaredError() float64 { return (g.prediction - g.label) * (g.prediction - g.label) }

func taskMetrics(guesses []guess, regression bool) TaskMetrics {
	guesses = slices.DeleteFunc(slices.Clone(guesses), func(g guess) bool { return math.IsNaN(g.label) })
	mean := func(of func(guess) float64) (sum float64) {
		for _, g := range guesses {
			sum += of(g)
		}
		return sum / float64(len(guesses))
	}
	switch {
	case len(guesses) == 0:
		return TaskMetrics{}
	case regression:
		return TaskMetrics{
			"rmse": math.Sqrt(mean(guess.squaredError)),
			"mae":  mean(func(g guess) float64 { return math.Abs(g.prediction - g.label) }),
		}
	}
	metrics := TaskMetrics{"logloss": mean(guess.logLoss)}
	if area := auc(guesses); !math.IsNaN(area) {
		metrics["auc"] = area
	}
	return metrics
}

// auc is the chance that a positive is predicted above a negative, with ties counting half. It sorts the guesses.
func auc(guesses []guess) float64 {
	slices.SortFunc(guesses, func(a, b guess) int { return cmp.Compare(a.prediction, b.prediction) })
	var wins, positives, negatives float64
	for first, end := 0, 0; first < len(guesses); first = end {
		tiedPositives := 0.0
		for ; end < len(guesses) && cmp.Compare(guesses[end].prediction, guesses[first].prediction) == 0; end++ {
			tiedPositives += guesses[end].label
		}
		tiedNegatives := float64(end-first) - tiedPositives
		wins += tiedPositives * (negatives + tiedNegatives/2)
		positives, negatives = positives+tiedPositives, negatives+tiedNegatives
	}
	return wins / (positives * negatives)
}
