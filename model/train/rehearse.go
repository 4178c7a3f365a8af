package train

import (
	"context"
	"errors"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
)

// Rehearse finds out whether a [FineTune] with these arguments would make a model worse. It fine-tunes on the older two thirds
// of the new events, and compares the result with the model on the newest third, which neither has learnt.
// The error is [ErrNoTargets] if there is nothing to compare on. In a [Group], every rank calls it.
func Rehearse(ctx context.Context, from *model.Snapshot, config model.Config, split *dataset.Split, tuning Tuning, options Options) (*Comparison, error) {
	if from == nil || split == nil {
		return nil, invalid.Errorf("rehearsing needs a model and a log")
	}
	if split.Holdout == dataset.HoldoutAuto { // whose events are learnt too
		split, _ = split.Log.Split(dataset.HoldoutNone)
	}
	split, err := targeting(split, config)
	if err != nil {
		return nil, err
	}
	trial, err := holdOutNewest(from, split)
	if err != nil {
		return nil, err
	}
	// Retired items would count as misses.
	tuning.Retire, tuning.Revive, options.Checkpoints, options.Logger = nil, nil, Checkpoints{}, nil
	config.Patience, config.Refit = 0, false
	config.Blend = config.Blend && inside.File(from).Blend != nil // a new one could be fitted only on the events to compare on
	t, err := FineTune(from, config, trial, tuning, options)
	if errors.As(err, &nothingToTrain{}) {
		return nil, invalid.Errorf("%w: the new events are too few to divide", ErrNoTargets)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = t.Close() }()
	t.parent = nil // the blend's weights stay
	if err := t.Fit(ctx, nil); err != nil {
		return nil, err
	}
	return t.Compare(ctx, from)
}

// holdOutNewest holds out a third of the events that a model lacks: the newest or, where their times do not tell them apart, every third user's.
func holdOutNewest(from *model.Snapshot, split *dataset.Split) (*dataset.Split, error) {
	t := &Trainer{split: split, contents: contents{Provenance: model.Provenance{Timed: split.Log.Timed}}}
	t.recall(contentsOf(from))
	unlearnt := t.unlearnt()
	cut, older, events := nthTime(split, unlearnt, func(events int) int { return events * 2 / 3 })
	if events == 0 {
		return nil, invalid.Errorf("%w: the model has learnt every event", ErrNoTargets)
	}
	divide := func(newcomers bool) *dataset.Split {
		return split.Divide(func(user int, events dataset.History) int {
			end := len(events.Items)
			first := end
			for first > 0 && unlearnt.has(user, first-1) && events.Times[first-1] >= cut && (older > 0 || user%3 == 0) {
				first--
			}
			if first == 0 && newcomers { // who make a case only if they have a history
				return end - 1
			}
			return first
		})
	}
	trial := divide(false)
	if len(trial.Cases) < dataset.MinCases {
		trial = divide(true)
	}
	trial.Holdout = dataset.HoldoutNone // so that training does not go on to learn them
	if len(trial.Cases) == 0 {
		return nil, invalid.Errorf("%w: no new event follows an earlier one of the same user", ErrNoTargets)
	}
	return trial, nil
}
