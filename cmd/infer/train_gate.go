package main

import (
	"context"
	"errors"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

// gate keeps a fine-tuning from replacing a model with a worse one.
type gate struct {
	*start
	split   *dataset.Split
	console *console
}

func (g gate) applies() bool { return g.parent != nil && !g.flags.Force && g.config.Epochs > 0 }

// holdsOut reports whether the new model itself can be compared, on events that it does not learn.
func (g gate) holdsOut() bool {
	return len(g.split.Cases) > 0 && g.split.Holdout != dataset.HoldoutAuto
}

func (g gate) before(ctx context.Context, options train.Options) error {
	if !g.applies() || g.holdsOut() {
		return nil
	}
	return g.decide(train.Rehearse(ctx, g.parent, g.config, g.split, g.tuning, options))
}

func (g gate) after(ctx context.Context, trainer *train.Trainer) error {
	if !g.applies() || !g.holdsOut() {
		return nil
	}
	return g.decide(trainer.Compare(ctx, g.parent))
}

func (g gate) decide(c *train.Comparison, err error) error {
	switch {
	case errors.Is(err, train.ErrNoTargets):
		g.console.notef("the new model cannot be compared with the old: %v", err)
		return nil
	case err != nil:
		return err
	}
	if g.console.notef("on events that neither has learnt, %s", describeComparison(c)); c.Regressed {
		return regressionError{errors.New("fine-tuning makes the model worse, so nothing was written: check the new events and the settings; --force writes it all the same")}
	}
	return nil
}
