package eval

import (
	"cmp"
	"iter"
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/vocab"
)

// Uncounted returns a test of whether an event of a log is missing from the counts of a model's blend.
func Uncounted(contents *modelfile.Contents, log *dataset.Log) func(user, event int) bool {
	if contents.Blend.Counts.Empty() {
		return func(int, int) bool { return true }
	}
	states := cmp.Or(contents.Counted, contents.Learnt).Find(EventsOf(log))
	return func(user, event int) bool { return !states.At(user, event).Has() }
}

// count adds events of a log to a blend's counts. Their items join the vocabulary, as untrained ones if they are new.
func count(contents *modelfile.Contents, log *dataset.Log, events iter.Seq[blend.Event]) error {
	offer := vocab.Offer{IDs: log.Items, Wanted: make([]bool, len(log.Items)), Trained: make([]bool, len(log.Items))}
	for event := range events {
		offer.Wanted[event.Item] = true
	}
	growth, err := vocab.Grow(contents.Vocabulary, offer, nil, nil)
	if err != nil {
		return err
	}
	contents.Vocabulary, contents.Catalogue = growth.Vocabulary, contents.Catalogue.Pick(growth.Sources, growth.Len())
	contents.Blend = contents.Blend.Counting(growth.Len(), nil, InItemsOf(growth.Vocabulary, log, events))
	return nil
}

// InItemsOf renumbers a log's events by a vocabulary, and drops those of items that it lacks.
func InItemsOf(vocabulary *vocab.Vocabulary, log *dataset.Log, events iter.Seq[blend.Event]) iter.Seq[blend.Event] {
	toModel := vocabulary.FindAll(log.Items)
	return func(yield func(blend.Event) bool) {
		for event := range events {
			if event.Item = toModel[event.Item]; event.Item != features.Unknown && !yield(event) {
				return
			}
		}
	}
}

// Events yields the chosen ones of each user's events, as a model with some actions, or nil, counts them.
func Events(log *dataset.Log, actions *features.Actions, history func(user int) dataset.History, chosen func(user, event int) bool) iter.Seq[blend.Event] {
	numbers := actions.FindAll(log.Actions)
	isPredicted := func(h dataset.History, event int) bool {
		return actions.PredictsAll() || h.Actions != nil && actions.At(numbers[h.Actions[event]]).Predicted
	}
	return func(yield func(blend.Event) bool) {
		for user := range log.Users {
			h := history(user)
			for event, item := range h.Items {
				if chosen(user, event) && !yield(blend.Event{Item: item, Time: h.Times[event], Unpredicted: !isPredicted(h, event)}) {
					return
				}
			}
		}
	}
}

// replay calls visit for each day with a model's contents as a nightly refresh would leave them by then: its
// counts and items have moved on, and its weights have not. Without a blend, or without days, they stay as they are.
func replay(contents *modelfile.Contents, log *dataset.Log, days []day, visit func(*modelfile.Contents, day) error) error {
	var waiting []blend.Event
	if len(days) > 0 && days[0].start != 0 && contents.Blend != nil && contents.Timed {
		waiting = slices.Collect(Events(log, contents.Actions, log.History, Uncounted(contents, log)))
		slices.SortStableFunc(waiting, func(a, b blend.Event) int { return cmp.Compare(a.Time, b.Time) })
	}
	for _, day := range days {
		due, _ := slices.BinarySearchFunc(waiting, day.start, func(e blend.Event, start int64) int { return cmp.Compare(e.Time, start) })
		if due > 0 {
			contents = new(*contents)
			if err := count(contents, log, slices.Values(waiting[:due])); err != nil {
				return err
			}
			waiting = waiting[due:]
		}
		if err := visit(contents, day); err != nil {
			return err
		}
	}
	return nil
}
