package train

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/vocab"
)

// Tuning says how [FineTune] carries a model on.
type Tuning struct {
	// Since is the oldest time to predict; earlier events are context. By
	// default it follows the time that the model was trained through.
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
	config := (*core.Snapshot)(from).Contents().Config
	config.Epochs, config.Schedule, config.Warmup, config.Patience, config.Refit = fineTuneEpochs, "", 0, 0, false
	config.Rate = min(config.Rate, mostFineTuneRate)
	return config
}

// FineTune starts from a model's weights, with a fresh optimiser. config must have the
// model's shape: start from [FineTuneConfig]. The model's items keep their vectors, and
// those of the events to predict join them. Events of any other item are left out.
func FineTune(from *model.Snapshot, config model.Config, split *dataset.Split, tuning Tuning, options Options) (*Trainer, error) {
	if from == nil {
		return nil, core.Invalidf("there is no model to fine-tune")
	}
	parent := (*core.Snapshot)(from)
	old := parent.Contents()
	provenance, err := provenanceOf(split)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(config.Validate(), checkSameShape(old.Config, config), tuning.check(old.Provenance, split.Log)); err != nil {
		return nil, err
	}
	t := &Trainer{split: split, setup: setup{FP8Layers: fp8Weights(parent.Network()), Freeze: tuning.Freeze, Tuning: tuning.digest()}}
	provenance.From, provenance.Steps, provenance.Seen = parent.File().ID, old.Provenance.Steps, old.Provenance.Seen
	kept := old.Vocabulary
	if tuning.Vocabulary == "new" {
		kept = nil
	} else if old.Provenance.Timed && split.Log.Timed {
		t.OldThrough, provenance.InheritedThrough = old.Provenance.TrainedThrough, inheritedThrough(old.Provenance, split.Holdout)
	}
	if !tuning.Since.IsZero() {
		provenance.Since = tuning.Since.Unix()
	} else if !tuning.AllEvents && t.OldThrough != 0 {
		provenance.Since = t.OldThrough + 1
	}
	growth, err := vocab.Grow(kept, newItems(split, provenance.Since), tuning.Retire, tuning.Revive)
	if err != nil {
		return nil, err
	}
	t.contents = core.Contents{Config: config, Provenance: provenance, Vocabulary: growth.Vocabulary, Signals: old.Signals}
	t.items, t.OldItems, t.oldCounts = growth.Len(), len(growth.Sources), growth.Counts
	t.relists = kept != nil && len(tuning.Retire)+len(tuning.Revive) > 0
	return t.open(options, func() error {
		t.logTuning(old, growth)
		return t.inherit(parent, growth.Sources)
	})
}

func (tuning Tuning) check(old model.Provenance, log *dataset.Log) error {
	switch {
	case tuning.Vocabulary != "" && tuning.Vocabulary != "keep" && tuning.Vocabulary != "new":
		return arch.Fieldf("vocabulary", "%.40q is neither \"keep\" nor \"new\"", tuning.Vocabulary)
	case tuning.Vocabulary == "" && old.RowIDs:
		return arch.Fieldf("vocabulary", "the model was imported without --items, so its ids are only the row numbers of its table: "+
			"give --vocabulary keep if the log's ids are those same numbers, or --vocabulary new to learn the log's items afresh")
	case !tuning.Since.IsZero() && tuning.AllEvents:
		return arch.Fieldf("since", "a start does not go with all events")
	case !tuning.Since.IsZero() && !log.Timed:
		return arch.Fieldf("since", "the log has no times")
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

// newItems describes the log's items, and marks those that have an event to train on.
func newItems(split *dataset.Split, since int64) vocab.Offer {
	log := split.Log
	offer := vocab.Offer{IDs: log.Items, Labels: log.Labels, Wanted: make([]bool, len(log.Items))}
	for user := range log.Users {
		history := split.Train(user)
		for _, item := range history.Items[windows{since: since}.firstNew(history):] {
			offer.Wanted[item] = true
		}
	}
	return offer
}

func (t *Trainer) logTuning(old core.Contents, growth *vocab.Growth) {
	logger, provenance, events := t.lease.Logger, t.contents.Provenance, "events"
	if provenance.Since != 0 {
		events += " since " + formatTime(provenance.Since)
	}
	logger.Info(fmt.Sprintf("fine-tuning model %s on %d %s; items: %d kept, %d new, %d retired",
		provenance.From, provenance.Events, events, t.OldItems, t.items-t.OldItems, growth.Retired))
	if len(growth.Unknown) > 0 {
		logger.Warn(fmt.Sprintf("neither the model nor the log has %d of the items to retire or revive, such as %q", len(growth.Unknown), growth.Unknown[0]))
	}
	var ofNewItems int
	for _, count := range t.corpus.counts[t.OldItems:] {
		ofNewItems += int(count)
	}
	if t.OldItems > 0 && 2*ofNewItems > t.corpus.events {
		logger.Warn(fmt.Sprintf("%d of the %d events are of items that the model lacks, such as %q where it has %q: check that the ids are spelt alike",
			ofNewItems, t.corpus.events, growth.IDs[t.OldItems], old.Vocabulary.IDs[0]))
	}
	if old.Provenance.Timed && !provenance.Timed && arch.ReadsTimes(old.Config) {
		logger.Warn("the model was trained with times and the log has none: all its events are trained on, and the new model ignores times")
	}
}

// inherit gives the weights a model's values. sources is that model's item for each of the first of this one's.
func (t *Trainer) inherit(parent *core.Snapshot, sources []int32) error {
	values, err := readParameters(parent.File(), "", parent.Network().Params)
	if err != nil {
		return err
	}
	table := t.network.Items
	old, rows, width := values[table.Name], table.Draw(t.initialRandom(slices.Index(t.network.Params, table))), table.Shape()[1]
	copy(rows, old[:arch.FirstItemRow*width])
	for item, source := range sources {
		copy(rows[(item+arch.FirstItemRow)*width:], old[(int(source)+arch.FirstItemRow)*width:][:width])
	}
	values[table.Name] = rows
	if config := t.contents.Config; config.Patience > 0 && config.Refit {
		t.fallback = values
	}
	return t.load(values)
}

func checkSameShape(old, config model.Config) error {
	config.Dropout, config.Temperature, config.Negatives, config.Batch = old.Dropout, old.Temperature, old.Negatives, old.Batch
	config.Epochs, config.Rate, config.WeightDecay, config.Seed, config.Recipe = old.Epochs, old.Rate, old.WeightDecay, old.Seed, old.Recipe
	return checkSame(old, config, "the model has %s, and fine-tuning cannot change that to %s")
}

// checkSame names the first setting in which two configs differ. format takes both values.
func checkSame(old, config model.Config, format string) error {
	var settings [2]map[string]json.RawMessage
	for i, c := range []model.Config{old, config} {
		text, err := json.Marshal(arch.Resolved(c))
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &settings[i]); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(settings[0])), slices.Sorted(maps.Keys(settings[1]))) {
		if was, is := string(settings[0][name]), string(settings[1][name]); was != is {
			return arch.Fieldf(name, format, cmp.Or(was, "the default"), cmp.Or(is, "the default"))
		}
	}
	return nil
}
