package eval

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"
)

const confidence = 0.95

// Difference is by how much one model is better than another, with a 95% interval.
type Difference struct {
	Metric          string
	Mean, Low, High float64
}

func newDifference(metric string, gains []userGain) Difference {
	d := Difference{Metric: metric}
	if gains != nil {
		d.Mean, d.Low, d.High = pairedInterval(gains)
	}
	return d
}

// userGain sums the differences between two models on one user's targets.
type userGain struct {
	sum     float64
	targets int
}

// pairedInterval takes users as the independent samples, since one user's targets
// rise and fall together. The mean is a ratio of two sums, with that estimator's variance.
func pairedInterval(gains []userGain) (mean, low, high float64) {
	var sum, targets, squares float64
	for _, gain := range gains {
		sum, targets = sum+gain.sum, targets+float64(gain.targets)
	}
	mean, users := sum/targets, float64(len(gains))
	if users < 2 {
		return mean, min(mean, -1), max(mean, 1)
	}
	for _, gain := range gains {
		residual := gain.sum - mean*float64(gain.targets)
		squares += residual * residual
	}
	margin := distuv.StudentsT{Sigma: 1, Nu: users - 1}.Quantile((1+confidence)/2) * math.Sqrt(squares*users/(users-1)) / targets
	return mean, mean - margin, mean + margin
}

// Compare sets the ranks of a model against those of an old one.
func (s *Set) Compare(newRanks, oldRanks []int32, by Metric) Difference {
	return s.Gain(by.String(), func(target int) float64 { return by.Of(newRanks[target]) - by.Of(oldRanks[target]) })
}

// Gain is the mean of any difference over the targets.
func (s *Set) Gain(metric string, of func(target int) float64) Difference {
	var gains []userGain
	for i := range s.Split.Cases {
		if i == 0 || s.Split.Cases[i].User != s.Split.Cases[i-1].User {
			gains = append(gains, userGain{})
		}
		gain := &gains[len(gains)-1]
		for target := s.first[i]; target < s.first[i+1]; target++ {
			gain.sum += of(target)
			gain.targets++
		}
	}
	return newDifference(metric, gains)
}

// Compare goes by the first task's loss, which unlike AUC is a mean over targets. A gain is a fall in it.
func (s *TaskSet) Compare(predictions, old []Prediction) Difference {
	name, loss := "-logloss", Prediction.logLoss
	if task := s.Tasks[0]; task.Regression {
		name, loss = "-mse/variance", func(p Prediction) float64 { return p.squaredError() / (task.Deviation * task.Deviation) }
	}
	var gains []userGain
	lastUser := -1
	for _, held := range s.events {
		for place := range held.items {
			if gain := loss(old[place]) - loss(predictions[place]); !math.IsNaN(gain) {
				if held.User != lastUser {
					gains, lastUser = append(gains, userGain{}), held.User
				}
				gains[len(gains)-1].sum += gain
				gains[len(gains)-1].targets++
			}
		}
		predictions, old = predictions[len(held.items):], old[len(held.items):]
	}
	return newDifference(name, gains)
}
