package eval

import (
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/tally"
)

// Tally returns a ranker's tallies, which may be nil, with the chosen events of a log. Only those that would make a candidate chosen count.
func Tally(tallies *tally.Tallies, schema *features.Schema, log *dataset.Log, chosen func(user, event int, time int64) bool) (*tally.Tallies, error) {
	var good []string
	if tasks := schema.LoggedTasks(); len(tasks) > 0 {
		good = tasks[0].Actions
	}
	predicted := features.ParseTargets(schema.Retriever.TargetAction)
	kinds, counts := make([]tally.Event, len(log.Actions)), make([]bool, len(log.Actions))
	for i, action := range log.Actions {
		kinds[i] = tally.Event{Labelled: good != nil && features.Find(schema.Actions, action) >= 0, Good: slices.Contains(good, action)}
		counts[i] = predicted == nil || kinds[i].Good || slices.Contains(predicted, action)
	}
	return tallies.Add(log.Items, func(yield func(tally.Event) bool) {
		for user := range log.Users {
			history := log.History(user)
			for i, time := range history.Times {
				var event tally.Event
				if !chosen(user, i, time) || history.Actions != nil && !counts[history.Actions[i]] {
					continue
				} else if history.Actions != nil {
					event = kinds[history.Actions[i]]
				}
				if event.User, event.Items, event.Time = user, history.Items[:i+1], time; !yield(event) {
					return
				}
			}
		}
	})
}

// TallyReplay moves a ranker's tallies on from day to day, as its nightly job would.
type TallyReplay struct {
	Tallies *tally.Tallies
	Schema  *features.Schema
	Log     *dataset.Log
	Lacks   func(user, event int) bool // at the start
	through int64
}

// Before adds the events before a day's first second. Days must come in order, and 0 is no day.
func (r *TallyReplay) Before(day int64) (_ *tally.Tallies, err error) {
	if from := r.through; day != 0 && day != from {
		r.through = day
		r.Tallies, err = Tally(r.Tallies, r.Schema, r.Log, func(user, event int, time int64) bool {
			return time < day && (from == 0 || time >= from) && r.Lacks(user, event)
		})
	}
	return r.Tallies, err
}
