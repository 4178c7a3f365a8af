package train

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
)

func on(device kernels.Device) Options { return Options{Options: model.Options{Backend: device}} }

// lossAndGradients runs a step without its update.
func lossAndGradients(t *testing.T, trainer *Trainer, histories []dataset.History) (float32, [][]float32) {
	t.Helper()
	plan := uploaded(t, trainer, histories)
	testkit.Check(t, plan.Run())
	loss := testkit.Must(plan.meanLoss(nil))(t)
	var gradients [][]float32
	for _, p := range trainer.network.Params {
		gradients = append(gradients, testkit.Must(trainer.state.Gradient(p))(t))
	}
	return loss, gradients
}

func uploaded(t *testing.T, trainer *Trainer, histories []dataset.History) *stepPlan {
	t.Helper()
	examples, step := testkit.Must(trainer.examplesOf(histories))(t), trainer.contents.Provenance.Steps+1
	plan := testkit.Must(trainer.prepare(step, examples, testkit.Must(trainer.objective.begin(step, examples))(t)))(t)
	testkit.Check(t, plan.Upload())
	return plan
}

const smallItems = 40

// smallConfig has heads and rows that need padding.
func smallConfig(t *testing.T) model.Config {
	config := testkit.Must(model.Preset("hstu"))(t)
	config.Dim, config.Heads, config.MaxLen, config.Negatives, config.Batch, config.Epochs = 20, 2, 30, 8, 16, 1
	return config
}

func newSmall(t *testing.T, config model.Config, options Options) *Trainer {
	items := make([]string, smallItems)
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
			h.Items, h.Times = append(h.Items, random.Int32N(smallItems)), append(h.Times, now)
		}
	}
	return histories
}

// cyclicEvents has users who each walk along the catalogue from some item, an hour a step.
func cyclicEvents(users, length int) (events []dataset.Event) {
	for user := range users {
		for step := range length {
			events = append(events, dataset.Event{
				User: fmt.Sprint(user), Item: fmt.Sprint((7*user + step) % smallItems), Time: time.Unix(int64(1e9+3600*step), 0),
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

// randomEvents has users with up to so many events each, an hour apart or in baskets.
func randomEvents(seed uint64, users, longest int) (events []dataset.Event) {
	random := rand.New(rand.NewPCG(seed, 1))
	for user := range users {
		item, hour := random.IntN(smallItems), 0
		for range 1 + random.IntN(longest) {
			item, hour = (item+1+random.IntN(3))%smallItems, hour+random.IntN(2)
			events = append(events, dataset.Event{User: fmt.Sprint(user), Item: fmt.Sprint(item), Time: time.Unix(int64(1e9+3600*hour), 0)})
		}
	}
	return events
}

// finished fits a trainer and closes it. It returns the model and each step's report.
func finished(t *testing.T, trainer *Trainer) (snapshot *model.Snapshot, steps []Progress) {
	t.Helper()
	testkit.CloseLater(t, trainer)
	testkit.Check(t, trainer.Fit(t.Context(), func(at Progress) { steps = append(steps, at) }))
	return testkit.Must(trainer.Snapshot())(t), steps
}

func trained(t *testing.T, config model.Config, split *dataset.Split, options Options) (*model.Snapshot, []Progress) {
	t.Helper()
	return finished(t, testkit.Must(New(config, split, options))(t))
}

func tensorOf(t *testing.T, snapshot *model.Snapshot, name string) []float32 {
	return testkit.Must(inside.File(snapshot).Weights.Float32(name))(t)
}

// changedTensors names the parameters whose bits differ between two models.
func changedTensors(t *testing.T, a, b *model.Snapshot) (names []string) {
	for _, tensor := range a.Describe().Tensors {
		if !slices.Equal(tensorOf(t, a, tensor.Name), tensorOf(t, b, tensor.Name)) {
			names = append(names, tensor.Name)
		}
	}
	return names
}

// checkSameLosses compares two runs that differ only in how their sums are ordered.
func checkSameLosses(t *testing.T, device kernels.Device, got, want []Progress) {
	t.Helper()
	if len(got) != len(want) || len(want) < 2 {
		t.Fatalf("%d steps, want %d", len(got), len(want))
	}
	for i := range want {
		off := math.Abs(float64(got[i].Loss/want[i].Loss - 1))
		if want[i].Norm != 0 {
			off = max(off, math.Abs(float64(got[i].Norm/want[i].Norm-1)))
		}
		if !(off <= kerneltest.Bound(device, 1e-4, 0.01)) || got[i].Tokens != want[i].Tokens {
			t.Errorf("step %d is %+v, want %+v", i+1, got[i], want[i])
		}
	}
}
