package train

import (
	"cmp"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
)

// calibration turns a list's logit into the log-odds that the user has the item.
type calibration struct {
	slope, intercept float64
	lift             float32 // its weight in that logit
}

func (c calibration) logit(list *candidateList, place int) float64 {
	if c.lift == 0 {
		return float64(list.logits[place])
	}
	return float64(list.logits[place] + c.lift*list.tallied[place].Lift)
}

func (c calibration) of(list *candidateList, place int) float64 {
	return c.slope*c.logit(list, place) + c.intercept
}

// calibrate is a logistic regression on the lists of a split's training events, by Newton's method.
func (r *retrieval) calibrate(split *dataset.Split, lift float32) calibration {
	const steps, mostLists = 8, 4000
	c := calibration{1, -1, lift}
	for range steps {
		// A weak prior keeps the steps finite where no list has a target.
		gSlope, gIntercept, hSlope, hBoth, hIntercept := c.slope-1, (c.intercept+1)/4, 1.0, 0.0, 0.25
		for index := 0; index < len(r.lists); index += 1 + len(r.lists)/mostLists {
			asked, list := &r.unseen.Cases[index], &r.lists[index]
			if len(asked.History.Items)+len(asked.Held.Items) > len(split.Train(asked.User).Items) {
				continue
			}
			for i, item := range list.items {
				x, chance := c.logit(list, i), 1/(1+math.Exp(-c.of(list, i)))
				miss, curve := chance, chance*(1-chance)
				if _, isTarget := slices.BinarySearch(asked.Targets, item); isTarget {
					miss--
				}
				gSlope, gIntercept, hSlope, hBoth, hIntercept = gSlope+miss*x, gIntercept+miss, hSlope+curve*x*x, hBoth+curve*x, hIntercept+curve
			}
		}
		determinant := hSlope*hIntercept - hBoth*hBoth
		dSlope, dIntercept := (hIntercept*gSlope-hBoth*gIntercept)/determinant, (hSlope*gIntercept-hBoth*gSlope)/determinant
		damping := max(1, 2*math.Abs(dSlope), math.Abs(dIntercept)/2)
		c = calibration{c.slope - dSlope/damping, c.intercept - dIntercept/damping, lift}
	}
	return c
}

// userOf is that of a ranker's example, whose sample has it in the low bits.
func userOf(e *example) int { return int(uint32(e.sample)) }

// casesIn visits the cases that start in an example's window, with the event at which they do.
func (t *Trainer) casesIn(e *example, trained *dataset.Split, visit func(index, event int)) {
	user, r := userOf(e), t.retrieval
	logged := trained.Train(user)
	for index, end := r.casesOf(user); index < end; index++ {
		event := len(r.unseen.Cases[index].History.Items)
		if event >= len(logged.Items) {
			return
		}
		if len(logged.Items) != len(e.history.Items) { // which lacks the events of items that the model does not read
			for _, item := range logged.Items[:event] {
				if r.toModel[item] == features.Unknown {
					event--
				}
			}
		}
		if event > e.counted && event <= e.end && e.history.isFresh(event) {
			visit(index, event)
		}
	}
}

// readyCandidates readies the lists for a stage's examples. It leaves out those in which a ranker without tasks of its own has nothing to learn.
func (t *Trainer) readyCandidates(examples *corpus) {
	if t.retrieval == nil {
		return
	}
	trained := examples.split
	spec := t.trained().Features()
	t.retrieval.toModel = spec.Vocabulary.FindAll(trained.Log.Items)
	for logged, item := range t.retrieval.toModel {
		if !spec.Reads(item) {
			t.retrieval.toModel[logged] = features.Unknown
		}
	}
	if t.contents.Config.Tasks == "" {
		examples.keep(func(e *example) (hasCase bool) {
			t.casesIn(e, trained, func(int, int) { hasCase = true })
			return hasCase
		})
	}
}

// keptHead is how many of a list's first items are always in a step. A later one that is no
// target is kept with a chance that falls with its place, and its offset makes up for that.
const keptHead = 8

// layCandidates adds the retriever's candidates to an example. Each starts from the retriever's calibrated logit.
func (r *taskObjective) layCandidates(e *example, random func(event int) uint32, contextAt func(event int) []int32) {
	trained, tasks := cmp.Or(r.validation, r.split), r.contents.Schema.Tasks
	r.casesIn(e, trained, func(index, event int) {
		c, list := &r.retrieval.unseen.Cases[index], &r.retrieval.lists[index]
		targets := c.Targets
		if learnt := len(trained.Train(c.User).Items) - len(c.History.Items); learnt < len(c.Held.Items) {
			targets = nil
			for i, item := range c.Held.Items[:learnt] {
				if r.retrieval.all.Log.IsTarget(c.Held, i) {
					targets = append(targets, item)
				}
			}
			slices.Sort(targets)
		}
		candidate := features.Candidate{Seen: int32(event - e.first), Time: e.history.Times[event], Context: contextAt(event)}
		for place, item := range list.items {
			_, isTarget := slices.BinarySearch(targets, item)
			chance, label := min(keptHead/float64(place+1), 1), 1.0
			if !isTarget {
				if label = 0; float64(keyed.Draw(random(event), -1-place)) >= chance*(1<<32) {
					continue
				}
			}
			if candidate.Item = features.Unknown; item != features.Unknown {
				candidate.Item = r.retrieval.toModel[item]
			}
			r.ask(candidate, func(task int) float64 {
				if task < len(tasks)-1 {
					return math.NaN()
				}
				return label
			})
			r.offsets[len(r.offsets)-1] = float32(r.retrieval.calibration.of(list, place) - math.Log(chance))
		}
	})
}
