package eval

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/byuser"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/vocab"
)

// Uncounted returns a test of whether an event of a log is missing from the counts of a model's blend, or from a ranker's tallies.
func Uncounted(contents *modelfile.Contents, log *dataset.Log) func(user, event int) bool {
	if contents.Tallies == nil && (contents.Blend == nil || contents.Blend.Counts.Empty()) {
		return func(int, int) bool { return true }
	}
	states := cmp.Or(contents.Counted, contents.Learnt).Find(EventsOf(log))
	return func(user, event int) bool { return !states.At(user, event).Has() }
}

// count returns a model's contents with some events of a log in its blend's counts, or the same if there are none.
// Their items join the vocabulary, as untrained ones if they are new.
func count(contents *modelfile.Contents, log *dataset.Log, events blend.Events) (*modelfile.Contents, error) {
	type core struct {
		events []blend.Event
		wanted []bool
	}
	offer := vocab.Offer{IDs: log.Items, Wanted: make([]bool, len(log.Items)), Trained: make([]bool, len(log.Items))}
	for _, own := range byuser.Each(events.Users, func() core { return core{wanted: make([]bool, len(log.Items))} }, func(own *core, user int) {
		own.events = events.Append(own.events[:0], user)
		for _, event := range own.events {
			own.wanted[event.Item] = true
		}
	}) {
		for item, wanted := range own.wanted {
			offer.Wanted[item] = offer.Wanted[item] || wanted
		}
	}
	if !slices.Contains(offer.Wanted, true) {
		return contents, nil
	}
	growth, err := vocab.Grow(contents.Vocabulary, offer, nil, nil)
	if err != nil {
		return nil, err
	}
	contents = new(*contents)
	contents.Vocabulary, contents.Catalogue = growth.Vocabulary, contents.Catalogue.Pick(growth.Sources, growth.Len())
	contents.Blend = contents.Blend.Counting(growth.Len(), nil, InItemsOf(growth.Vocabulary, log, events))
	return contents, nil
}

// InItemsOf renumbers a log's events by a vocabulary, and drops those of items that it lacks.
func InItemsOf(vocabulary *vocab.Vocabulary, log *dataset.Log, events blend.Events) blend.Events {
	toModel, appendLogged := vocabulary.FindAll(log.Items), events.Append
	events.Append = func(all []blend.Event, user int) []blend.Event {
		logged := appendLogged(all, user)
		all = logged[:len(all)]
		for _, event := range logged[len(all):] {
			if event.Item = toModel[event.Item]; event.Item != features.Unknown {
				all = append(all, event)
			}
		}
		return all
	}
	return events
}

// Events returns the chosen ones of each user's first events, as a model with some actions, or nil, counts them.
func Events(log *dataset.Log, actions *features.Actions, history func(user int) dataset.History, chosen func(user, event int) bool) blend.Events {
	return eventsBetween(log, actions, func(user int) (int, int) { return 0, len(history(user).Items) }, chosen)
}

// eventsBetween is [Events] of each user's events from one index up to another.
func eventsBetween(log *dataset.Log, actions *features.Actions, between func(user int) (first, end int), chosen func(user, event int) bool) blend.Events {
	numbers := actions.FindAll(log.Actions)
	isPredicted := func(h dataset.History, event int) bool {
		return actions.PredictsAll() || h.Actions != nil && actions.At(numbers[h.Actions[event]]).Predicted
	}
	events := blend.Events{Users: len(log.Users), Append: func(events []blend.Event, user int) []blend.Event {
		h := log.History(user)
		for event, end := between(user); event < end; event++ {
			if chosen(user, event) {
				events = append(events, blend.Event{Item: h.Items[event], Time: h.Times[event], Unpredicted: !isPredicted(h, event)})
			}
		}
		return events
	}}
	for user := range log.Users {
		first, end := between(user)
		events.About += end - first
	}
	return events
}

// replay calls visit for each day with a model's contents as a nightly refresh would leave them by then: its
// counts and items have moved on, and its weights have not. Without a blend, or without days, they stay as they are.
func replay(contents *modelfile.Contents, log *dataset.Log, days []day, visit func(*modelfile.Contents, day) error) (err error) {
	var uncounted func(user, event int) bool
	var due []struct{ first, end int32 } // of each user's events, those since the day before
	if len(days) > 0 && days[0].start != 0 && contents.Blend != nil && contents.Timed {
		uncounted, due = Uncounted(contents, log), make([]struct{ first, end int32 }, len(log.Users))
	}
	for _, day := range days {
		if due != nil {
			byuser.Each(len(due), nil, func(_ *struct{}, user int) {
				d, times := &due[user], log.History(user).Times
				for d.first = d.end; int(d.end) < len(times) && times[d.end] < day.start; {
					d.end++
				}
			})
			events := eventsBetween(log, contents.Actions, func(user int) (int, int) { return int(due[user].first), int(due[user].end) }, uncounted)
			if contents, err = count(contents, log, events); err != nil {
				return err
			}
		}
		if err := visit(contents, day); err != nil {
			return err
		}
	}
	return nil
}
