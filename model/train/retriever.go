package train

import (
	"cmp"
	"math"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/internal/tally"
)

const (
	// chainDepth is how many of a retriever's best items a ranker reorders.
	chainDepth = 200
	// unseenShare is the share of a log's newest events that a new ranker learns candidates from.
	unseenShare = 0.3
	// So many cases are enough whatever their share is, and so many bound the lists' memory.
	enoughUnseen, mostUnseen = 5000, 100_000
	// fewestDays is how many the cases must span to be divided by date.
	fewestDays = 4
)

// retrieval is a ranker's view of its retriever. A retriever is over-confident on its own training events, so the ranker
// learns from lists for other events. If the retriever lacks too few, a stand-in with its settings is trained without the newest.
type retrieval struct {
	// retriever is the given one until the lists are made, and then the one that made the last of them.
	retriever *model.Snapshot
	standsIn  bool
	all       *dataset.Split // the events that the run learns in the end, with those that make a candidate chosen as targets
	targets   []string       // the actions that the chain's lists are for; nil for all
	firsts    []int          // each user's first event that the retriever, or its stand-in, is not trained on
	unseen    *dataset.Split // the cases from there on
	// validFrom is the first day to validate on, or 0 to validate on every third user. A stand-in is brought up to date before each of periods.
	validFrom int64
	periods   []int64

	lists       []candidateList // for each case; nil until Fit
	calibration calibration
	toModel     []int32 // the stage's item for each of the log's, or features.Unknown
}

// candidateList is what a retriever gave for a case, the best first.
type candidateList struct {
	items   []int32   // the log's, or features.Unknown
	logits  []float32 // the logarithm of each one's share of the list
	tallied []tally.Terms
}

// settleRetriever checks a run's retriever against its model.
func (t *Trainer) settleRetriever() error {
	retriever, c := t.options.Retriever, &t.contents
	switch isFor := c.Schema != nil && c.Schema.Retriever != nil; {
	case isFor && c.Config.Epochs == 0: // its tallies need no lists
		return nil
	case retriever == nil && isFor:
		return invalid.Errorf("the ranker was trained for a retriever, and goes on learning from one: name it with Options.Retriever")
	case retriever == nil:
		return nil
	case c.Config.Architecture != arch.Ranker || t.given == nil:
		return invalid.Errorf("Options.Retriever is for training a ranker on a log: use the preset ranker")
	case inside.File(retriever).Schema != nil:
		return invalid.Errorf("Options.Retriever is a ranker, and must be a retrieval model")
	case t.group.Size() > 1:
		return invalid.Errorf("a ranker for Options.Retriever trains on one rank")
	case c.Schema != nil && !isFor:
		return invalid.Errorf("the ranker was not trained for a retriever, and cannot be given one later: train it afresh with Options.Retriever")
	case isFor:
		if err := c.Schema.Retriever.Check(retriever.Describe().Blend != nil, retriever.Describe().Config.TargetAction); err != nil {
			return invalid.Errorf("the ranker does not suit Options.Retriever: %w", err)
		}
	case c.Config.Patience == 0:
		return inside.Fieldf("patience", "a ranker for a retriever needs validation events, to find how far it may change the lists")
	}
	return t.planRetrieval()
}

// planRetrieval chooses the cases that get lists. It runs no model.
func (t *Trainer) planRetrieval() (err error) {
	r, log := &retrieval{retriever: t.options.Retriever, all: t.given}, t.given.Log
	if t.given.Holdout == dataset.HoldoutAuto {
		if r.all, err = log.Split(dataset.HoldoutNone); err != nil {
			return err
		}
	}
	tasks, _ := features.ParseTasks(t.contents.Config.Tasks) // which Validate has checked
	// A candidate is chosen by any event that the retriever predicts, and the first task says how good that event is.
	// There are more of those to learn from than of the good ones.
	retriever := r.retriever.Describe().Config
	chosenBy := features.ParseTargets(retriever.TargetAction)
	if r.targets = chainTargets(tasks, retriever); chosenBy != nil {
		chosenBy = slices.Concat(chosenBy, r.targets)
	}
	if r.all, err = r.all.Targeting(chosenBy...); err != nil {
		return invalid.Errorf("%w", err)
	}
	isTuning := t.contents.Provenance.From != "" && t.at.Stage == mainStage && !t.freshEvents().isAll()
	wanted, lacking := t.newestEvents(), firstUnlearnt(r.retriever, r.all)
	if isTuning {
		wanted = firstOfTail(r.all, t.freshEvents().has)
		for user := range lacking {
			lacking[user] = max(lacking[user], wanted[user])
		}
	}
	own := casesFrom(t.given, lacking)
	if r.firsts = lacking; 2*eventsFrom(t.given, lacking) < eventsFrom(t.given, wanted) && len(own.Cases) < enoughUnseen {
		r.firsts, r.standsIn = wanted, true
	}
	r.unseen = sampled(casesFrom(r.all, r.firsts), mostUnseen)
	var days []int64
	for _, c := range r.unseen.Cases {
		if len(c.History.Items) < len(t.given.Train(c.User).Items) {
			days = append(days, c.Day)
		}
	}
	if len(days) < dataset.MinCases && !isTuning {
		return invalid.Errorf("a ranker for a retriever learns from users who come back, and the log's newest events have %d such visits with a target: it needs %d", len(days), dataset.MinCases)
	}
	if slices.Sort(days); len(slices.Compact(slices.Clone(days))) >= fewestDays && days[0] < days[len(days)*2/3] {
		r.validFrom = days[len(days)*2/3]
		if r.standsIn && !isTuning && r.isCutByDate(t.given) {
			r.periods = slices.Compact([]int64{days[len(days)/3], r.validFrom, days[len(days)-1] + 1})
		}
	}
	t.retrieval = r
	return nil
}

