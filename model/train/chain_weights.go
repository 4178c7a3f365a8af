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

// validateChain chooses a ranker's weights, and scores their gain over the retriever. NDCG alone is too noisy to show a gain of a few percent, and the
// likelihood alone is ruled by the tails of the lists. So the likelihood must surely rise, NDCG must not fall, and their relative gains are summed.
// If no weights pass, they are 0, and the chain gives the retriever's lists.
func (r *taskObjective) validateChain(ctx context.Context, m *model.Model, split *dataset.Split) (map[string]float64, float64, error) {
	var trials []trial
	for _, chosen := range triedWeights {
		for _, task := range triedWeights {
			if task == 0 || r.contents.Config.Tasks != "" {
				trials = append(trials, trial{Weights: features.Weights{Chosen: chosen, Task: task}})
			}
		}
	}
	if err := r.try(ctx, m, split, trials); err != nil {
		return nil, 0, err
	}
	set, alone := eval.NewSet(split, eval.Protocol{}), &trials[0]
	best, score, ndcgAlone := alone, -math.MaxFloat64, max(alone.ndcg(), 1e-9)
	for i := range trials[1:] {
		t := &trials[1+i]
		likelihood := set.Gain("", func(target int) float64 { return t.likelihoods[target] - alone.likelihoods[target] })
		if gain := t.ndcg()/ndcgAlone - 1; likelihood.Low <= 0 || gain < 0 {
			score = max(score, min(likelihood.Low, gain)) // how near it is to passing
		} else if gain+likelihood.Mean > score {
			best, score = t, gain+likelihood.Mean
		}
	}
	shown := func(t *trial) float64 { return eval.Means(t.ranks, []int{eval.MainCutoff})["ndcg@10"] }
	return map[string]float64{
		"ndcg@10": shown(best), "retriever's ndcg@10": shown(alone), chosenWeightMetric: float64(best.Chosen), taskWeightMetric: float64(best.Task),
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
			requests[i].Context, requests[i].Candidates = eval.ContextOf(log, c.Held, 0), make([]string, len(lists[i].items))
			for place, item := range lists[i].items {
				if item != features.Unknown {
					requests[i].Candidates[place] = log.Items[item]
				}
			}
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

// add takes a case's list and targets, the ranker's terms for the list, and what makes a score a logit.
func (t *trial) add(list candidateList, targets []int32, terms []float32, slope float64) {
	scores, sum := make([]float32, len(list.logits)), 0.0
	for place, logit := range list.logits {
		scores[place] = logit + terms[place]
		sum += math.Exp(slope * float64(scores[place]))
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
