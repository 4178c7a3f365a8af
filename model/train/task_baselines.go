package train

import (
	"math"

	"github.com/transducer/transducer/model/dataset"
)

// baselines predicts a task from means that are drawn towards the overall one.
func (e *exam) baselines(t int) map[string]TaskMetrics {
	const prior = 5 // labels' worth of that mean
	task, labels := e.tasks[t], e.labels[t]
	sums, counts, events := make([]float64, len(e.log.Items)), make([]float64, len(e.log.Items)), 0.0
	eachLabel := func(history dataset.History, visit func(item int32, label float64)) {
		for event, item := range history.Items {
			if label := labels.of(history, event); !math.IsNaN(label) {
				visit(item, label)
			}
		}
	}
	for user := range e.log.Users {
		eachLabel(e.split.Train(user), func(item int32, label float64) {
			sums[item], counts[item], events = sums[item]+label, counts[item]+1, events+1
		})
	}
	timesSampled := 0.0
	if !task.Regression {
		timesSampled = events * float64(e.sampled) / float64(len(e.pool))
	}
	itemMean := func(item int32) float64 {
		return (sums[item] + prior*task.Mean) / (counts[item] + timesSampled + prior)
	}

	var byItem, byBoth []guess
	for _, q := range e.questions {
		var excess, count float64
		eachLabel(q.History, func(item int32, label float64) { excess, count = excess+label-itemMean(item), count+1 })
		for place, item := range q.items {
			label, both := e.label(q, place, t), itemMean(item)+excess/(count+prior)
			if !task.Regression {
				both = min(max(both, task.Mean/100), 1-(1-task.Mean)/100)
			}
			byItem, byBoth = append(byItem, guess{itemMean(item), label}), append(byBoth, guess{both, label})
		}
	}
	baselines := map[string]TaskMetrics{"item": taskMetrics(byItem, task.Regression)}
	if timesSampled == 0 {
		baselines["item+user"] = taskMetrics(byBoth, task.Regression)
	}
	return baselines
}
