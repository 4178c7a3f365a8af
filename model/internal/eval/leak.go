package eval

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/byuser"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/internal/modelfile"
)

// EventsOf is a log as a record of events reads it.
func EventsOf(log *dataset.Log) learnt.Log {
	return learnt.Log{Users: log.Users, Items: log.Items, History: func(user int) ([]int32, []int64) {
		history := log.History(user)
		return history.Items, history.Times
	}}
}

// Leak says which of a split's cases a model was trained on.
type Leak struct {
	Cases   []bool
	Targets int // of those cases
	// Possible says that the model may have been trained on others too: it was trained on their time, and cannot recognise the log.
	Possible bool
}

// FindLeak goes by a model's record of its events. Where that cannot tell, it goes by time and by the hold-out.
func FindLeak(provenance model.Provenance, contents *modelfile.Contents, split *dataset.Split) Leak {
	record := cmp.Or(contents.Counted, contents.Learnt) // a target that a blend has counted is no fair test either
	log, leak := split.Log, Leak{Cases: make([]bool, len(split.Cases))}
	if provenance.Holdout == "" {
		return leak // an import says nothing of its training
	}
	var states *learnt.States
	if record != nil && provenance.Timed == log.Timed {
		states = record.Find(EventsOf(log))
	}
	recognised := states != nil && states.Any(learnt.State.Has)
	if !recognised && !readAlike(provenance, log) {
		states = nil // these may be the same events under other names or times
	}
	endsEarly := provenance.Timed && log.Timed && log.Summary.Last < provenance.TrainedThrough
	isStart, byTime := endsEarly && log.Summary.First == provenance.LogStart, leakByTime(provenance, log)
	byChance := states != nil && matchByChance(record, states, split)
	var targets atomic.Int64
	var possible atomic.Bool
	spread.Ranges(len(split.Cases), time.Duration(len(split.Cases))*perCase, func(first, end int) {
		for i := first; i < end; i++ {
			c, trained, unsure := &split.Cases[i], false, states == nil
			for event, at := range c.Held.Times {
				if states != nil {
					state := states.At(c.User, len(c.History.Items)+event)
					unrecorded := provenance.UnrecordedThrough != 0 && at <= provenance.UnrecordedThrough && !record.HasDay(at)
					trained, unsure = trained || state == learnt.Present && !byChance, unsure || unrecorded || state != learnt.Present && state != learnt.Absent
				}
			}
			if leak.Cases[i] = trained || unsure && (isStart || byTime(c)); leak.Cases[i] {
				targets.Add(int64(len(c.Targets)))
			}
			if !recognised && log.Timed && c.Now <= provenance.TrainedThrough && (states != nil || endsEarly) {
				possible.Store(true)
			}
		}
	})
	leak.Targets, leak.Possible = int(targets.Load()), possible.Load()
	return leak
}

// perCase is about the time of looking a case's events up.
const perCase = 200 * time.Nanosecond

// matchByChance reports whether so few held-out events have a recorded fingerprint that chance explains them. Among millions, some always do.
func matchByChance(record *learnt.Record, states *learnt.States, split *dataset.Split) bool {
	const unlikely, fewestPerMatch, scale = 1e-4, 100, 1 << 32
	type tally struct{ events, matches, sure, chances int64 } // the last in whole parts of the scale, which add up in any order
	var all tally
	for _, own := range byuser.Each(len(split.Cases), nil, func(own *tally, index int) {
		c := &split.Cases[index]
		for event, at := range c.Held.Times {
			chance := int64(scale * record.Chance(at))
			if own.events, own.chances = own.events+1, own.chances+chance; states.At(c.User, len(c.History.Items)+event) == learnt.Present {
				own.matches, own.sure = own.matches+1, own.sure+1-min(chance, 1)
			}
		}
	}) {
		all = tally{all.events + own.events, all.matches + own.matches, all.sure + own.sure, all.chances + own.chances}
	}
	return all.matches > 0 && all.sure == 0 && all.matches*fewestPerMatch <= all.events &&
		distuv.Poisson{Lambda: float64(all.chances) / scale}.Survival(float64(all.matches-1)) > unlikely
}

// leakByTime returns a test of whether a case is no newer than the training events, and was not held out of them.
func leakByTime(provenance model.Provenance, log *dataset.Log) func(*dataset.Case) bool {
	rule := dataset.Holdout(provenance.Holdout)
	if !sameFilters(provenance, log) {
		rule = dataset.HoldoutNone // other filters give users other last events
	}
	return func(c *dataset.Case) bool {
		times := log.History(c.User).Times
		heldOut := rule == dataset.HoldoutLast && len(c.History.Items)+1 == len(times) || rule == dataset.HoldoutLastTime && c.Now == times[len(times)-1]
		inherited := provenance.InheritedThrough != 0 && c.Now <= provenance.InheritedThrough
		return inherited || !heldOut && (c.Now <= provenance.TrainedThrough || !provenance.Timed)
	}
}

func sameFilters(provenance model.Provenance, log *dataset.Log) bool {
	trained, err := dataset.Remembered(provenance.Log)
	sameSet := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	return err == nil && sameSet(trained.Where, log.Options.Where) && sameSet(trained.DropItems, log.Options.DropItems)
}

// readAlike reports whether a log's ids and times were read as those of the training log.
func readAlike(provenance model.Provenance, log *dataset.Log) bool {
	identity := func(o dataset.Options) [6]string {
		return [...]string{o.User, o.Item, o.Time, o.Timezone, o.DateOrder, o.TimeUnit}
	}
	trained, err := dataset.Remembered(provenance.Log)
	return err == nil && identity(trained) == identity(log.Options)
}
