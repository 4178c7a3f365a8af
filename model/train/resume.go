package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
)

// CheckTuning refuses a checkpoint of any other run than the fine-tuning of this model in this way.
func (c *Checkpoint) CheckTuning(from *model.Snapshot, tuning Tuning) error {
	const advice = "resume it with the flags that it had, or start afresh without --resume"
	if was, is := c.model.Contents().Provenance.From, from.Describe().ID; was != is {
		return core.Invalidf("the checkpoint is not of a run from model %s: %s", is, advice)
	}
	if tuning.digest() != c.run.Tuning {
		return core.Invalidf("the checkpoint's run had another --since, --vocabulary, --retire, --revive or --freeze: %s", advice)
	}
	return nil
}

// Resume returns a trainer whose [Trainer.Fit] ends as the checkpoint's run would have: bit for
// bit on the CPU, and on a GPU if both are deterministic. split must hold the same events to train on.
// config must be the checkpoint's, except that Rate, TableRate, Clip and Epochs may change.
func Resume(c *Checkpoint, config model.Config, split *dataset.Split, options Options) (*Trainer, error) {
	if c == nil || split == nil {
		return nil, core.Invalidf("resuming needs a checkpoint and its log")
	}
	contents := c.model.Contents()
	allowed := &contents.Config
	allowed.Rate, allowed.TableRate, allowed.Clip, allowed.Epochs = config.Rate, config.TableRate, config.Clip, config.Epochs
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkSame(*allowed, config, "the checkpoint has %s, and resuming cannot change that to %s"), c.checkSplit(split)); err != nil {
		return nil, err
	}
	t := &Trainer{contents: contents, items: contents.Vocabulary.Len(), setup: c.run.setup, split: split, updates: c.run.Updates, at: c.run.At}
	if !t.at.Refit && t.at.Epoch >= config.Epochs {
		return nil, core.Invalidf("the checkpoint is in epoch %d, and the run is to have only %d", t.at.Epoch+1, config.Epochs)
	}
	if counts, found := c.file.Tensors[oldCountsName]; found {
		var err error
		if t.oldCounts, err = counts.Int64(); err != nil || len(t.oldCounts) != t.items {
			return nil, core.Invalidf("the checkpoint's tensor %q is not a count for each item", oldCountsName)
		}
	}
	return t.open(options, func() error {
		if !slices.Equal(t.FP8Layers, c.run.FP8Layers) {
			return arch.Fieldf("precision", "the checkpoint has %d layers in FP8, and resuming cannot change that to %d", len(c.run.FP8Layers), len(t.FP8Layers))
		}
		if err := t.restore(c); err != nil {
			return fmt.Errorf("the checkpoint: %w", err)
		}
		return nil
	})
}

func (c *Checkpoint) checkSplit(split *dataset.Split) error {
	if was := c.model.Contents().Provenance.Holdout; was != string(split.Holdout) {
		return core.Invalidf("the checkpoint has the hold-out %q, and resuming cannot change that to %q", was, split.Holdout)
	}
	if digestOf(split) != c.run.Events {
		return core.Invalidf("the logs do not hold the events that the checkpoint was trained on: give the same files and filters, or start afresh without --resume")
	}
	return nil
}

func (t *Trainer) restore(c *Checkpoint) error {
	params := t.network.Params
	if at := t.at; at.Epoch < 0 || at.Batch < 0 || at.Batch >= t.epochSteps() {
		return core.Invalidf("epoch %d has no step %d", at.Epoch+1, at.Batch+1)
	}
	values, err := readParameters(c.file, "", params)
	if err != nil {
		return err
	}
	if err := t.load(values); err != nil {
		return err
	}
	if _, found := c.file.Tensors[fallbackPrefix+params[0].Name]; found {
		if t.fallback, err = readParameters(c.file, fallbackPrefix, params); err != nil {
			return err
		}
	}
	for _, p := range params {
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
	t.curves.Epochs = c.run.Epochs
	t.curves.Losses, err = c.file.Float32(lossesName)
	return err
}
