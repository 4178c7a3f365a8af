package train

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

var onCPU = Options{Options: model.Options{Device: "cpu"}}

func TestFitLearnsWhatComesNext(t *testing.T) {
	inBothPrecisions(t, func(t *testing.T, _ *kerneltest.Spy, options Options) {
		config, split := smallConfig(t), splitOf(t, cyclicEvents(80, 8), dataset.HoldoutLast)
		config.Epochs, config.Rate = 20, 0.01
		m := fitted(t, config, split, options)
		report := testkit.Must(Evaluate(t.Context(), m, split, EvalOptions{}))(t)
		if report.NDCG10 < 0.9 || report.Baselines.Popular.NDCG10 > 0.3 || len(report.Warnings) > 0 {
			t.Errorf("got %+v", report)
		}
		if d := m.Describe(); options.ForceFP8 != (len(d.FP8Layers) == 4) || options.ForceFP8 != (d.Provenance.Precision == "fp8") {
			t.Errorf("FP8 layers %v, precision %s", d.FP8Layers, d.Provenance.Precision)
		}
	})
}

func TestFitReportsEveryStep(t *testing.T) {
	config, split := smallConfig(t), splitOf(t, cyclicEvents(40, 40), dataset.HoldoutLast)
	config.Epochs = 2
	trainer := testkit.Must(New(config, split, onCPU))(t)
	testkit.CloseLater(t, trainer)
	var steps []Progress
	testkit.Check(t, trainer.Fit(t.Context(), func(at Progress) { steps = append(steps, at) }))
	for i, at := range steps {
		tokens := []int{16, 16, 8}[i%3] * config.MaxLen // the short last batch is kept
		if at.Step != i+1 || at.Steps != 6 || at.Epoch != 1+i/3 || at.Tokens != tokens || (at.Loss == at.EpochLoss) != (i%3 == 0) {
			t.Errorf("step %d: %+v", i+1, at)
		}
	}
	got := testkit.Must(trainer.Snapshot())(t).Describe().Provenance
	if len(steps) != 6 || got.Steps != 6 || got.Users != 40 || got.Events != 40*39 || got.Holdout != "last" || got.TrainedThrough != 1e9+38*3600 || got.Seen != model.SeenDrop {
		t.Errorf("%d steps, and %+v", len(steps), got)
	}

	ctx, cancel := context.WithCancel(t.Context())
	if err := trainer.Fit(ctx, func(Progress) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled Fit gives %v", err)
	}
}

func TestSeedDecidesTheModel(t *testing.T) {
	config, split := smallConfig(t), splitOf(t, cyclicEvents(40, 8), dataset.HoldoutLast)
	first, second := fitted(t, config, split, onCPU), fitted(t, config, split, onCPU)
	config.Seed++
	other := fitted(t, config, split, onCPU)
	if first.Describe().ID != second.Describe().ID {
		t.Error("one seed gives two models")
	}
	request := model.Request{History: []model.Event{{Item: "1"}}}
	if slices.Equal(testkit.Must(first.Recommend(t.Context(), request))(t).Items, testkit.Must(other.Recommend(t.Context(), request))(t).Items) {
		t.Error("two seeds give one model")
	}
}

func TestNewRefusals(t *testing.T) {
	split := splitOf(t, cyclicEvents(4, 4), dataset.HoldoutLast)
	for says, options := range map[string]Options{
		"cpu computes in f32": {Options: onCPU.Options, Precision: "bf16"},
		"fp16":                {Precision: "fp16"},
		"forcing FP8":         {ForceFP8: true},
		"seen":                {Seen: "hide"},
		"Options.Device":      {Options: model.Options{Device: "gpu"}},
	} {
		_, err := New(smallConfig(t), split, options)
		kerneltest.Refused(t, err, says)
	}
	_, err := New(model.Config{}, split, onCPU)
	kerneltest.Refused(t, err, "architecture")
	_, err = New(smallConfig(t), splitOf(t, cyclicEvents(4, 2), dataset.HoldoutLast), onCPU)
	kerneltest.Refused(t, err, "nothing to train on")
}

func TestWarnings(t *testing.T) {
	baskets := cyclicEvents(10, 6)
	for i := 5; i < len(baskets); i += 6 {
		baskets[i].Time = baskets[i-1].Time
	}
	repeats := cyclicEvents(10, 2*smallItems)
	for _, c := range []struct {
		split     *dataset.Split
		seen      model.Seen
		precision string
		says      string
	}{
		{split: splitOf(t, baskets, dataset.HoldoutLast), says: "Split.Holdout=last-time"},
		{split: splitOf(t, baskets, dataset.HoldoutLastTime)},
		{split: splitOf(t, repeats, dataset.HoldoutLast), says: "Options.Seen=keep"},
		{split: splitOf(t, repeats, dataset.HoldoutLast), seen: model.SeenKeep},
		{split: splitOf(t, baskets, dataset.HoldoutLastTime), precision: "fp8", says: "wide enough"},
	} {
		var log strings.Builder
		options := Options{Options: model.Options{Device: "cpu", Logger: slog.New(slog.NewTextHandler(&log, nil))}, Seen: c.seen, Precision: c.precision}
		m := fitted(t, smallConfig(t), c.split, options)
		if !strings.Contains(log.String(), c.says) || c.says == "" && log.Len() > 0 {
			t.Errorf("training logs %q, want %q", log.String(), c.says)
		}
		warnings := testkit.Must(Evaluate(t.Context(), m, c.split, EvalOptions{}))(t).Warnings
		if c.precision == "" && !strings.Contains(strings.Join(warnings, "\n"), c.says) {
			t.Errorf("evaluation warns %q, want %q", warnings, c.says)
		}
	}
}
