package train

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/vocab"
)

// Tuning says how [FineTune] carries a model on.
type Tuning struct {
	// Since is the oldest time to predict; earlier events are context. By default
	// the events to predict are those that the model has not learnt, whatever their time.
	Since time.Time
	// AllEvents predicts old events too, as training afresh does. It excludes Since.
	AllEvents bool
	// Vocabulary is "keep", which adds the log's new items to the model's, or "new", which drops
	// the model's items and keeps its other weights. The default is "keep", except that
	// an import whose ids are only row numbers has none.
	Vocabulary string
	// Retire lists items that histories may still hold but that are never recommended again, and Revive undoes that.
	// With either, a log with nothing new is no error: Fit takes no step.
	Retire, Revive []string
	// Freeze lists what must not change: parameters, by their names or a start of them
	// such as "items", "blocks" or "blocks.0", and "old-items" for the rows that the model had.
	Freeze []string
}

const (
	oldItems       = "old-items"
	fineTuneEpochs = 2
	// A fresh AdamW moves every weight by the whole rate, so a few steps at a high one undo more than they learn.
	mostFineTuneRate = 1e-3
)

// FineTuneConfig returns a model's settings, less those that suit only a long run: it
// has two epochs at a constant rate of at most 0.001, with no warm-up and no early stopping.
func FineTuneConfig(from *model.Snapshot) model.Config {
	if from == nil { // FineTune reports it
		return model.Config{}
	}
	return forFineTuning(from.Describe().Config)
}

func forFineTuning(config model.Config) model.Config {
	config.Epochs, config.Schedule, config.Warmup, config.Patience, config.Refit = fineTuneEpochs, "", 0, 0, false
	config.Rate = min(config.Rate, mostFineTuneRate)
	return config
}

// FineTune starts from a model's weights, with a fresh optimiser. config must have the
// model's shape: start from [FineTuneConfig]. The model's items keep their vectors, and
// those of the events to predict join them. Events of any other item are left out.
//
// A blend's counts, items and weights are brought up to date too. With Epochs 0 only the first two are, or a ranker's tallies.
func FineTune(from *model.Snapshot, config model.Config, split *dataset.Split, tuning Tuning, options Options) (*Trainer, error) {
	if from == nil {
		return nil, invalid.Errorf("there is no model to fine-tune")
	}
	parent, old := inside.File(from), contentsOf(from)
	provenance, err := provenanceOf(split)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(config.Validate(), checkSameShape(old.Config, config), tuning.check(old.Provenance, split.Log)); err != nil {
		return nil, err
	}
	switch {
	case config.Auto:
		return nil, inside.Fieldf("auto", "fine-tuning keeps the model's own choices")
	case !config.Blend && old.Vocabulary.Untrained != nil && old.Catalogue == nil && tuning.Vocabulary != "new":
		return nil, invalid.Errorf("the model has items that only its blend knows: fine-tune it once more before dropping that")
	case !config.Blend && old.Tallies == nil && config.Epochs == 0 && len(tuning.Retire)+len(tuning.Revive) == 0 && options.Catalogue == nil:
		return nil, inside.Fieldf("epochs", "0 refreshes a blend's counts and items, and the model has no blend; Config.Blend adds one")
	case config.Epochs == 0 && (tuning.Vocabulary == "new" || split.Holdout == dataset.HoldoutAuto || old.Provenance.Timed != provenance.Timed):
		return nil, inside.Fieldf("epochs", "0 keeps the network as it is, so it goes with neither a new vocabulary, the hold-out auto, nor a log that gains or loses its times")
	}
	if split, err = targeting(split, config); err != nil {
		return nil, err
	}
	t := &Trainer{given: split, split: split, newItems: options, setup: setup{FP8Layers: fp8Weights(parent.Network()), Freeze: tuning.Freeze, Tuning: tuning.digest(), Features: options.Features}}
	provenance.From, provenance.Steps, provenance.Seen = parent.Weights.ID, old.Provenance.Steps, old.Provenance.Seen
	t.contents = contents{modelfile.Contents{Vocabulary: old.Vocabulary, Catalogue: old.Catalogue, ItemFeatures: old.ItemFeatures, Schema: old.Schema, Actions: old.Actions}, config, provenance}
	if config.Blend {
		t.contents.Blend = t.newBlend()
	}
	kept := old.Vocabulary
	if tuning.Vocabulary == "new" {
		kept = nil
	} else {
		t.recall(old)
		if config.Blend && (config.Epochs > 0 || old.Blend == nil) {
			t.parent = from
		}
	}
	if !tuning.Since.IsZero() {
		t.contents.Provenance.Since = tuning.Since.Unix()
	} else if t.Unlearnt = !tuning.AllEvents && !t.unlearnt().isAll(); t.Unlearnt {
		t.contents.Provenance.Since = oldest(split, t.unlearnt())
	}
	growth, err := t.grow(kept, split, tuning.Retire, tuning.Revive)
	if err != nil {
		return nil, err
	}
	t.Barred = slices.DeleteFunc(slices.Clone(tuning.Retire), func(id string) bool { _, known := growth.Find(id); return known })
	if config.Epochs == 0 {
		t.keepTraining(old)
	}
	t.OldItems, t.oldCounts = len(growth.Sources), growth.Counts
	t.relists = kept != nil && (len(tuning.Retire)+len(tuning.Revive) > 0 || options.Catalogue != nil)
	return t.open(options, nil, func() error {
		t.logTuning(old, growth)
		values, err := t.inherit(parent, growth.Sources)
		if err != nil {
			return err
		}
		if config.Patience > 0 && config.Refit {
			t.fallback = values
		}
		return t.load(values)
	})
}

