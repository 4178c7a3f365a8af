package train

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/vocab"
)

// minEvents is one event to read and one to predict.
const minEvents = 2

// example is a window of one user's history. The model reads the events from first
// up to end. Those before counted are only context, and each of the others has a target.
type example struct {
	history             dataset.History // all of it, in the model's items
	first, counted, end int
	sample              int64 // with the seed, the step and a position, it keys the random numbers

	targets []int32 // one a row, or noTarget: the objective sets them for a step
	// A ranker's objective also sets the actions that it reads, and rows after those of the events.
	actions  []int32
	appended []batch.Candidate
}

const noTarget = -1

func (e *example) rows() int { return e.end - e.first + len(e.appended) }

// predicted returns the events among which the event at row finds its target.
func predicted(times []int64, row int, basket bool) (from, to int) {
	if !basket {
		return row + 1, row + 2
	}
	from = firstAt(times, times[row]+1)
	return from, firstAt(times, times[from]+1)
}

// firstAt returns the first event at a time or after it.
func firstAt(times []int64, time int64) int {
	first, _ := slices.BinarySearch(times, time)
	return first
}

// windows says how histories are cut into examples.
type windows struct {
	length, stride int // the most events that a window reads, and that it has targets for
	all, basket    bool
	ranker         bool  // which also predicts a history's first event
	since          int64 // 0, or the oldest time to predict
	retired        int32 // items below it are never targets
}

func newWindows(contents core.Contents) windows {
	config := contents.Config
	w := windows{
		length: config.MaxLen, stride: config.MaxLen, since: contents.Provenance.Since,
		all: config.Windows == arch.AllWindows, basket: config.Predict == arch.PredictBasket, ranker: config.Architecture == arch.Ranker,
	}
	if contents.Vocabulary != nil {
		w.retired = int32(contents.Vocabulary.Retired)
	}
	if w.since != 0 { // no new event is left out, or predicted without its past
		w.all, w.stride = true, (w.length+1)/2
	}
	return w
}

// firstNew returns the first of a history's events that may be predicted.
func (w windows) firstNew(history dataset.History) int {
	if w.since == 0 {
		return 0
	}
	return firstAt(history.Times, w.since)
}

// cut appends a history's examples, the newest first.
func (w windows) cut(examples []example, history dataset.History, user int) []example {
	times, firstNew := history.Times, w.firstNew(history)
	if firstNew == len(times) {
		return examples
	}
	if w.ranker && len(times) == 1 {
		return append(examples, example{history: history, sample: int64(user)})
	}
	start, end := max(firstNew-1, 0), len(times)-1
	if w.basket {
		start, end = firstAt(times, times[start]), firstAt(times, times[end])
	}
	for sample := int64(user); end > start; sample += 1 << 32 {
		e := example{history: history, first: max(end-w.length, 0), counted: max(end-w.stride, start), end: end, sample: sample}
		if e.first == 0 {
			e.counted = start
		}
		if slices.ContainsFunc(w.candidates(&e), func(item int32) bool { return item >= w.retired }) {
			examples = append(examples, e)
		}
		if !w.all {
			break
		}
		end = e.counted
	}
	return examples
}

// candidates returns the items that may be an example's targets.
func (w windows) candidates(e *example) []int32 {
	from, _ := predicted(e.history.Times, e.counted, w.basket)
	_, to := predicted(e.history.Times, e.end-1, w.basket)
	return e.history.Items[from:to]
}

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
	if len(c.examples) == 0 {
		return nil, nothingToTrainOn(split, contents.Config, w.since)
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
