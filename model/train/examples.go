package train

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/recipe"
)

// minEvents is one event to read and one to predict.
const minEvents = 2

// timeline is a user's events, of which some may be only context.
type timeline struct {
	dataset.History
	fresh []bool // whether each may be predicted; nil for all
}

func (h timeline) isFresh(event int) bool { return h.fresh == nil || h.fresh[event] }

// firstFresh returns the number of events if none is.
func (h timeline) firstFresh() (event int) {
	for event < len(h.Items) && !h.isFresh(event) {
		event++
	}
	return event
}

// example is a window of one user's history. The model reads the events from first
// up to end. Those before counted are only context, and the others have a target if it is fresh.
type example struct {
	history             timeline // all of it, in the model's items
	first, counted, end int
	sample              int64   // with the seed, the step and a position, it keys the random numbers
	firsts              []int32 // with windows.onlyNew: for each event of the history, the first that made its item seen, or itself

	targets []int32 // one a row, or noTarget: the objective sets them for a step
	// It also sets the actions that the network reads, and a ranker's rows after those of the events.
	actions   []int32
	anyAction bool // the targets have any action, where the model predicts only some
	appended  []features.Candidate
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
	onlyNew        bool  // of a basket, the items that the user has not had before
	ranker         bool  // which also predicts a history's first event
	blind          bool  // users who have only held-out events are not numbered, so that they change no random number
	retired        int32 // items below it are never targets
	actions        logActions
}

func (t *Trainer) newWindows() windows {
	contents, config := t.trained(), t.contents.Config
	w := windows{
		length: config.MaxLen, stride: config.MaxLen,
		all: config.Windows == recipe.AllWindows, basket: config.Predict == recipe.PredictBasket || config.Predict == recipe.PredictNew, onlyNew: config.Predict == recipe.PredictNew,
		blind: config.Blend, ranker: config.Architecture == arch.Ranker,
	}
	if t.split != nil {
		w.actions = actionsOf(contents.Actions, t.split.Log)
	}
	if contents.Vocabulary != nil {
		w.retired = int32(contents.Vocabulary.Retired)
	}
	if t.Unlearnt || contents.Provenance.Since != 0 || t.retrieval != nil { // no new event is left out, or predicted without its past
		w.all, w.stride = true, (w.length+1)/2
	}
	return w
}

// cut appends a history's examples, the newest first.
func (w windows) cut(examples []example, history timeline, user int) []example {
	times, firstFresh := history.Times, history.firstFresh()
	if firstFresh == len(times) {
		return examples
	}
	if w.ranker && len(times) == 1 {
		return append(examples, example{history: history, sample: int64(user)})
	}
	start, end := max(firstFresh-1, 0), len(times)-1
	if w.basket {
		start, end = firstAt(times, times[start]), firstAt(times, times[end])
	}
	var firsts []int32
	if w.onlyNew {
		firsts = w.firstOccurrences(history.History)
	}
	for sample := int64(user); end > start; sample += 1 << 32 {
		e := example{history: history, first: max(end-w.length, 0), counted: max(end-w.stride, start), end: end, sample: sample, firsts: firsts}
		if e.first == 0 {
			e.counted = start
		}
		if len(w.candidates(&e)) > 0 || w.ranker && e.counted == 0 && history.fresh != nil && history.fresh[0] {
			examples = append(examples, e)
		}
		if !w.all {
			break
		}
		end = e.counted
	}
	return examples
}

func (w windows) firstOccurrences(history dataset.History) []int32 {
	firsts, ofItem := make([]int32, len(history.Items)), map[int32]int32{}
	for event, item := range history.Items {
		first, seen := ofItem[item]
		if !seen {
			if first = int32(event); !w.actions.of(history, event).Leads {
				ofItem[item] = first
			}
		}
		firsts[event] = first
	}
	return firsts
}

// candidates returns the items that may be an example's targets.
func (w windows) candidates(e *example) []int32 {
	from, _ := predicted(e.history.Times, e.counted, w.basket)
	_, to := predicted(e.history.Times, e.end-1, w.basket)
	return w.eligible(e, from, to)
}

func (t *Trainer) examplesOf(histories []dataset.History) ([]example, error) {
	const timeLimit = 1 << 62 // the kernels' own
	if len(histories) == 0 {
		return nil, invalid.Errorf("the batch is empty")
	}
	w := t.windows
	w.all, w.stride = false, w.length
	examples, items := slices.Grow(t.spareExamples, len(histories)), uint32(t.items)
	t.spareExamples = nil
	for i, history := range histories {
		if len(history.Items) < minEvents || len(history.Times) != len(history.Items) {
			return nil, invalid.Errorf("history %d has %d items and %d times, and needs as many of each, at least %d",
				i, len(history.Items), len(history.Times), minEvents)
		}
		if event := slices.IndexFunc(history.Items, func(item int32) bool { return uint32(item) >= items }); event >= 0 {
			return nil, invalid.Errorf("history %d has item %d, and the model has items 0 to %d", i, history.Items[event], items-1)
		}
		if event := slices.IndexFunc(history.Times, func(time int64) bool { return time <= -timeLimit || time >= timeLimit }); event >= 0 {
			return nil, invalid.Errorf("history %d has the time %d, which is not Unix seconds", i, history.Times[event])
		}
		if err := t.objective.check(history); err != nil {
			return nil, fmt.Errorf("history %d: %w", i, err)
		}
		if w.basket && !slices.IsSorted(history.Times) {
			return nil, invalid.Errorf("history %d is not in the order of time", i)
		}
		examples = w.cut(examples, timeline{History: history}, i)
	}
	if len(examples) == 0 {
		return nil, invalid.Errorf("the batch has nothing to predict")
	}
	return examples, nil
}

func totalRows(examples []example) (rows int) {
	for i := range examples {
		rows += examples[i].rows()
	}
	return rows
}

func totalTargets(examples []example) (targets int) {
	for i := range examples {
		var missing int32 // noTarget alone has a sign
		for _, target := range examples[i].targets {
			missing -= target >> 31
		}
		targets += len(examples[i].targets) - int(missing)
	}
	return targets
}

// eligible lists the targets among a history's events from first up to end.
func (w windows) eligible(e *example, first, end int) (fit []int32) {
	items := e.history.Items[first:end]
	if !w.onlyNew && e.history.fresh == nil && (w.retired == 0 || !slices.ContainsFunc(items, func(item int32) bool { return item < w.retired })) { // the usual case takes no copy
		return items
	}
	for i, item := range items {
		if w.isEligible(e, first+i, first) {
			fit = append(fit, item)
		}
	}
	return fit
}

// isEligible reports whether an event may be a target, in the basket that starts at first.
func (w windows) isEligible(e *example, event, first int) bool {
	return e.history.Items[event] >= w.retired && e.history.isFresh(event) && (!w.onlyNew || int(e.firsts[event]) >= first)
}
