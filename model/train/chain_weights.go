package train

import (
	"context"
	"math"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
)

// The weights that validation tries for each of a ranker's two predictions.
var triedWeights = []float32{0, 0.125, 0.25, 0.5, 1}

// The names of the chosen weights among an epoch's validation metrics.
const chosenWeightMetric, taskWeightMetric = "chosen weight", "task weight"

// trial is how some weights do on each validation target.
type trial struct {
	features.Weights
	ranks       []int32   // 0 if it is not in the list
	likelihoods []float64 // the logarithm of its share of the list, or 0
}

// ndcg is the mean of two: NDCG@10 is of what is shown, and NDCG@50 has less noise.
func (t *trial) ndcg() float64 {
	means := eval.Means(t.ranks, []int{10, 50})
	return (means["ndcg@10"] + means["ndcg@50"]) / 2
}

// trials has one for each pair of weights, and first that of two zeros. The second weight is for the first task, and stays 0 without one.
func (t *Trainer) trials(weights func(first, second float32) features.Weights) (trials []trial) {
	for _, first := range triedWeights {
		for _, second := range triedWeights {
			if second == 0 || t.contents.Config.Tasks != "" {
				trials = append(trials, trial{Weights: weights(first, second)})
			}
		}
	}
	return trials
}

// bestTrial chooses among trials, and scores its gain over the first. NDCG alone is too noisy to show a gain of a few percent, and the
// likelihood alone is ruled by the tails of the lists. So the likelihood must surely rise, NDCG must not fall, and their relative gains are summed.
// If none passes, it is the first.
func bestTrial(split *dataset.Split, trials []trial) (best *trial, score float64) {
	set, first := eval.NewSet(split, eval.Protocol{}), &trials[0]
	best, score = first, -math.MaxFloat64
	ndcgOfFirst := max(first.ndcg(), 1e-9)
	for i := range trials[1:] {
		t := &trials[1+i]
		likelihood := set.Gain("", func(target int) float64 { return t.likelihoods[target] - first.likelihoods[target] })
		if gain := t.ndcg()/ndcgOfFirst - 1; likelihood.Low <= 0 || gain < 0 {
			score = max(score, min(likelihood.Low, gain)) // how near it is to passing
		} else if gain+likelihood.Mean > score {
			best, score = t, gain+likelihood.Mean
		}
	}
	return best, score
}

// validateChain chooses the weights of a ranker's predictions, and scores their gain over the retriever with the tallies.
func (r *taskObjective) validateChain(ctx context.Context, m *model.Model, split *dataset.Split) (map[string]float64, float64, error) {
	tallied := r.contents.Schema.Retriever.Weights
	trials := r.trials(func(chosen, task float32) features.Weights {
		return features.Weights{Chosen: chosen, Task: task, Lift: tallied.Lift, Rate: tallied.Rate}
	})
	trials = append(trials, trial{}) // the retriever alone
	if err := r.try(ctx, m, split, trials); err != nil {
		return nil, 0, err
	}
	best, score := bestTrial(split, trials[:len(trials)-1])
	shown := func(t *trial) float64 { return eval.Means(t.ranks, []int{eval.MainCutoff})["ndcg@10"] }
	return map[string]float64{
		"ndcg@10": shown(best), "retriever's ndcg@10": shown(&trials[len(trials)-1]), chosenWeightMetric: float64(best.Chosen), taskWeightMetric: float64(best.Task),
	}, score, nil
}

// try asks a ranker about the lists that have a target, and fills in the trials.
func (r *taskObjective) try(ctx context.Context, m *model.Model, split *dataset.Split, trials []trial) error {
	const casesAtOnce = 512
	log, first, spec := split.Log, r.contents.Schema.Tasks[0].Name, inside.Contents(m).Features()
	for cases := range slices.Chunk(split.Cases, casesAtOnce) {
		requests, lists := make([]model.Request, len(cases)), make([]candidateList, len(cases))
		for i := range cases {
			c := &cases[i]
			if list := r.retrieval.lists[r.retrieval.find(c)]; slices.ContainsFunc(c.Targets, func(item int32) bool { return slices.Contains(list.items, item) }) {
				lists[i], requests[i] = list, eval.Request(log, c, func(item int32) bool { return m.Knows(log.Items[item]) }, r.spec.MaxLen)
			}
			requests[i].Context, requests[i].Candidates = eval.ContextOf(log, c.Held, 0), lists[i].ids(log)
		}
		replies, err := inside.Adjust(ctx, m, requests)
		if err != nil {
			return err
		}
		for i, reply := range replies {
			if reply.Err != nil {
				return reply.Err
			}
			events := spec.EventsOf(spec.Vocabulary.FindAll(requests[i].Candidates))
			for t := range trials {
				terms := trials[t].Terms(reply.Tasks[first], reply.Tasks[features.ChosenTask], events)
				trials[t].add(lists[i], cases[i].Targets, terms, r.retrieval.calibration.slope)
			}
		}
	}
	return nil
}

// add takes a case's list and targets, the network's terms for the list or nil, and what makes a score a logit.
func (t *trial) add(list candidateList, targets []int32, terms []float32, slope float64) {
	scores, sum := make([]float32, len(list.logits)), 0.0
	for place, logit := range list.logits {
		if terms != nil {
			logit += terms[place]
		}
		if t.UsesTallies() {
			logit += t.Tallied(list.tallied[place])
		}
		scores[place], sum = logit, sum+math.Exp(slope*float64(logit))
	}
	for _, target := range targets {
		place, likelihood := slices.Index(list.items, target), 0.0
		if place >= 0 {
			likelihood = slope*float64(scores[place]) - math.Log(max(sum, math.SmallestNonzeroFloat64))
		}
		t.ranks, t.likelihoods = append(t.ranks, rankOf(scores, place)), append(t.likelihoods, likelihood)
	}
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
		weights := &t.contents.Schema.Retriever.Weights
		weights.Chosen, weights.Task = float32(metrics[chosenWeightMetric]), float32(metrics[taskWeightMetric])
	}
}

// warnOfIdleRanker says when early stopping has ended with a ranker that changes no list.
func (t *Trainer) warnOfIdleRanker() {
	if t.retrieval != nil && t.contents.Schema.Retriever.Weights == (features.Weights{}) {
		t.lease.Logger.Warn("on the validation events the ranker did not surely improve on the retriever, so a chain will give the retriever's own lists; " +
			"it has more to add with Config.Tasks or Config.Context, or on a larger log")
	}
}
