//go:build !race

// These tests train long enough to measure quality. Shorter ones take the same paths under the race detector.

package train

import (
	"math"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/synthetic"
)

func TestAutoIsNeverBelowTheBestRule(t *testing.T) {
	users := map[string]int{"groceries": 300, "checkins": 300, "news": 900, "sessions": 4000, "films": 1500, "noise": 1200}
	for _, kind := range synthetic.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			events, first := kind.Generate(7, users[kind.Name]), synthetic.End.AddDate(0, 0, -8)
			config := autoConfig(t)
			config.Epochs = 4 // for the test's time
			snapshot, _ := trained(t, config, splitOf(t, before(events, first), dataset.HoldoutAuto), onCPU)
			r := testkit.Must(Evaluate(t.Context(), opened(t, snapshot), splitOf(t, events, dateOf(first)), EvalOptions{}))(t)
			best := max(r.Baselines.Popular.HR10, r.Baselines.Recent.HR10, r.Baselines.Trending.HR10, r.Baselines.Repeat.HR10)
			// Where a rule is all that there is to find, the two differ by chance.
			chance := math.Sqrt(best * (1 - best) / float64(r.Targets))
			if t.Logf("HR@10 is %.4f, %s, against %.4f ± %.4f", r.HR10, r.Blend, best, chance); r.HR10 < best-chance {
				t.Error("the model is below the best rule")
			}
		})
	}
}

func TestNightsDoNotWearOutTheNetwork(t *testing.T) {
	events, first, last := synthetic.CheckIns(5, 500), synthetic.End.AddDate(0, 0, -20), synthetic.End.AddDate(0, 0, -8)
	alone := func(snapshot *model.Snapshot) float64 {
		network := testkit.Must(inside.WithoutBlend(opened(t, snapshot)))(t)
		testkit.CloseLater(t, network)
		return testkit.Must(Evaluate(t.Context(), network, splitOf(t, events, dateOf(last)), EvalOptions{brief: true}))(t).HR10
	}
	for _, optimiser := range []string{"adamw", "adagrad"} {
		config := autoConfig(t)
		config.Dim, config.Blocks, config.MaxLen, config.Epochs, config.Negatives, config.TableOptimizer = 32, 1, 16, 5, 32, optimiser
		nightly, _ := trained(t, config, splitOf(t, before(events, first), dataset.HoldoutNone), onCPU)
		was := alone(nightly)
		for day := first.AddDate(0, 0, 1); !day.After(last); day = day.AddDate(0, 0, 1) {
			split := splitOf(t, before(events, day), dataset.HoldoutNone)
			nightly, _ = finished(t, testkit.Must(FineTune(nightly, FineTuneConfig(nightly), split, Tuning{}, onCPU))(t))
		}
		if is := alone(nightly); is < was {
			t.Errorf("with %s, HR@10 falls from %.3f to %.3f", optimiser, was, is)
		}
	}
}
