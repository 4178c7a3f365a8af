package train

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/invalid"
)

// study chooses the events to train on, cuts them into examples, and records them in the model's contents.
func (t *Trainer) study() (err error) {
	trained, fresh := t.split, t.freshEvents()
	if t.contents.Config.Patience > 0 && !t.at.Refit {
		if t.validation, err = holdOutValidation(t.split, t.unlearnt()); err != nil {
			return err
		}
		trained = t.validation
	}
	examples, err := newCorpus(trained, t.contents.Features(), t.windows, fresh)
	if err != nil {
		return err
	}
	t.source, t.census = examples, examples.census
	if len(examples.examples) == 0 && !t.needsNoStep() {
		return t.nothingToTrainOn(trained)
	}
	counts := slices.Clone(t.census.counts)
	for item, count := range t.oldCounts {
		counts[item] += count
	}
	t.contents.Vocabulary = t.contents.Vocabulary.WithCounts(counts)
	provenance := &t.contents.Provenance
	provenance.Users, provenance.Events, provenance.TrainedThrough = t.census.users, t.census.events, trained.Through
	if t.OldThrough != 0 {
		provenance.TrainedThrough = max(trained.Through, t.OldThrough)
	}
	unlearnt := t.unlearnt()
	t.contents.Learnt = t.contents.Learnt.With(eval.EventsOf(trained.Log), func(user, event int) bool {
		return !unlearnt.has(user, event) || event < len(trained.Train(user).Items) && fresh.has(user, event)
	})
	return nil
}

// needsNoStep reports whether a run has a use without examples: it retires or revives items, or
// its new events are users' first, which nothing predicts but which bring items and counts.
func (t *Trainer) needsNoStep() bool {
	if t.census.events == 0 {
		return t.relists
	}
	return t.Unlearnt && t.census.withContext
}

func (t *Trainer) nothingToTrainOn(split *dataset.Split) error {
	heldOut := fmt.Sprintf("the hold-out %q", split.Holdout)
	if split.Validation != "" {
		heldOut += " and the validation events of Config.Patience"
	}
	switch since := t.contents.Provenance.Since; {
	case t.census.events == 0 && t.Unlearnt:
		return invalid.Errorf("there is nothing new to train on: the model has learnt every event left by %s; Tuning.Since names a time to learn again from", heldOut)
	case t.census.events == 0 && since != 0:
		return invalid.Errorf("there is nothing new to train on: the newest event left by %s is at %s, and Tuning.Since is %s", heldOut, formatTime(split.Through), formatTime(since))
	case t.Unlearnt || since != 0:
		return invalid.Errorf("there is nothing to train on: no new event follows an earlier one of the same user; give the older logs too")
	case t.windows.onlyNew:
		return invalid.Errorf("there is nothing to train on: with %s, no user comes back for an item that is new to them", heldOut)
	case t.windows.basket:
		return invalid.Errorf("there is nothing to train on: with %s, no user has events at %d different times left", heldOut, minEvents)
	}
	return invalid.Errorf("there is nothing to train on: with %s, no user has %d events left", heldOut, minEvents)
}