// chainTargets are the actions that a chain's lists are for: those of the ranker's first task, or else the retriever's.
func chainTargets(tasks []features.Task, retriever model.Config) []string {
	if len(tasks) > 0 && tasks[0].Actions != nil {
		return tasks[0].Actions
	}
	return features.ParseTargets(retriever.TargetAction)
}

// isCutByDate reports whether all events before the firsts are older than all from them on.
func (r *retrieval) isCutByDate(split *dataset.Split) bool {
	newestSeen, oldestUnseen := int64(math.MinInt64), int64(math.MaxInt64)
	for user, first := range r.firsts {
		times := split.Train(user).Times
		if first = min(first, len(times)); first > 0 {
			newestSeen = max(newestSeen, times[first-1])
		}
		if first < len(times) {
			oldestUnseen = min(oldestUnseen, times[first])
		}
	}
	return newestSeen < oldestUnseen
}

// newestEvents returns each user's first among the log's newest events or, where too few users come back for those, among their own newest.
func (t *Trainer) newestEvents() []int {
	split, log := t.given, t.given.Log
	firsts := make([]int, len(log.Users))
	if log.Timed {
		start, _, _ := nthTime(split, selection{}, func(events int) int { return int(float64(events) * (1 - unseenShare)) })
		for user := range firsts {
			firsts[user] = firstAt(log.History(user).Times, start)
		}
		if len(casesFrom(split, firsts).Cases) >= 10*dataset.MinCases {
			return firsts
		}
	}
	for user := range firsts {
		times := split.Train(user).Times
		if firsts[user] = min(max(int(float64(len(times))*(1-unseenShare)), 1), len(times)); log.Timed && firsts[user] < len(times) {
			firsts[user] = cmp.Or(firstAt(times, times[firsts[user]]), firstAt(times, times[0]+1)) // a basket stays whole
		}
	}
	return firsts
}

// firstUnlearnt returns each user's first event after all that a retriever has learnt or counted. Without a record to go by, it goes by time.
func firstUnlearnt(retriever *model.Snapshot, split *dataset.Split) []int {
	file, provenance, log := inside.File(retriever), retriever.Describe().Provenance, split.Log
	states := cmp.Or(file.Counted, file.Learnt).Find(eval.EventsOf(log))
	recognised := states.Any(learnt.State.Has)
	through := provenance.UnrecordedThrough
	if !recognised {
		if through = provenance.TrainedThrough; through == 0 || !log.Timed {
			through = math.MaxInt64
		}
	}
	return firstOfTail(split, func(user, event int) bool {
		return !states.At(user, event).Has() && (through == 0 || log.History(user).Times[event] > through)
	})
}

// firstOfTail returns each user's first event from which on all are chosen.
func firstOfTail(split *dataset.Split, chosen func(user, event int) bool) []int {
	firsts := make([]int, len(split.Log.Users))
	for user := range firsts {
		for firsts[user] = len(split.Train(user).Items); firsts[user] > 0 && chosen(user, firsts[user]-1); {
			firsts[user]--
		}
	}
	return firsts
}

func casesFrom(split *dataset.Split, firsts []int) *dataset.Split {
	divided := split.Divide(func(user int, events dataset.History) int { return min(firsts[user], len(events.Items)) })
	divided.Holdout = dataset.HoldoutNone // so that a stand-in does not go on to learn them
	return divided
}

func eventsFrom(split *dataset.Split, firsts []int) (events int) {
	for user, first := range firsts {
		events += max(len(split.Train(user).Items)-first, 0)
	}
	return events
}

// validation holds out the newest third of the cases among a split's training events or, if they span few days, every third user's.
func (r *retrieval) validation(split *dataset.Split, unlearnt selection) (*dataset.Split, error) {
	inner, err := split.Divide(func(user int, events dataset.History) int {
		if r.validFrom == 0 && user%3 != 0 {
			return len(events.Items)
		}
		return min(max(r.firsts[user], firstAt(events.Times, r.validFrom)), len(events.Items))
	}).Targeting(r.targets...)
	if err != nil {
		return nil, err
	}
	inner = inner.Filter(func(i int) bool { return unlearnt.hasAll(&inner.Cases[i]) && r.find(&inner.Cases[i]) >= 0 })
	if len(inner.Cases) == 0 {
		return nil, inside.Fieldf("patience", "early stopping has no events to validate on: too few users come back among the newest")
	}
	return sampled(inner, fittedCases), nil
}

// casesOf returns the indices of a user's cases.
func (r *retrieval) casesOf(user int) (first, end int) {
	from := func(user int) int {
		first, _ := slices.BinarySearchFunc(r.unseen.Cases, user, func(c dataset.Case, user int) int { return c.User - user })
		return first
	}
	return from(user), from(user + 1)
}

// find returns the index of the case with the same history as another split's, or −1.
func (r *retrieval) find(c *dataset.Case) int {
	for index, end := r.casesOf(c.User); index < end; index++ {
		if len(r.unseen.Cases[index].History.Items) == len(c.History.Items) {
			return index
		}
	}
	return -1
}
