package train

import (
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/eval"
)

// Report is the result of [Evaluate]. Its JSON is what infer eval --json prints.
type Report struct {
	Protocol       string
	Model          string
	Ranker         string // the id of EvalOptions.Ranker
	Holdout        string
	Seen           model.Seen
	Blend          string // what the model's blend serves, as [model.BlendInfo] says; empty without one
	Cutoffs        []int  // rising
	Users          int
	Items          int // that the model can recommend
	UnknownTargets int // that it cannot: misses
	TrainedTargets int // that EvalOptions.SkipTrained left out

	Scores // on all targets
	// New and Repeated divide the targets by whether the user had the item before. They have no coverage.
	New, Repeated Scores
	// Untrained has the targets whose items the network was never trained on, ranked in the same lists. For a model
	// with item features, AmongUntrained ranks them on a shelf of only such items.
	Untrained      Scores
	AmongUntrained Metrics
	// Tasks are a ranker's, in its order. Its Scores have only Targets, and its UnknownTargets are left out.
	Tasks    []TaskScores
	Against  *Comparison // nil without EvalOptions.Against
	Gain     *Comparison // of the chain over its retriever; nil without EvalOptions.Ranker
	Warnings []string
}

// Scores are the metrics on one set of targets.
type Scores struct {
	Targets int
	Metrics
	Baselines struct {
		Popular  Metrics // the items with the most earlier events
		Recent   Metrics // the same over the last 7 days of them
		Trending Metrics // the same with each event halved for every day of its age
		Repeat   Metrics // the user's own most frequent items, then the popular ones
	}
	Old       Metrics // of EvalOptions.Against
	Retriever Metrics // of the model alone, with EvalOptions.Ranker
}

// Metrics are means over targets.
type Metrics struct {
	HR10   float64 // the share ranked in the first 10
	NDCG10 float64 // 1 / log₂(rank + 1) in the first 10, else 0
	MRR    float64 // 1 / rank

	byName map[string]float64
}

// Get returns a metric by its name in the JSON: "mrr", or "hr@", "ndcg@" or "coverage@" and one of the report's cut-offs.
func (m Metrics) Get(name string) (value float64, known bool) {
	value, known = m.byName[name]
	return value, known
}

func metricsOf(byName map[string]float64) Metrics {
	return Metrics{HR10: byName["hr@10"], NDCG10: byName["ndcg@10"], MRR: byName["mrr"], byName: byName}
}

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

func newComparison(d eval.Difference, options EvalOptions) *Comparison {
	return &Comparison{
		Model: options.Against.ID(), Metric: d.Metric, Difference: d.Mean, Low: d.Low, High: d.High,
		Tolerance: options.Tolerance, Regressed: d.High < -options.Tolerance,
	}
}
