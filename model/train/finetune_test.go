package train

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/inside"
)

// twoDays returns a model of a first day, and a log in which all its users go on to three new items.
func twoDays(t *testing.T, options Options) (*model.Snapshot, *dataset.Split) {
	config, events := smallConfig(t), cyclicEvents(40, 8)
	config.Epochs, config.Rate = 5, 0.01
	parent, _ := trained(t, config, splitOf(t, events, dataset.HoldoutNone), options)
	for user := range 40 {
		for i, item := range []string{"00", "1a", "z"} { // they sort among the old ones
			events = append(events, dataset.Event{User: fmt.Sprint(user), Item: item, Label: "New " + item, Time: time.Unix(int64(1e9+86400+i), 0)})
		}
	}
	return parent, splitOf(t, events, dataset.HoldoutNone)
}

func tuned(t *testing.T, parent *model.Snapshot, split *dataset.Split, tuning Tuning, options Options) (*model.Snapshot, []Progress) {
	t.Helper()
	config := FineTuneConfig(parent)
	config.Epochs, config.Rate, config.WeightDecay = 8, 0.01, 0.01
	return finished(t, testkit.Must(FineTune(parent, config, split, tuning, options))(t))
}

func vectorOf(t *testing.T, snapshot *model.Snapshot, id string) []float32 {
	item, known := contentsOf(snapshot).Vocabulary.Find(id)
	if !known {
		t.Fatalf("the model has no item %q", id)
	}
	dim := contentsOf(snapshot).Config.Dim
	return tensorOf(t, snapshot, "items.weight")[int(item+arch.FirstItemRow)*dim:][:dim]
}

// after returns the best items for a history.
func after(t *testing.T, snapshot *model.Snapshot, top int, items ...string) (ids []string) {
	m := testkit.Must(snapshot.Open(onCPU.Options))(t)
	testkit.CloseLater(t, m)
	request := model.Request{Top: top}
	for _, item := range items {
		request.History = append(request.History, model.Event{Item: item})
	}
	for _, scored := range testkit.Must(m.Recommend(t.Context(), request))(t).Items {
		ids = append(ids, scored.Item)
	}
	return ids
}

func TestFineTuningAddsThreeItems(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		parent, split := twoDays(t, on(device))
		trainer := testkit.Must(FineTune(parent, FineTuneConfig(parent), split, Tuning{}, on(device)))(t)
		testkit.CloseLater(t, trainer)
		start := testkit.Must(trainer.Snapshot())(t)
		oldRows := tensorOf(t, parent, "items.weight")
		if changed := changedTensors(t, parent, start); len(changed) != 1 || !slices.Equal(tensorOf(t, start, "items.weight")[:len(oldRows)], oldRows) {
			t.Errorf("before any step, %v differ, or the old rows", changed)
		}

		child, steps := tuned(t, parent, split, Tuning{}, on(device))
		old, now := contentsOf(parent), contentsOf(child)
		if !slices.Equal(now.Vocabulary.IDs, slices.Concat(old.Vocabulary.IDs, []string{"00", "1a", "z"})) ||
			now.Vocabulary.Label(smallItems) != "New 00" || now.Vocabulary.Counts[smallItems] != 40 || now.Vocabulary.Counts[0] != old.Vocabulary.Counts[0] {
			t.Errorf("the vocabulary is %+v", now.Vocabulary)
		}
		if p := now.Provenance; p.From != parent.Describe().ID || p.Since != 1e9+86400 || p.TrainedThrough != 1e9+86402 ||
			p.Events != 120 || p.Steps != old.Provenance.Steps+int64(len(steps)) || steps[0].Tokens != 16*3 {
			t.Errorf("%+v after %+v", p, steps[0])
		}
		if got := after(t, child, 1, "1", "2", "3", "4", "5", "6", "7", "8", "00"); got[0] != "1a" {
			t.Errorf("after 00 comes %v", got)
		}
		_, err := FineTune(child, FineTuneConfig(child), split, Tuning{}, on(device))
		kerneltest.Refused(t, err, "nothing new", "Tuning.Since")
	})
}

