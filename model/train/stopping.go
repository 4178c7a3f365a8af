package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
)

// holdOutValidation divides a split's training events once more. Cases that an earlier model was trained on are left out.
func holdOutValidation(split *dataset.Split, unlearnt selection) (*dataset.Split, error) {
	inner, err := split.Validate()
	if err != nil {
		return nil, inside.Fieldf("patience", "%v", err)
	}
	validation := inner.Filter(func(i int) bool { return unlearnt.hasAll(&inner.Cases[i]) })
	if len(validation.Cases) == 0 {
		return nil, inside.Fieldf("patience", "early stopping has no events to validate on: with the hold-out %q, no user has a new event to spare", split.Holdout)
	}
	return validation, nil
}

// validatedCases bounds the cases that an epoch is measured on. Their NDCG@10 has a standard error of at most about 0.002.
const validatedCases = 50_000

// ofRandomUsers returns a split with at most about so many of its cases: all those of the users whom a seed picks.
func ofRandomUsers(split *dataset.Split, most int, seed uint64) *dataset.Split {
	if len(split.Cases) <= most {
		return split
	}
	return split.Filter(func(i int) bool {
		return keyed.Below(uint32(keyed.Key(seed, 0, int64(split.Cases[i].User), 0)), len(split.Cases)) < most
	})
}

// verdict is what rank 0 tells the others of an epoch.
type verdict struct {
	Metrics map[string]float64
	Score   float64
}

// validateEpoch validates the epoch that has just ended. If it is the last to be tried,
// the trainer returns to the best one, or starts the refit.
func (t *Trainer) validateEpoch(ctx context.Context) (map[string]float64, error) {
	values, err := t.values()
	if err != nil {
		return nil, err
	}
	v, err := fromRankZero(t.group, func() (verdict, error) { return t.measure(ctx, values) })
	if err != nil {
		return nil, fmt.Errorf("validating epoch %d: %w", t.at.Epoch, err)
	}
	at, config := &t.at, t.contents.Config
	config.Refit = config.Refit && !t.searches() // whose next stage does that, after the best epoch has served the blend
	if at.BestEpoch == 0 || v.Score > at.BestScore {
		at.BestEpoch, at.BestScore = at.Epoch, v.Score
		t.keepWeights(v.Metrics)
		if !config.Refit {
			t.fallback = values
		}
	}
	if !at.finished && at.Epoch-at.BestEpoch < config.Patience {
		return v.Metrics, nil
	}
	t.contents.Provenance.BestEpoch = at.BestEpoch
	t.warnOfIdleRanker()
	if config.Refit {
		return v.Metrics, t.startRefit()
	}
	at.finished = true
	t.contents.Provenance.Steps -= int64((at.Epoch - at.BestEpoch) * t.epochSteps())
	return v.Metrics, t.load(t.fallback)
}

func (t *Trainer) measure(ctx context.Context, values parameters) (v verdict, err error) {
	network := *t.trained()
	network.Blend = nil
	snapshot, err := t.snapshotOf(network, values, t.FP8Layers)
	if err != nil {
		return v, err
	}
	m, err := snapshot.Open(model.Options{Backend: t.lease.Device})
	if err != nil {
		return v, err
	}
	v.Metrics, v.Score, err = t.objective.validate(ctx, m, ofRandomUsers(t.validation, validatedCases, t.contents.Config.Seed))
	if errors.Is(err, ErrNoTargets) && t.searches() { // every target is a new item, as in news
		err = nil
	}
	return v, errors.Join(err, m.Close())
}

// startRefit goes back to where the run began, with the validation events among those to train on.
func (t *Trainer) startRefit() error {
	t.at = position{BestEpoch: t.at.BestEpoch, BestScore: t.at.BestScore, Refit: true}
	t.contents.Provenance.Steps -= t.updates
	t.updates = 0
	for _, p := range t.network.Params {
		if err := t.state.SetMoments(p, nil); err != nil {
			return err
		}
	}
	if err := t.load(t.fallback); err != nil {
		return err
	}
	t.fallback, t.validation = nil, nil
	return t.study()
}
