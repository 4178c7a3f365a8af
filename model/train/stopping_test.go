package train

import (
	"maps"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

func stoppingConfig(t *testing.T) model.Config {
	config := smallConfig(t)
	config.Epochs, config.Rate, config.Patience = 100, 0.02, 2
	return config
}

func TestEarlyStoppingKeepsTheBestEpoch(t *testing.T) {
	config, split := stoppingConfig(t), splitOf(t, randomEvents(2, 60, 12), dataset.HoldoutLast)
	snapshot, steps := trained(t, config, split, onCPU)
	var scores []float64
	for _, at := range steps {
		if at.EndsEpoch {
			scores = append(scores, at.Validation["ndcg@10"])
		}
	}
	provenance := snapshot.Describe().Provenance
	best := 1 + slices.Index(scores, slices.Max(scores))
	if provenance.BestEpoch != best || best < 2 || len(scores) != best+config.Patience || int(provenance.Steps) != len(steps)/len(scores)*best {
		t.Fatalf("scores %v, and %+v", scores, provenance)
	}
	m := testkit.Must(snapshot.Open(onCPU.Options))(t)
	testkit.CloseLater(t, m)
	if report := testkit.Must(Evaluate(t.Context(), m, testkit.Must(split.Validate())(t), EvalOptions{}))(t); report.NDCG10 != scores[best-1] {
		t.Errorf("the model scores %v on the validation events, and its epochs %v", report.NDCG10, scores)
	}
}

func TestTheTestEventsDoNotChangeTheModel(t *testing.T) {
	events := randomEvents(2, 60, 12)
	config := stoppingConfig(t)
	config.Refit = true
	first, firstSteps := trained(t, config, splitOf(t, events, dataset.HoldoutLast), onCPU)
	for i := range events {
		if i == len(events)-1 || events[i+1].User != events[i].User {
			events[i].Item = "7"
		}
	}
	second, secondSteps := trained(t, config, splitOf(t, events, dataset.HoldoutLast), onCPU)
	if changed := changedTensors(t, first, second); changed != nil || len(firstSteps) != len(secondSteps) {
		t.Errorf("%d steps and %d; %v differ", len(firstSteps), len(secondSteps), changed)
	}
}

func TestARefitEqualsAPlainRunOfTheBestLength(t *testing.T) {
	config, split := stoppingConfig(t), splitOf(t, randomEvents(2, 60, 12), dataset.HoldoutLast)
	config.Refit = true
	refitted, steps := trained(t, config, split, onCPU)
	got := refitted.Describe().Provenance
	config.Epochs, config.Patience = got.BestEpoch, 0
	plain, _ := trained(t, config, split, onCPU)
	want, last := plain.Describe().Provenance, steps[len(steps)-1]
	if changed := changedTensors(t, refitted, plain); changed != nil || got.Steps != want.Steps || got.Events != want.Events {
		t.Errorf("%v differ; %+v, want %+v", changed, got, want)
	}
	if !last.Refit || last.Step != last.Steps || last.Epoch != got.BestEpoch {
		t.Errorf("the last step is %+v", last)
	}
}

func TestValidationSamplesWholeUsersByTheSeed(t *testing.T) {
	split := splitOf(t, skewedEvents(2000), "2002-11-20")
	casesOf := func(split *dataset.Split) map[int]int {
		cases := map[int]int{}
		for _, c := range split.Cases {
			cases[c.User]++
		}
		return cases
	}
	const most = 1000
	sample, all := ofRandomUsers(split, most, 1), casesOf(split)
	if len(split.Cases) < 4*most || len(sample.Cases) < most*3/4 || len(sample.Cases) > most*5/4 {
		t.Errorf("%d of %d cases were taken, want about %d", len(sample.Cases), len(split.Cases), most)
	}
	for user, cases := range casesOf(sample) {
		if cases != all[user] {
			t.Fatalf("user %d has %d of %d cases", user, cases, all[user])
		}
	}
	if !maps.Equal(casesOf(sample), casesOf(ofRandomUsers(split, most, 1))) || maps.Equal(casesOf(sample), casesOf(ofRandomUsers(split, most, 2))) {
		t.Error("the sample is not a function of the seed")
	}
	if ofRandomUsers(split, len(split.Cases), 1) != split {
		t.Error("a split within the bound was sampled")
	}
}
