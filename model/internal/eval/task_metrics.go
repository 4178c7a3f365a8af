package eval

import (
	"cmp"
	"math"
	"slices"
)

// Prediction is a value and its label, which may be NaN for none.
type Prediction struct{ Value, Label float64 }

// logLoss is bounded, since a probability in F32 can round to 0 or 1.
func (p Prediction) logLoss() float64 {
	const least = 1e-7
	return -math.Log(max(p.Label*p.Value+(1-p.Label)*(1-p.Value), least))
}

func (p Prediction) squaredError() float64 { return (p.Value - p.Label) * (p.Value - p.Label) }

// TaskMetrics measures the predictions that have a label.
func TaskMetrics(predictions []Prediction, regression bool) map[string]float64 {
	return measureTask(slices.Clone(predictions), regression)
}

// measureTask is [TaskMetrics] in the predictions' own memory.
func measureTask(predictions []Prediction, regression bool) map[string]float64 {
	predictions = slices.DeleteFunc(predictions, func(p Prediction) bool { return math.IsNaN(p.Label) })
	mean := func(of func(Prediction) float64) (sum float64) {
		for _, p := range predictions {
			sum += of(p)
		}
		return sum / float64(len(predictions))
	}
	switch {
	case len(predictions) == 0:
		return map[string]float64{}
	case regression:
		return map[string]float64{
			"rmse": math.Sqrt(mean(Prediction.squaredError)),
			"mae":  mean(func(p Prediction) float64 { return math.Abs(p.Value - p.Label) }),
		}
	}
	metrics := map[string]float64{"logloss": mean(Prediction.logLoss)}
	if area := auc(predictions); !math.IsNaN(area) {
		metrics["auc"] = area
	}
	return metrics
}

// auc is the chance that a positive is predicted above a negative, with ties counting half. It sorts the predictions.
func auc(predictions []Prediction) float64 {
	slices.SortFunc(predictions, func(a, b Prediction) int { return cmp.Compare(a.Value, b.Value) })
	var wins, positives, negatives float64
	for first, end := 0, 0; first < len(predictions); first = end {
		tiedPositives := 0.0
		for ; end < len(predictions) && cmp.Compare(predictions[end].Value, predictions[first].Value) == 0; end++ {
			tiedPositives += predictions[end].Label
		}
		tiedNegatives := float64(end-first) - tiedPositives
		wins += tiedPositives * (negatives + tiedNegatives/2)
		positives, negatives = positives+tiedPositives, negatives+tiedNegatives
	}
	return wins / (positives * negatives)
}
