package train

import (
	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/invalid"
)

// reach is how many events ahead a row looks for a predicted one. It keeps one purchase from being the target of a whole history.
const reach = 32

// The draws of an event, after the one that picks from a basket.
const (
	hidesActionDraw = iota + 1
	hidesAllDraw
	anyActionDraw
)

// readActions gives an example the actions that the network reads. Some are hidden, and now and then all, so that a request may leave them out.
func (n *nextItem) readActions(step int64, e *example, into []int32) {
	e.actions = into
	hidesAll := keyed.Below(n.draw(step, e, 0, hidesAllDraw), hiddenOneIn) == 0
	for position := range into {
		if into[position] = features.Unknown; !hidesAll && keyed.Below(n.draw(step, e, position, hidesActionDraw), hiddenOneIn) != 0 {
			into[position] = n.windows.actions.number(e.history.History, e.first+position)
		}
	}
}

func (n *nextItem) draw(step int64, e *example, position, draw int) uint32 {
	return keyed.Draw(keyed.Row(keyed.Key(n.contents.Config.Seed, step, e.sample, position), targetStream), draw)
}

// choosePredicted gives each row the next event that has a predicted action, and reports whether any has one.
// Such events may be few, so a window is sometimes left to predict all of its events, as one without any must.
// The network is told which it is, and so learns what items are like from views without serving them.
func (n *nextItem) choosePredicted(step int64, e *example) (found bool) {
	w, history, others := n.windows, e.history, 0
	isPredicted := func(event int) bool { return w.actions.of(history.History, event).Predicted }
	for event := e.counted + 1; event <= e.end; event++ {
		if !isPredicted(event) {
			others++
		}
	}
	if keyed.Below(n.draw(step, e, 0, anyActionDraw), 2*(e.end-e.counted)) < others {
		return false
	}
	var next, from, to int
	var choices []int32
	for position := range e.targets {
		e.targets[position] = noTarget
		row := e.first + position
		if row < e.counted {
			continue
		}
		if row >= from {
			from, to = predicted(history.Times, row, w.basket)
		}
		if from > next {
			for next = from; next < len(history.Items) && !isPredicted(next); next++ {
			}
			choices = nil
			if next < len(history.Items) {
				choices = w.eligiblePredicted(e, next)
			}
		}
		if len(choices) > 0 && next < to+reach {
			e.targets[position], found = choices[keyed.Below(n.draw(step, e, position, 0), len(choices))]+arch.FirstItemRow, true
		}
	}
	return found
}

// eligiblePredicted lists the targets among a predicted event and, in a basket, the later ones of its time.
func (w windows) eligiblePredicted(e *example, first int) (fit []int32) {
	start, end, times := first, first+1, e.history.Times
	if w.basket {
		start, end = firstAt(times, times[first]), firstAt(times, times[first]+1)
	}
	for event := first; event < end; event++ {
		if w.actions.of(e.history.History, event).Predicted && w.isEligible(e, event, start) {
			fit = append(fit, e.history.Items[event])
		}
	}
	return fit
}

func (n *nextItem) check(history dataset.History) error {
	actions := n.windows.actions
	if actions.Actions == nil || history.Actions == nil {
		return nil
	}
	if len(history.Actions) != len(history.Items) {
		return invalid.Errorf("it has %d actions for %d items", len(history.Actions), len(history.Items))
	}
	for _, action := range history.Actions {
		if action < 0 || int(action) >= len(actions.numbers) {
			return invalid.Errorf("it has action %d, and the log has %d", action, len(actions.numbers))
		}
	}
	return nil
}
