package train

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

func on(device kernels.Device) Options { return Options{Options: model.Options{Backend: device}} }

// lossAndGradients runs a step without its update.
func lossAndGradients(t *testing.T, trainer *Trainer, histories []dataset.History) (float32, [][]float32) {
	t.Helper()
	plan := uploaded(t, trainer, histories)
	testkit.Check(t, plan.RunSegment(0))
	loss := testkit.Must(trainer.finish(plan))(t)
	var gradients [][]float32
	for _, p := range trainer.network.Params {
		gradients = append(gradients, testkit.Must(trainer.state.Gradient(p))(t))
	}
	return loss, gradients
}

func uploaded(t *testing.T, trainer *Trainer, histories []dataset.History) *stepPlan {
	t.Helper()
	plan, _, err := trainer.prepare(testkit.Must(trainer.examplesOf(histories))(t))
	testkit.Check(t, err)
	testkit.Check(t, plan.Upload())
	return plan
}

const catalogue = 40

// smallConfig has heads and rows that need padding.
func smallConfig(t *testing.T) model.Config {
	config := testkit.Must(model.Preset("hstu"))(t)
	config.Dim, config.Heads, config.MaxLen, config.Negatives, config.Batch, config.Epochs = 20, 2, 30, 8, 16, 1
	return config
}

func newSmall(t *testing.T, config model.Config, options Options) *Trainer {
	items := make([]string, catalogue)
	for i := range items {
		items[i] = fmt.Sprint(i)
	}
	trainer := testkit.Must(NewForItems(config, items, options))(t)
	testkit.CloseLater(t, trainer)
	return trainer
}

// randomBatch has histories that give so many tokens each.
func randomBatch(seed uint64, tokens ...int) []dataset.History {
	random := rand.New(rand.NewPCG(seed, 0))
	histories := make([]dataset.History, len(tokens))
	for i, count := range tokens {
		h, now := &histories[i], int64(1e9)
		for range count + 1 {
			now += int64(math.Exp(12 * random.Float64()))
			h.Items, h.Times = append(h.Items, random.Int32N(catalogue)), append(h.Times, now)
		}
	}
	return histories
}

// cyclicEvents has users who each walk along the catalogue from some item, an hour a step.
func cyclicEvents(users, length int) (events []dataset.Event) {
	for user := range users {
		for step := range length {
			events = append(events, dataset.Event{
				User: fmt.Sprint(user), Item: fmt.Sprint((7*user + step) % catalogue), Time: time.Unix(int64(1e9+3600*step), 0),
			})
		}
	}
	return events
}

func splitOf(t *testing.T, events []dataset.Event, holdout dataset.Holdout) *dataset.Split {
	return testkit.Must(testkit.Must(dataset.FromEvents(events, dataset.Options{}))(t).Split(holdout))(t)
}

// fitted trains a model on a split, and opens it on the same device.
func fitted(t *testing.T, config model.Config, split *dataset.Split, options Options) *model.Model {
	trainer := testkit.Must(New(config, split, options))(t)
	testkit.CloseLater(t, trainer)
	testkit.Check(t, trainer.Fit(t.Context(), nil))
	m := testkit.Must(testkit.Must(trainer.Snapshot())(t).Open(options.Options))(t)
	testkit.CloseLater(t, m)
	return m
}
