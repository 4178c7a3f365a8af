package features

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/tally"
)

// ChosenTask names the last task of a ranker that was trained for a retriever: that the user goes on to have a candidate.
// Its output is what the ranker adds to the retriever's logit.
const ChosenTask = "chosen"

// Retriever is what a ranker knows of the retriever that it was trained for.
type Retriever struct {
	ID           string `json:"id"`
	Blend        bool   `json:"blend,omitempty"`
	TargetAction string `json:"target_action,omitempty"`
	Candidates   int    `json:"candidates"` // how many of its best items are reordered
	Weights
}

// Weights multiply the logarithms of two of a ranker's predictions, and the terms of its tallies, to make its term in a chain's score.
type Weights struct {
	Chosen float32 `json:"chosen_weight"`
	Task   float32 `json:"task_weight"` // of the first task, if that is another
	Lift   float32 `json:"lift_weight,omitempty"`
	Rate   float32 `json:"rate_weight,omitempty"`
}

// UsesTallies reports whether the ranker needs any.
func (w Weights) UsesTallies() bool { return w.Lift != 0 || w.Rate != 0 }

// Tallied is the tallies' part of a candidate's term.
func (w Weights) Tallied(terms tally.Terms) float32 { return w.Lift*terms.Lift + w.Rate*terms.Rate }

// trustedEvents is the number of an item's events in training at which its term counts half.
const trustedEvents = 10

// Terms is the network's part. It takes the predictions of the first task and of ChosenTask for a retriever's list, the best first, and how many events
// of each item the ranker has learnt. The term of one with few is drawn towards that of the others near the top: in
// training such an item is a rare one, but in a later list it is more likely a new one that is taking off.
func (w Weights) Terms(first, chosen []float32, events []int64) []float32 {
	log := func(chance float32) float32 { return float32(math.Log(max(float64(chance), 1e-12))) }
	trust := func(place int) float32 { return float32(events[place]) / float32(events[place]+trustedEvents) }
	terms := make([]float32, len(first))
	var sum, weights float32
	for place := range terms {
		terms[place] = w.Task*log(first[place]) + w.Chosen*log(chosen[place])
		weight := trust(place) / float32(place+5)
		sum, weights = sum+weight*terms[place], weights+weight
	}
	mean := sum / max(weights, 1e-12)
	for place := range terms {
		terms[place] = trust(place) * (terms[place] - mean)
	}
	return terms
}

// EventsOf returns how many events of each of some items, which may be Unknown, a model has learnt.
func (s *Spec) EventsOf(items []int32) []int64 {
	events := make([]int64, len(items))
	for i, item := range items {
		if item != Unknown && s.Vocabulary.Counts != nil {
			events[i] = s.Vocabulary.Counts[item]
		}
	}
	return events
}

// Check refuses a retriever whose scores mean something else than this one's.
func (r *Retriever) Check(blend bool, targetAction string) error {
	describe := func(targetAction string) string {
		if ParseTargets(targetAction) == nil {
			return "every event"
		}
		return fmt.Sprintf("%.80q", targetAction)
	}
	switch {
	case r.Blend && !blend:
		return errors.New("it was trained for one with a blend")
	case !r.Blend && blend:
		return errors.New("it was trained for one without a blend")
	case !SameTargets(r.TargetAction, targetAction):
		return fmt.Errorf("it was trained for one that predicts %s, and not %s", describe(r.TargetAction), describe(targetAction))
	}
	return nil
}

// SameTargets reports whether two configs' target actions predict the same events.
func SameTargets(a, b string) bool {
	sorted := func(text string) []string { return slices.Compact(slices.Sorted(slices.Values(ParseTargets(text)))) }
	return slices.Equal(sorted(a), sorted(b))
}

func (r *Retriever) validate(tasks []Task) error {
	const mostCandidates, largestWeight = 1 << 12, 100
	switch last := tasks[len(tasks)-1]; {
	case last.Name != ChosenTask || last.Regression || tasks[0].Regression:
		return fmt.Errorf("a ranker for a retriever needs a binary task first, and the task %q last", ChosenTask)
	case r.Candidates < 1 || r.Candidates > mostCandidates || min(r.Chosen, r.Task, r.Lift, r.Rate) < 0 || max(r.Chosen, r.Task, r.Lift, r.Rate) > largestWeight:
		return errors.New("the retriever's number of candidates, or a weight, is out of range")
	}
	return nil
}

// LoggedTasks are those whose labels are in a log's events: all but ChosenTask.
func (s *Schema) LoggedTasks() []Task {
	if s.Retriever != nil {
		return s.Tasks[:len(s.Tasks)-1]
	}
	return s.Tasks
}
