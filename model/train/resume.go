package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/learnt"
)

// CheckTuning refuses a checkpoint of any other run than the fine-tuning of this model in this way.
func (c *Checkpoint) CheckTuning(from *model.Snapshot, tuning Tuning) error {
	const advice = "resume it with the settings that it had, or start afresh"
	if was, is := c.Describe().Provenance.From, from.Describe().ID; was != is {
		return invalid.Errorf("the checkpoint is not of a run from model %s: %s", is, advice)
	}
	if tuning.digest() != c.run.Tuning {
		return invalid.Errorf("the checkpoint's run had another Tuning.Since, Tuning.Vocabulary, Tuning.Retire, Tuning.Revive or Tuning.Freeze: %s", advice)
	}
	return nil
}

// Resume returns a trainer whose [Trainer.Fit] ends as the checkpoint's run would have: bit for
// bit on the CPU, and on a GPU if both are deterministic.
// config must be the checkpoint's, except that Rate, TableRate, Clip and Epochs may change.
//
// split must hold the same events to train on, unless its log [Checkpoint.IsOutgrownBy] them. The run then
// keeps its weights, and takes the epochs that it has left, the broken one included, on the new log.
func Resume(c *Checkpoint, config model.Config, split *dataset.Split, options Options) (*Trainer, error) {
	if c == nil || split == nil {
		return nil, invalid.Errorf("resuming needs a checkpoint and its log")
	}
	contents := contentsOf(c.model)
	allowed := &contents.Config
	if config.Auto {
		config = withChoices(config, *allowed)
	}
	if options.Seen == model.SeenAuto {
		options.Seen = "" // it has been chosen
	}
	allowed.Rate, allowed.TableRate, allowed.Clip, allowed.Epochs = config.Rate, config.TableRate, config.Clip, config.Epochs
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if err := checkSame(*allowed, config, "the checkpoint has %s, and resuming cannot change that to %s"); err != nil {
		return nil, err
	}
	split, err := targeting(split, config)
	if err != nil {
		return nil, err
	}
	grown, err := c.checkSplit(split)
	if err != nil {
		return nil, err
	}
	t := &Trainer{contents: contents, items: contents.Vocabulary.Len(), setup: c.run.setup, given: split, updates: c.run.Updates, at: c.run.At}
	if t.split, err = t.stageSplit(t.at.Stage); err != nil {
		return nil, err
	}
	if !t.at.Refit && t.at.Stage == mainStage && t.at.Epoch >= config.Epochs {
		return nil, invalid.Errorf("the checkpoint is in epoch %d, and the run is to have only %d", t.at.Epoch+1, config.Epochs)
	}
	if counts, found := c.file.Tensors[oldCountsName]; found {
		if t.oldCounts, err = counts.Int64(); err != nil || len(t.oldCounts) != t.items {
			return nil, invalid.Errorf("the checkpoint's tensor %q is not a count for each item", oldCountsName)
		}
	}
	if t.earlier, err = learnt.Load(c.file.Tensors, earlierName); err != nil {
		return nil, invalid.Errorf("the checkpoint: %w", err)
	}
	if options.Backend == nil {
		options.Deterministic = options.Deterministic || c.run.Deterministic
	}
	restore := t.restore
	relisted, err := t.resumeCatalogue(options)
	if err != nil {
		return nil, err
	}
	if grown || relisted {
		if restore, err = t.moveOn(grown); err != nil {
			return nil, err
		}
	}
	return t.open(options, nil, func() error {
		if !slices.Equal(t.FP8Layers, c.run.FP8Layers) {
			return inside.Fieldf("precision", "the checkpoint has %d layers in FP8, and resuming cannot change that to %d", len(c.run.FP8Layers), len(t.FP8Layers))
		}
		if err := restore(c); err != nil {
			return fmt.Errorf("the checkpoint: %w", err)
		}
		return nil
	})
}

// IsOutgrownBy reports whether a log has moved on since the checkpoint's run read it, as on the next night.
func (c *Checkpoint) IsOutgrownBy(log *dataset.Log) bool {
	provenance := c.Describe().Provenance
	isLonger := c.run.LogEvents > 0 && log.Events() > c.run.LogEvents && log.Summary.First <= provenance.TrainedThrough
	return provenance.Timed == log.Timed && (isLonger || log.Summary.Last > max(c.run.LogEnd, provenance.TrainedThrough))
}