func TestSinceChoosesTheTargetsAndKeepsTheirContext(t *testing.T) {
	parent, split := twoDays(t, onCPU)
	for tokens, tuning := range map[int]Tuning{3: {}, 1: {Since: time.Unix(1e9+86402, 0)}, 4: {Since: time.Unix(1e9+7*3600, 0)}, 10: {AllEvents: true}} {
		if _, steps := tuned(t, parent, split, tuning, onCPU); steps[0].Tokens != 16*tokens {
			t.Errorf("%+v: %d targets for 16 users", tuning, steps[0].Tokens)
		}
	}
	// The losses of the old and of the new events make up that of all.
	config := FineTuneConfig(parent)
	config.Batch, config.Rate, config.Dropout, config.Loss = 40, 1e-20, 0, "full"
	grown, _ := finished(t, testkit.Must(FineTune(parent, config, split, Tuning{}, onCPU))(t))
	lossOf := func(split *dataset.Split, tuning Tuning) float32 {
		_, steps := finished(t, testkit.Must(FineTune(grown, config, split, tuning, onCPU))(t))
		return steps[0].Loss * float32(steps[0].Tokens)
	}
	all, fresh := lossOf(split, Tuning{AllEvents: true}), lossOf(split, Tuning{Since: time.Unix(1e9+86400, 0)})
	old := lossOf(splitOf(t, cyclicEvents(40, 8), dataset.HoldoutNone), Tuning{AllEvents: true})
	if off := (old+fresh)/all - 1; off > 1e-5 || off < -1e-5 {
		t.Errorf("the summed loss is %v for old events, %v for new ones and %v for all", old, fresh, all)
	}
}

func TestRetiredItemsAreContextOnly(t *testing.T) {
	parent, split := twoDays(t, onCPU)
	child, steps := tuned(t, parent, split, Tuning{Retire: []string{"5", "z", "none"}}, onCPU)
	recommended := after(t, child, 100, "4")
	if len(recommended) != smallItems || slices.Contains(recommended, "5") || slices.Contains(recommended, "z") || steps[0].Tokens != 16*2 {
		t.Errorf("%d targets, and then %v", steps[0].Tokens, recommended)
	}
	if popular := after(t, child, 100); slices.Contains(popular, "5") || slices.Equal(after(t, child, 100, "5"), popular) {
		t.Errorf("item 5 is among the popular %v, or counts for nothing in a history", popular)
	}
	frozen, _ := tuned(t, parent, split, Tuning{Retire: []string{"5"}, Freeze: []string{"old-items"}}, onCPU)
	for _, id := range contentsOf(parent).Vocabulary.IDs {
		if !slices.Equal(vectorOf(t, frozen, id), vectorOf(t, parent, id)) {
			t.Errorf("item %s has another's vector", id)
		}
	}
	if later, _ := tuned(t, child, split, Tuning{AllEvents: true}, onCPU); slices.Contains(after(t, later, 100, "4"), "5") {
		t.Error("fine-tuning on item 5's events has brought it back")
	}
	if revived, _ := tuned(t, child, split, Tuning{AllEvents: true, Revive: []string{"5"}}, onCPU); !slices.Contains(after(t, revived, 3, "4"), "5") {
		t.Error("item 5 has not come back")
	}
}

func TestFrozenPartsKeepTheirBits(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		parent, _ := twoDays(t, on(device))
		split := splitOf(t, cyclicEvents(16, 8), dataset.HoldoutNone)
		for _, freeze := range [][]string{{"items"}, {"old-items", "positions"}, {"blocks"}, {"blocks.0", "blocks.1.output.bias"}} {
			child, _ := tuned(t, parent, split, Tuning{AllEvents: true, Freeze: freeze}, on(device))
			changed := changedTensors(t, parent, child)
			for _, tensor := range parent.Describe().Tensors {
				frozen := slices.ContainsFunc(freeze, func(part string) bool { return strings.HasPrefix(tensor.Name, strings.TrimPrefix(part, "old-")) })
				if slices.Contains(changed, tensor.Name) == frozen {
					t.Errorf("with %v frozen, %v changed", freeze, changed)
				}
			}
		}
	})
}

func TestFineTuningAnFP8Model(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		parent, split := twoDays(t, onCPU)
		parent, _, err := parent.Convert(model.ConvertOptions{DType: "fp8", ForceFP8: true})
		testkit.Check(t, err)
		for precision, layers := range map[string]int{"": 4, "fp8": 4, device.Info().Float.String(): 0} {
			options := on(device)
			options.Precision = precision
			child, steps := tuned(t, parent, split, Tuning{}, options)
			if len(child.Describe().FP8Layers) != layers || steps[len(steps)-1].Loss > steps[0].Loss/2 {
				t.Errorf("precision %q: FP8 layers %v, and losses from %v to %v", precision, child.Describe().FP8Layers, steps[0].Loss, steps[len(steps)-1].Loss)
			}
		}
	})
}

