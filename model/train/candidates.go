package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
)

// calibration turns a list's logit into the log-odds that the user has the item.
type calibration struct{ slope, intercept float64 }

func (c calibration) of(logit float32) float64 { return c.slope*float64(logit) + c.intercept }

// calibrate is a logistic regression on the lists of a split's training events, by Newton's method.
func (r *retrieval) calibrate(split *dataset.Split) calibration {
	const steps, mostLists = 8, 4000
	c := calibration{1, -1}
	for range steps {
		// A weak prior keeps the steps finite where no list has a target.
		gSlope, gIntercept, hSlope, hBoth, hIntercept := c.slope-1, (c.intercept+1)/4, 1.0, 0.0, 0.25
		for index := 0; index < len(r.lists); index += 1 + len(r.lists)/mostLists {
			asked, list := &r.unseen.Cases[index], r.lists[index]
			if len(asked.History.Items)+len(asked.Held.Items) > len(split.Train(asked.User).Items) {
				continue
			}
			for i, item := range list.items {
				x, chance := float64(list.logits[i]), 1/(1+math.Exp(-c.of(list.logits[i])))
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
		c = calibration{c.slope - dSlope/damping, c.intercept - dIntercept/damping}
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

// withCandidates readies the lists for a stage's examples. It leaves out those in which a ranker without tasks of its own has nothing to learn.
func (t *Trainer) withCandidates(examples []example, trained *dataset.Split) []example {
	if t.retrieval == nil {
		return examples
	}
	spec := t.trained().Features()
	t.retrieval.toModel = spec.Vocabulary.FindAll(trained.Log.Items)
	for logged, item := range t.retrieval.toModel {
		if !spec.Reads(item) {
			t.retrieval.toModel[logged] = features.Unknown
		}
	}
	if t.contents.Config.Tasks != "" {
		return examples
	}
	return slices.DeleteFunc(examples, func(e example) bool {
		empty := true
		t.casesIn(&e, trained, func(int, int) { empty = false })
		return empty
	})
}

// keptHead is how many of a list's first items are always in a step. A later one that is no
// target is kept with a chance that falls with its place, and its offset makes up for that.
const keptHead = 8

// layCandidates adds the retriever's candidates to an example. Each starts from the retriever's calibrated logit.
func (r *taskObjective) layCandidates(e *example, random func(event int) uint32, contextAt func(event int) []int32) {
	trained, tasks := cmp.Or(r.validation, r.split), r.contents.Schema.Tasks
	r.casesIn(e, trained, func(index, event int) {
		c, list := &r.retrieval.unseen.Cases[index], r.retrieval.lists[index]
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
			r.offsets[len(r.offsets)-1] = float32(r.retrieval.calibration.of(list.logits[place]) - math.Log(chance))
		}
	})
}

// The weights that validation tries for each of a ranker's two predictions.
var triedWeights = []float32{0, 0.25, 0.5, 1, 2}

// chainCutoffs are those of the NDCGs whose mean judges a chain: the first is what is shown, and the second has less noise.
var chainCutoffs = [...]int{10, 50}

// The names of the chosen weights among an epoch's validation metrics.
const chosenWeightMetric, taskWeightMetric = "chosen weight", "task weight"

// validateChain finds the weights whose gain over the retriever has the highest lower bound, which is the score.
// Unless that bound is above 0, the weights are 0, and the chain gives the retriever's lists.
func (r *taskObjective) validateChain(ctx context.Context, m *model.Model, split *dataset.Split) (map[string]float64, float64, error) {
	tried := []features.Weights{{}}
	for _, chosen := range triedWeights {
		for _, task := range triedWeights {
			if chosen+task > 0 && (task == 0 || r.contents.Config.Tasks != "") {
				tried = append(tried, features.Weights{Chosen: chosen, Task: task})
			}
		}
	}
	ranks, err := r.rankUnder(ctx, m, split, tried)
	if err != nil {
		return nil, 0, err
	}
	set, best, bound := eval.NewSet(split, eval.Protocol{}), 0, math.Inf(-1)
	for i := 1; i < len(tried); i++ {
		low := 0.0
		for _, cutoff := range chainCutoffs {
			metric, _ := eval.ParseMetric(fmt.Sprint("ndcg@", cutoff))
			low += set.Compare(ranks[i], ranks[0], metric).Low / float64(len(chainCutoffs))
		}
		if low > bound {
			if bound = low; low > 0 {
				best = i
			}
		}
	}
	ndcg := func(ranks []int32) float64 { return eval.Means(ranks, []int{eval.MainCutoff})["ndcg@10"] }
	return map[string]float64{
		"ndcg@10": ndcg(ranks[best]), "retriever's ndcg@10": ndcg(ranks[0]), chosenWeightMetric: float64(tried[best].Chosen), taskWeightMetric: float64(tried[best].Task),
	}, bound, nil
}

// rankUnder returns the place of each target in its case's list, under each of some weights. One that is not listed has 0.
func (r *taskObjective) rankUnder(ctx context.Context, m *model.Model, split *dataset.Split, tried []features.Weights) ([][]int32, error) {
	const casesAtOnce = 512
	log, tasks, ranks := split.Log, r.contents.Schema.Tasks, make([][]int32, len(tried))
	for cases := range slices.Chunk(split.Cases, casesAtOnce) {
		requests, lists := make([]model.Request, len(cases)), make([]candidateList, len(cases))
		for i := range cases {
			c := &cases[i]
			if list := r.retrieval.lists[r.retrieval.find(c)]; slices.ContainsFunc(c.Targets, func(item int32) bool { return slices.Contains(list.items, item) }) {
				lists[i], requests[i] = list, eval.Request(log, c, func(item int32) bool { return m.Knows(log.Items[item]) }, r.spec.MaxLen)
			}
			requests[i].Context, requests[i].Candidates = eval.ContextOf(log, c.Held, 0), make([]string, len(lists[i].items))
			for place, item := range lists[i].items {
				if item != features.Unknown {
					requests[i].Candidates[place] = log.Items[item]
				}
			}
		}
		replies, err := inside.Adjust(ctx, m, requests)
		if err != nil {
			return nil, err
		}
		for i, reply := range replies {
			if reply.Err != nil {
				return nil, reply.Err
			}
			list, scores := lists[i], make([]float32, len(lists[i].items))
			for w, weights := range tried {
				for place, logit := range list.logits {
					scores[place] = logit + weights.Term(reply.Tasks[tasks[0].Name][place], reply.Tasks[features.ChosenTask][place])
				}
				for _, target := range cases[i].Targets {
					ranks[w] = append(ranks[w], rankOf(scores, slices.Index(list.items, target)))
				}
			}
		}
	}
	return ranks, nil
}

// rankOf counts from 1, and ties go to the earlier place. It is 0 for the place −1.
func rankOf(scores []float32, place int) (rank int32) {
	for other := 0; other < len(scores) && place >= 0; other++ {
		if scores[other] > scores[place] || scores[other] == scores[place] && other <= place {
			rank++
		}
	}
	return rank
}

// keepWeights gives a ranker for a retriever those that an epoch's validation chose.
func (t *Trainer) keepWeights(metrics map[string]float64) {
	if t.retrieval != nil {
		t.contents.Schema = t.contents.Schema.Clone()
		t.contents.Schema.Retriever.Weights = features.Weights{Chosen: float32(metrics[chosenWeightMetric]), Task: float32(metrics[taskWeightMetric])}
	}
}

// warnOfIdleRanker says when early stopping has ended with a ranker that changes no list.
func (t *Trainer) warnOfIdleRanker() {
	if t.retrieval != nil && t.contents.Schema.Retriever.Weights == (features.Weights{}) {
		t.lease.Logger.Warn("on the validation events the ranker did not surely improve on the retriever, so a chain will give the retriever's own lists; " +
			"it has more to add with Config.Tasks or Config.Context, or on a larger log")
	}
}
