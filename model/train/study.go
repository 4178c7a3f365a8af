package train

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/byuser"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/internal/vocab"
)

// replayedPerEvent is how many old events are learnt again beside each new one, in a model with a blend. Its trend term
// follows what is recent, so the network is best kept as a fresh training would leave it.
const replayedPerEvent = 4

// study chooses the events to train on, cuts them into examples, and records them in the model's contents.
func (t *Trainer) study() (err error) {
	trained, fresh := t.split, t.freshEvents()
	if t.validation == nil && t.searches() {
		t.validation = t.blendValidation()
	} else if t.validation == nil && t.stageConfig().Patience > 0 && !t.at.Refit {
		holdOut := holdOutValidation
		if t.retrieval != nil {
			holdOut = t.retrieval.validation
		}
		if t.validation, err = holdOut(t.split, t.unlearnt()); err != nil {
			return err
		}
	}
	if t.validation != nil {
		trained = t.validation
	}
	if t.contents.Config.Epochs == 0 {
		t.setSource(&corpus{})
		t.census = census{counts: make([]int64, t.items)}
		return t.count(trained, t.contents.Learnt)
	}
	t.setSource(&corpus{}) // so that two are never held
	examples, err := newCorpus(trained, t.trained().Features(), t.windows, fresh)
	if err != nil {
		return err
	}
	t.source, t.census = examples, examples.census
	t.readyCandidates(examples)
	if len(examples.entries) == 0 && !t.needsNoStep() {
		return nothingToTrain{t.nothingToTrainOn(trained)}
	}
	if config := t.contents.Config; config.Blend && t.Unlearnt && len(examples.entries) > 0 {
		random := rand.New(rand.NewPCG(config.Seed, uint64(trained.Through)+uint64(t.census.events)))
		if err := examples.replay(t.trained().Features(), t.windows, replayedPerEvent*float64(t.census.events), random); err != nil {
			return err
		}
	}
	counts := make([]int64, t.contents.Vocabulary.Len())
	copy(counts, t.oldCounts)
	for item, count := range t.census.counts {
		counts[t.training.modelItem(item)] += count
	}
	t.contents.Vocabulary = t.contents.Vocabulary.WithCounts(counts)
	provenance := &t.contents.Provenance
	provenance.Users, provenance.Events, provenance.TrainedThrough = max(provenance.Users*min(t.at.Stage, 1), t.census.users), t.StageEvents+t.census.events, trained.Through
	if t.OldThrough != 0 {
		provenance.TrainedThrough = max(trained.Through, t.OldThrough)
	}
	unlearnt := t.unlearnt()
	return t.count(trained, t.contents.Learnt.With(eval.EventsOf(trained.Log), func(chosen []bool, user int) []bool {
		if chosen = fresh.appendTo(chosen, user, len(trained.Train(user).Items)); unlearnt.isAll() {
			return chosen
		}
		chosen = append(chosen, make([]bool, len(trained.Log.History(user).Items)-len(chosen))...)
		for event := range chosen {
			chosen[event] = chosen[event] || !unlearnt.has(user, event)
		}
		return chosen
	}))
}

// count gives the model its new record of learnt events, and brings a blend's counts or a ranker's tallies up to date with the events to train on.
func (t *Trainer) count(trained *dataset.Split, record *learnt.Record) error {
	c, log := &t.contents.Contents, trained.Log
	if c.Blend != nil {
		var counted *learnt.Record
		if !c.Blend.Counts.Empty() {
			counted = cmp.Or(c.Counted, c.Learnt)
		}
		events := eval.Events(log, c.Actions, trained.Train, eval.Uncounted(c, log))
		c.Blend = c.Blend.Counting(c.Vocabulary.Len(), nil, eval.InItemsOf(c.Vocabulary, log, events))
		toTrainOn := func(chosen []bool, user int) []bool {
			return selection{}.appendTo(chosen, user, len(trained.Train(user).Items))
		}
		if c.Counted = counted.With(eval.EventsOf(log), toTrainOn); c.Counted.Equal(record) {
			c.Counted = nil
		}
	}
	err := t.tally(record)
	c.Learnt = record
	return err
}

// grow gives the model an older one's items, which may be nil, and those of a split's fresh events.
// With a blend it also gets the split's other items, which the network is not trained on.
func (t *Trainer) grow(old *vocab.Vocabulary, split *dataset.Split, retire, revive []string) (*vocab.Growth, error) {
	const isLogged, isFresh = 1, 2
	log, fresh, c := split.Log, t.freshEvents(), &t.contents
	offer := vocab.Offer{IDs: log.Items, Labels: log.Labels, Wanted: make([]bool, len(log.Items)), Trained: make([]bool, len(log.Items))}
	for _, own := range byuser.Each(len(log.Users), func() []uint8 { return make([]uint8, len(log.Items)) }, func(met *[]uint8, user int) {
		items := split.Train(user).Items
		for _, item := range items {
			(*met)[item] |= isLogged
		}
		if !fresh.hasAny(user, len(items)) {
			return
		}
		for event, item := range items {
			if fresh.has(user, event) {
				(*met)[item] |= isFresh
			}
		}
	}) {
		for item, met := range *own {
			offer.Trained[item] = offer.Trained[item] || c.Config.Epochs > 0 && met&isFresh != 0
			offer.Wanted[item] = offer.Wanted[item] || offer.Trained[item] || c.Blend != nil && met != 0
		}
	}
	if _, err := t.learnActions(split); err != nil {
		return nil, err
	}
	growth, err := vocab.Grow(old, offer, retire, revive)
	if err != nil {
		return nil, err
	}
	if err := t.growCatalogue(cmp.Or(old, c.Vocabulary), growth, retire); err != nil {
		return nil, err
	}
	if c.Blend != nil && !c.Blend.Counts.Empty() {
		c.Blend = c.Blend.Counting(growth.Len(), growth.Sources, blend.Events{})
	}
	c.Vocabulary, t.items = growth.Vocabulary, growth.Len()
	return growth, nil
}

// needsNoStep reports whether a run has a use without examples: it has other stages or a blend, it retires
// or revives items, or its new events are users' first, which nothing predicts but which bring items and counts.
func (t *Trainer) needsNoStep() bool {
	if t.at.Stage > 0 || t.searches() || t.given.Holdout == dataset.HoldoutAuto && len(t.given.Cases) > 0 && t.Unlearnt {
		return true
	}
	if t.census.events == 0 {
		return t.relists
	}
	return t.Unlearnt && t.census.withContext
}

// nothingToTrain marks the error of a run without examples.
type nothingToTrain struct{ error }

func (e nothingToTrain) Unwrap() error { return e.error }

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