func TestRowNumbersAreNotTakenForIDs(t *testing.T) {
	parent, split := twoDays(t, onCPU)
	source, contents := inside.File(parent), contentsOf(parent)
	contents.Provenance = model.Provenance{Source: "imported", Timed: true, Seen: model.SeenKeep, RowIDs: true}
	contents.Vocabulary, contents.Learnt = contents.Vocabulary.WithCounts(nil), nil
	imported := testkit.Must(inside.Build(contents.Contents, contents.Config, contents.Provenance, source.Network().Params, source.CopyParam))(t)
	_, err := FineTune(imported, FineTuneConfig(imported), split, Tuning{}, onCPU)
	kerneltest.Refused(t, err, "row numbers", "Tuning.Vocabulary=keep", "Tuning.Vocabulary=new")
	for vocabulary, keepsVectors := range map[string]bool{"keep": true, "new": false} {
		trainer := testkit.Must(FineTune(imported, FineTuneConfig(imported), split, Tuning{Vocabulary: vocabulary}, onCPU))(t)
		testkit.CloseLater(t, trainer)
		start := testkit.Must(trainer.Snapshot())(t)
		p := start.Describe().Provenance
		if slices.Equal(vectorOf(t, start, "7"), vectorOf(t, imported, "7")) != keepsVectors || len(changedTensors(t, imported, start)) != 1 ||
			p.RowIDs || p.Since != 0 || p.Events != 40*11 || p.Seen != model.SeenKeep {
			t.Errorf("%s: %+v", vocabulary, p)
		}
	}
}

func TestEvaluationRemembersWhatTheParentWasTrainedOn(t *testing.T) {
	parent, _ := twoDays(t, onCPU)
	split := splitOf(t, cyclicEvents(40, 8), dataset.HoldoutLast)
	child, _ := tuned(t, parent, split, Tuning{AllEvents: true}, onCPU)
	m := testkit.Must(child.Open(onCPU.Options))(t)
	testkit.CloseLater(t, m)
	_, err := Evaluate(t.Context(), m, split, EvalOptions{})
	kerneltest.Refused(t, err, "trained")
}

func TestFineTuningDropsTheSettingsOfALongRun(t *testing.T) {
	config := stoppingConfig(t)
	config.Epochs, config.Schedule, config.Warmup, config.Refit, config.Loss = 1, "cosine", 0.1, true, "full"
	parent, _ := trained(t, config, splitOf(t, cyclicEvents(4, 8), dataset.HoldoutNone), onCPU)
	if got := FineTuneConfig(parent); got.Epochs != 2 || got.Rate != 0.001 || got.Loss != "full" || got.Schedule != "" || got.Warmup != 0 || got.Patience != 0 || got.Refit || got.Batch != config.Batch {
		t.Errorf("got %+v", got)
	}
}

func TestIDsSpeltOtherwiseAreWarnedOf(t *testing.T) {
	parent, _ := twoDays(t, onCPU)
	for respelt, warns := range map[int]bool{2: false, 6: true} { // of each user's 8 events
		events := cyclicEvents(10, 8)
		for i := range events {
			if i%8 < respelt {
				events[i].Item += ".0"
			}
		}
		var log strings.Builder
		options := Options{Options: model.Options{Device: "cpu", Logger: slog.New(slog.NewTextHandler(&log, nil))}}
		testkit.CloseLater(t, testkit.Must(FineTune(parent, FineTuneConfig(parent), splitOf(t, events, dataset.HoldoutNone), Tuning{AllEvents: true}, options))(t))
		if strings.Contains(log.String(), "spelt alike") != warns {
			t.Errorf("with %d of 8 events respelt: %s", respelt, log.String())
		}
	}
}

func TestFineTuneRefusals(t *testing.T) {
	parent, split := twoDays(t, onCPU)
	for says, tuning := range map[string]Tuning{
		"old-items, items, positions, blocks": {Freeze: []string{"block"}},
		"nothing is left":                     {Freeze: []string{"items", "positions", "blocks"}},
		"vocabulary":                          {Vocabulary: "grow"},
		"both retired and revived":            {Retire: []string{"1"}, Revive: []string{"1"}},
		"all 40 items":                        {Retire: split.Log.Items},
		"nothing new":                         {Since: time.Unix(2e9, 0)},
	} {
		_, err := FineTune(parent, FineTuneConfig(parent), split, tuning, onCPU)
		kerneltest.Refused(t, err, says)
	}
	config := FineTuneConfig(parent)
	config.MaxLen = 31
	_, err := FineTune(parent, config, split, Tuning{}, onCPU)
	kerneltest.Refused(t, err, "max_len", "30", "31")
}
