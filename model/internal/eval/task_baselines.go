package eval

import (
	"math"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model/dataset"
)

// Baselines predicts a task from means that are drawn towards the overall one.
func (s *TaskSet) Baselines(t int) map[string]map[string]float64 {
	const prior = 5 // labels' worth of that mean
	task, lookup := s.Tasks[t], s.labels.Labels[t]
	sums, counts, events := make([]float64, len(s.split.Log.Items)), make([]float64, len(s.split.Log.Items)), 0.0
	eachLabel := func(history dataset.History, visit func(item int32, label float64)) {
		for event, item := range history.Items {
			if label := lookup.Of(history, event); !math.IsNaN(label) {
				visit(item, label)
			}
		}
	}
	type labelled struct {
		item  int32
		label float64
	}
	spread.ByKey(len(s.split.Log.Users), perHistory(s.split.Log), func(user int, all *spread.Keyed[labelled]) {
		eachLabel(s.split.Train(user), func(item int32, label float64) { all.Add(item, labelled{item, label}) })
	}, func(all []labelled) {
		for _, l := range all {
			sums[l.item], counts[l.item] = sums[l.item]+l.label, counts[l.item]+1
		}
	})
	for _, count := range counts {
		events += count
	}
	timesSampled := 0.0
	if !task.Regression {
		timesSampled = events * float64(s.Sampled) / float64(len(s.pool))
	}
	itemMean := func(item int32) float64 {
		return (sums[item] + prior*task.Mean) / (counts[item] + timesSampled + prior)
	}

	predictions := make([]Prediction, 0, len(s.items))
	for _, held := range s.events {
		for place, item := range held.items {
			predictions = append(predictions, Prediction{itemMean(item), s.label(held, place, t)})
		}
	}
	baselines := map[string]map[string]float64{"item": measureTask(predictions, task.Regression)}
	if timesSampled != 0 {
		return baselines
	}
	leans := make([]float64, len(s.events)) // how far each user's labels were from their items'
	spread.Ranges(len(leans), time.Duration(len(leans))*perHistory(s.split.Log), func(first, end int) {
		for i := first; i < end; i++ {
			var excess, count float64
			eachLabel(s.events[i].History, func(item int32, label float64) { excess, count = excess+label-itemMean(item), count+1 })
			leans[i] = excess / (count + prior)
		}
	})
	predictions = predictions[:0]
	for i, held := range s.events {
		for place, item := range held.items {
			both := itemMean(item) + leans[i]
			if !task.Regression {
				both = min(max(both, task.Mean/100), 1-(1-task.Mean)/100)
			}
			predictions = append(predictions, Prediction{both, s.label(held, place, t)})
		}
	}
	baselines["item+user"] = measureTask(predictions, task.Regression)
	return baselines
}
