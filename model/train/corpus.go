package train

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/vocab"
)

// corpus is what an epoch trains on.
type corpus struct {
	examples []example
	counts   []int64 // of each item, among the events from the time since on
	users    int     // who have an example
	events   int
}

func newCorpus(split *dataset.Split, contents core.Contents) (*corpus, error) {
	w, translate := newWindows(contents), translator(split.Log, contents.Vocabulary)
	if w.basket && !split.Log.Timed {
		return nil, arch.Fieldf("predict", "a basket is the events at one time, and this log has no times")
	}
	c := &corpus{counts: make([]int64, contents.Vocabulary.Len())}
	for user := range split.Log.Users {
		history := split.Train(user)
		if w.firstNew(history) == len(history.Items) {
			continue
		}
		history = translate(history)
		for _, item := range history.Items[w.firstNew(history):] {
			c.counts[item]++
			c.events++
		}
		before := len(c.examples)
		if c.examples = w.cut(c.examples, history, user); len(c.examples) > before {
			c.users++
		}
	}
	return c, nil
}

func nothingToTrainOn(split *dataset.Split, config model.Config, since int64) error {
	heldOut := fmt.Sprintf("the hold-out %q", split.Holdout)
	if split.Validation != "" {
		heldOut += " and the validation events of --patience"
	}
	switch {
	case since > split.Through:
		return core.Invalidf("there is nothing new to train on: the newest event left by %s is at %s, and training starts at %s; --since names an earlier start",
			heldOut, formatTime(split.Through), formatTime(since))
	case since != 0:
		return core.Invalidf("there is nothing to train on: no event since %s follows an earlier one of the same user; give the older logs too", formatTime(since))
	case config.Predict == arch.PredictNew:
		return core.Invalidf("there is nothing to train on: with %s, no user comes back for an item that is new to them", heldOut)
	case config.Predict == arch.PredictBasket:
		return core.Invalidf("there is nothing to train on: with %s, no user has events at %d different times left", heldOut, minEvents)
	}
	return core.Invalidf("there is nothing to train on: with %s, no user has %d events left", heldOut, minEvents)
}

// translator returns a function that puts a history in a model's items, and drops the events of unknown ones.
func translator(log *dataset.Log, vocabulary *vocab.Vocabulary) func(dataset.History) dataset.History {
	if slices.Equal(log.Items, vocabulary.IDs) {
		return func(history dataset.History) dataset.History { return history }
	}
	toModel := vocabulary.FindAll(log.Items)
	return func(history dataset.History) (known dataset.History) {
		known.Items, known.Times = make([]int32, 0, len(history.Items)), make([]int64, 0, len(history.Items))
		for i, logItem := range history.Items {
			item, found := toModel[logItem], toModel[logItem] >= 0
			if found {
				known.Items, known.Times = append(known.Items, item), append(known.Times, history.Times[i])
			}
			if found && history.Actions != nil {
				known.Actions = append(known.Actions, history.Actions[i])
			}
			if found && history.Cells != nil {
				known.Cells = append(known.Cells, history.Slice(i, i+1).Cells...)
			}
		}
		return known
	}
}