// recall takes over what a parent knows of the events that it has learnt, if the log's can be compared with those.
func (t *Trainer) recall(old contents) {
	provenance := &t.contents.Provenance
	if old.Provenance.Timed != provenance.Timed {
		return
	}
	t.earlier, t.contents.Learnt, provenance.UnrecordedThrough = old.Learnt, old.Learnt, old.Provenance.UnrecordedThrough
	if provenance.Report = old.Provenance.Report; t.contents.Blend != nil && old.Blend != nil {
		t.contents.Blend, t.contents.Counted = old.Blend, old.Counted
	}
	if old.Tallies != nil {
		t.contents.Tallies, t.contents.Counted = old.Tallies, old.Counted
	}
	if provenance.Timed {
		t.OldThrough, provenance.InheritedThrough = old.Provenance.TrainedThrough, inheritedThrough(old.Provenance, t.split.Holdout)
	}
	if old.Learnt == nil {
		if t.OldThrough > time.Now().AddDate(0, 0, 1).Unix() { // a misdated row, which says nothing of the others
			t.OldThrough, provenance.InheritedThrough = 0, 0
		}
		provenance.UnrecordedThrough, t.OldHeld = t.OldThrough, heldOutBy(old)
	}
}

// keepTraining gives a model whose network does not change its parent's account of that.
func (t *Trainer) keepTraining(old contents) {
	was, is := old.Provenance, &t.contents.Provenance
	was.From, was.Log, was.Seen = is.From, is.Log, is.Seen
	*is = was
}

// oldest returns the oldest time among the chosen events to train on, or 0.
func oldest(split *dataset.Split, chosen selection) (since int64) {
	for user := range split.Log.Users {
		times := split.Train(user).Times
		if first := chosen.marks.Index(user, 0, len(times), true); first >= 0 && (since == 0 || times[first] < since) {
			since = times[first]
		}
	}
	return since
}

func (tuning Tuning) check(old model.Provenance, log *dataset.Log) error {
	switch {
	case tuning.Vocabulary != "" && tuning.Vocabulary != "keep" && tuning.Vocabulary != "new":
		return inside.Fieldf("vocabulary", "%.40q is neither \"keep\" nor \"new\"", tuning.Vocabulary)
	case tuning.Vocabulary == "" && old.RowIDs:
		return inside.Fieldf("vocabulary", "the model was imported without ImportOptions.Items, so its ids are only the row numbers of its table: "+
			"give Tuning.Vocabulary=keep if the log's ids are those same numbers, or Tuning.Vocabulary=new to learn the log's items afresh")
	case !tuning.Since.IsZero() && tuning.AllEvents:
		return inside.Fieldf("since", "a start does not go with all events")
	case !tuning.Since.IsZero() && !log.Timed:
		return inside.Fieldf("since", "the log has no times")
	}
	return nil
}

func (tuning Tuning) digest() string {
	text := fmt.Appendf(nil, "%d %t %q %q %q %q", tuning.Since.Unix(), tuning.AllEvents, cmp.Or(tuning.Vocabulary, "keep"), tuning.Retire, tuning.Revive, tuning.Freeze)
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

// inheritedThrough returns up to when a model or its ancestors may have been trained on what holdout holds out.
func inheritedThrough(old model.Provenance, holdout dataset.Holdout) int64 {
	// As a log grows, a user's last events either stay the same or are newer than all that the model saw.
	if was := dataset.Holdout(old.Holdout); was == holdout || was == dataset.HoldoutLastTime && holdout == dataset.HoldoutLast {
		return old.InheritedThrough
	}
	return old.TrainedThrough
}

func (t *Trainer) logTuning(old contents, growth *vocab.Growth) {
	logger, provenance, events := t.lease.Logger, t.contents.Provenance, "events"
	if provenance.Since != 0 {
		events += " since " + formatTime(provenance.Since)
	}
	action := fmt.Sprintf("fine-tuning model %s on %d %s", provenance.From, provenance.Events, events)
	if t.contents.Config.Epochs == 0 {
		action = "refreshing the counts and items of model " + provenance.From
	}
	logger.Info(fmt.Sprintf("%s; items: %d kept, %d new, %d retired", action, t.OldItems, growth.Len()-t.OldItems, growth.Retired))
	for i := old.Actions.Len(); i < t.contents.Actions.Len(); i++ {
		action := t.contents.Actions.List[i]
		logger.Info(fmt.Sprintf("the action %.40q is new: the model now reads it, and %s it", action.Name, map[bool]string{true: "predicts", false: "does not predict"}[action.Predicted]))
	}
	if old.Actions != nil && t.split.Log.Actions == nil {
		logger.Warn("the model reads actions and the log has none, so its events are learnt without them; name their column with Options.Action")
	}
	if len(growth.Unknown) > 0 {
		logger.Warn(fmt.Sprintf("neither the model nor the log has %d of the items to retire or revive, such as %q", len(growth.Unknown), growth.Unknown[0]))
	}
	var ofNewItems int
	for _, count := range t.census.counts[t.training.among(t.OldItems):] {
		ofNewItems += int(count)
	}
	if t.OldItems > 0 && 2*ofNewItems > t.census.predicted {
		logger.Warn(fmt.Sprintf("%d of the %d events are of items that the model lacks, such as %q where it has %q: check that the ids are spelt alike",
			ofNewItems, t.census.predicted, growth.IDs[t.OldItems], old.Vocabulary.IDs[0]))
	}
	if old.Provenance.Timed && !provenance.Timed && old.Shape.ReadsTimes() {
		logger.Warn("the model was trained with times and the log has none: all its events are trained on, and the new model ignores times")
	}
}
