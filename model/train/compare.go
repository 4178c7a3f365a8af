package train

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"
)

const confidence = 0.95

// Comparison sets a model against an old one on the same targets.
type Comparison struct {
	Model      string  `json:"model"` // the old one's id
	Metric     string  `json:"metric"`
	Difference float64 `json:"difference"` // new less old
	// Low and High bound the difference with 95% confidence.
	Low       float64 `json:"low"`
	High      float64 `json:"high"`
	Tolerance float64 `json:"tolerance"`
	// Regressed says that the whole interval lies below −Tolerance.
	Regressed bool `json:"regressed"`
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
		return mean, -1, 1
	}
	for _, gain := range gains {
		residual := gain.sum - mean*float64(gain.targets)
		squares += residual * residual
	}
	margin := distuv.StudentsT{Sigma: 1, Nu: users - 1}.Quantile((1+confidence)/2) * math.Sqrt(squares*users/(users-1)) / targets
	return mean, max(mean-margin, -1), min(mean+margin, 1)
}

func (t *targets) compare(newRanks, oldRanks []int32, by metric, tolerance float64) *Comparison {
	var gains []userGain
	for i, c := range t.split.Cases {
		if i == 0 || c.User != t.split.Cases[i-1].User {
			gains = append(gains, userGain{})
		}
		gain := &gains[len(gains)-1]
		for target := t.first[i]; target < t.first[i+1]; target++ {
			gain.sum += by.of(newRanks[target]) - by.of(oldRanks[target])
			gain.targets++
		}
	}
	c := &Comparison{Metric: by.String(), Tolerance: tolerance}
	c.Difference, c.Low, c.High = pairedInterval(gains)
	c.Regressed = c.High < -tolerance
	return c
}
