package train

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/transducer/transducer/model/internal/core"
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

var errUnlikeModels = core.Invalidf("a ranker can be compared only with a ranker")

func newComparison(metric string, gains []userGain, tolerance float64) *Comparison {
	c := &Comparison{Metric: metric, Tolerance: tolerance}
	if gains != nil {
		c.Difference, c.Low, c.High = pairedInterval(gains)
	}
	c.Regressed = c.High < -tolerance
	return c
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
	return newComparison(by.String(), gains, tolerance)
}

// compare goes by the first task's loss, which unlike AUC is a mean over targets. A gain is a fall in it.
func (e *exam) compare(guesses, old []guess, tolerance float64) *Comparison {
	name, loss := "-logloss", guess.logLoss
	if task := e.tasks[0]; task.Regression {
		name, loss = "-mse/variance", func(g guess) float64 { return g.squaredError() / (task.Deviation * task.Deviation) }
	}
	var gains []userGain
	lastUser := -1
	for _, q := range e.questions {
		for place := range q.items {
			if gain := loss(old[place]) - loss(guesses[place]); !math.IsNaN(gain) {
				if q.User != lastUser {
					gains, lastUser = append(gains, userGain{}), q.User
				}
				gains[len(gains)-1].sum += gain
				gains[len(gains)-1].targets++
			}
		}
		guesses, old = guesses[len(q.items):], old[len(q.items):]
	}
	return newComparison(name, gains, tolerance)
}