func (c *Checkpoint) checkSplit(split *dataset.Split) (grown bool, err error) {
	switch was := c.Describe().Provenance.Holdout; {
	case was != string(split.Holdout):
		return false, invalid.Errorf("the checkpoint has the hold-out %q, and resuming cannot change that to %q", was, split.Holdout)
	case digestOf(split) == c.run.Events:
		return false, nil
	case c.IsOutgrownBy(split.Log):
		return true, nil
	}
	return false, invalid.Errorf("the logs do not hold the events that the checkpoint was trained on, nor later ones: give the same files and filters, or start afresh")
}

// moveOn takes a run to the start of its epoch on a log that has grown, or with another catalogue. It returns what gives the weights their values.
func (t *Trainer) moveOn(logGrew bool) (restore func(*Checkpoint) error, err error) {
	old, trained := t.contents.Vocabulary, t.split
	if t.searches() {
		if t.validation = t.blendValidation(); t.validation != nil {
			trained = t.validation
		}
	}
	growth, err := t.grow(old, trained, t.Barred, nil)
	if err != nil {
		return nil, err
	}
	if t.oldCounts != nil {
		t.oldCounts = append(slices.Clip(t.oldCounts), make([]int64, growth.Len()-old.Len())...)
	}
	t.updates = 0
	if t.at.Batch, t.at.Tokens, t.at.LossSum = 0, 0, 0; !t.at.Refit {
		t.at.BestEpoch, t.at.BestScore = 0, 0 // that was on other validation events
	}
	return func(c *Checkpoint) error {
		cause := "the catalogue has changed"
		if logGrew {
			cause = "the log has grown"
		}
		t.lease.Logger.Info(fmt.Sprintf("%s since the checkpoint, so the run goes on with its weights from the start of epoch %d", cause, t.at.Epoch+1))
		params := inside.File(c.model).Network().Params
		if t.contents.Config.Refit && !t.searches() && c.hasFallback() {
			first, err := readParameters(c.file, fallbackPrefix, params)
			if err != nil {
				return err
			}
			t.fallback = t.grown(first, old, growth.Sources)
		}
		values, err := readParameters(c.file, "", params)
		if err != nil {
			return err
		}
		return cmp.Or(t.load(t.grown(values, old, growth.Sources)), t.restoreCurves(c))
	}, nil
}

func (c *Checkpoint) hasFallback() bool {
	_, found := c.file.Tensors[fallbackPrefix+inside.File(c.model).Network().Params[0].Name]
	return found
}

func (t *Trainer) restore(c *Checkpoint) error {
	if at := t.at; at.Epoch < 0 || at.Batch < 0 || at.Batch >= t.epochSteps() {
		return invalid.Errorf("epoch %d has no step %d", at.Epoch+1, at.Batch+1)
	}
	params, vocabulary := inside.File(c.model).Network().Params, t.contents.Vocabulary
	values, err := readParameters(c.file, "", params)
	if err != nil {
		return err
	}
	sources := make([]int32, vocabulary.Len())
	for item := range sources {
		sources[item] = int32(item)
	}
	if vocabulary.Untrained != nil { // whose rows the file has as zeros
		values = t.grown(values, vocabulary, sources)
	}
	if err := t.load(values); err != nil {
		return err
	}
	if c.hasFallback() {
		if t.fallback, err = readParameters(c.file, fallbackPrefix, params); err != nil {
			return err
		}
		if t.training.modelItems != nil {
			t.fallback = t.grown(t.fallback, vocabulary, sources)
		}
	}
	for _, p := range t.network.Params {
		moments, err := t.state.Moments(p) // zeros, which show what the optimiser keeps
		if err != nil {
			return err
		}
		for name, zeros := range moments {
			if moments[name], err = c.file.Float32(momentsPrefix+name+"."+p.Name, len(zeros)); err != nil {
				return err
			}
		}
		if err := t.state.SetMoments(p, moments); err != nil {
			return err
		}
	}
	return t.restoreCurves(c)
}

func (t *Trainer) restoreCurves(c *Checkpoint) (err error) {
	t.curves.Epochs = c.run.Epochs
	t.curves.Losses, err = c.file.Float32(lossesName)
	return err
}
