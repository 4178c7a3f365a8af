package train

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// recipes has each loss and each optimiser.
var recipes = map[string]model.Config{
	"sampled":         {},
	"full":            {Loss: "full", Schedule: "cosine", Warmup: 0.1},
	"in-batch":        {Loss: "in-batch", Clip: 0.5},
	"sparse":          {TableOptimizer: "adagrad", Clip: 0.5},
	"sparse in-batch": {TableOptimizer: "adagrad", Loss: "in-batch", Windows: "all"},
}

func setRecipe(c *model.Config, from model.Config) {
	c.Loss, c.Windows, c.Schedule, c.Warmup, c.Clip = from.Loss, from.Windows, from.Schedule, from.Warmup, from.Clip
	c.Accumulate, c.TableOptimizer, c.Patience = from.Accumulate, from.TableOptimizer, from.Patience
}

func forEachRecipe(t *testing.T, run func(t *testing.T, device kernels.Device, config model.Config)) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for name, settings := range recipes {
			config := smallConfig(t)
			setRecipe(&config, settings)
			t.Run(name, func(t *testing.T) { run(t, device, config) })
		}
	})
}

func TestEveryRecipeLearns(t *testing.T) {
	split := splitOf(t, cyclicEvents(80, 8), dataset.HoldoutLast)
	forEachRecipe(t, func(t *testing.T, device kernels.Device, config model.Config) {
		config.Epochs, config.Rate = 15, 0.01
		if report := testkit.Must(Evaluate(t.Context(), fitted(t, config, split, on(device)), split, EvalOptions{}))(t); report.NDCG10 < 0.9 {
			t.Errorf("NDCG@10 is %v", report.NDCG10)
		}
	})
}

func TestAccumulationEqualsOneLargeBatch(t *testing.T) {
	split := splitOf(t, randomEvents(1, 40, 40), dataset.HoldoutNone)
	forEachRecipe(t, func(t *testing.T, device kernels.Device, config model.Config) {
		config.Epochs, config.Batch = 2, 12
		config.Clip = cmp.Or(config.Clip, 1e9) // so that the gradients' norms are compared too
		_, want := trained(t, config, split, on(device))
		config.Batch, config.Accumulate = 4, 3
		_, got := trained(t, config, split, on(device))
		checkSameLosses(t, device, got, want)
	})
}

func TestSchedules(t *testing.T) {
	for _, c := range []struct {
		settings model.Config
		want     []float32
	}{
		{model.Config{}, []float32{1, 1, 1, 1, 1, 1}},
		{model.Config{Warmup: 4}, []float32{0.25, 0.5, 0.75, 1, 1, 1}},
		{model.Config{Warmup: 2, Schedule: "linear"}, []float32{0.5, 1, 1, 0.75, 0.5, 0.25}},
		{model.Config{Warmup: 0.5, Schedule: "cosine"}, []float32{1. / 3, 2. / 3, 1, 1, 0.75, 0.25}},
	} {
		config := smallConfig(t)
		config.Epochs = 3
		setRecipe(&config, c.settings)
		_, steps := trained(t, config, splitOf(t, cyclicEvents(20, 3), dataset.HoldoutNone), onCPU)
		if !slices.EqualFunc(steps, c.want, func(at Progress, want float32) bool { return math.Abs(float64(at.Rate/config.Rate-want)) < 1e-6 }) {
			t.Errorf("%+v: %+v, want rates of %v", c.settings, steps, c.want)
		}
	}
}

// Adam's first step moves a weight by the rate, unless its gradient is far below epsilon.
func TestWarmupAndClippingReachTheWeights(t *testing.T) {
	largestMove := func(settings model.Config) (largest float64) {
		config := smallConfig(t)
		setRecipe(&config, settings)
		trainer := newSmall(t, config, onCPU)
		before := testkit.Must(trainer.state.Values(trainer.network.Items.IDs()))(t)
		testkit.Must(trainer.Step(t.Context(), randomBatch(1, 9, 20)))(t)
		for i, after := range testkit.Must(trainer.state.Values(trainer.network.Items.IDs()))(t) {
			largest = max(largest, math.Abs(float64((after-before[i])/config.Rate)))
		}
		return largest
	}
	if plain, warming, clipped := largestMove(model.Config{}), largestMove(model.Config{Warmup: 4}), largestMove(model.Config{Clip: 1e-10}); math.Abs(plain-1) > 1e-3 ||
		math.Abs(warming-0.25) > 1e-3 || clipped > 0.01 {
		t.Errorf("in units of the rate, a step is %v, %v in a warm-up and %v clipped", plain, warming, clipped)
	}
}

func TestRecipeRefusals(t *testing.T) {
	split := splitOf(t, cyclicEvents(4, 3), dataset.HoldoutLast)
	for says, settings := range map[string]model.Config{
		"sampled, full, in-batch": {Loss: "softmax"},
		"warmup":                  {Warmup: 1.5},
		"clip":                    {Clip: float32(math.NaN())},
		"accumulate":              {Accumulate: -1},
		"adagrad":                 {Loss: "full", TableOptimizer: "adagrad"},
		"validation events":       {Patience: 1},
	} {
		config := smallConfig(t)
		setRecipe(&config, settings)
		_, err := New(config, split, onCPU)
		kerneltest.Refused(t, err, says)
	}
	config := smallConfig(t)
	config.Schedule = "cosine"
	_, err := newSmall(t, config, onCPU).Step(t.Context(), randomBatch(1, 5))
	kerneltest.Refused(t, err, "number of steps")
}

func TestNewForCountNumbersItsItems(t *testing.T) {
	trainer := testkit.Must(NewForCount(smallConfig(t), smallItems, onCPU))(t)
	testkit.CloseLater(t, trainer)
	if got, want := testkit.Must(trainer.Snapshot())(t), testkit.Must(newSmall(t, smallConfig(t), onCPU).Snapshot())(t); got.Describe().ID != want.Describe().ID {
		t.Error("the model is not that of the ids 0, 1, 2 and so on")
	}
}
