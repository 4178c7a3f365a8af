package blend

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/spread"
)

// The loss is not the metric, so fitted weights can lose to a plain rule at the top of a list.
// What is served is therefore the best, by NDCG@10, of those weights, the rules, some steps between, and the rules plus the network.
type choice struct {
	name    string
	isRule  bool
	weights Weights
}

// rules returns the simple ones, as weights.
func rules(use use) (all []choice) {
	for span, name := range [...]string{byHours: "trending over hours", byDay: "trending", byWeek: "recent", byYear: "popular"} {
		if rule := (choice{name: name}); name != "" {
			rule.weights[sequenceAt], rule.weights[trendAt+span] = leastSequence, 1
			all = append(all, rule)
		}
	}
	if use != keeping {
		return all
	}
	const decisive = 30 // more than any trend term
	for _, rule := range slices.Clone(all) {
		rule.name, rule.weights.input(oneInput)[linearUnit] = rule.name+", unseen", -decisive
		all = append(all, rule)
	}
	repeat := choice{name: "repeat"}
	w := &repeat.weights
	w[sequenceAt], w[trendAt+byYear], w.input(oneInput)[linearUnit], w.input(eventsInput)[linearUnit] = leastSequence, 0.01, 1, 4
	return append(all, repeat)
}

func (f *Fit) choices(use use) []choice {
	all := []choice{{"fitted", false, f.Fitted}}
	for _, rule := range rules(use) {
		for i := range historyInputCount + actionInputCount { // which its output weights of 0 leave without effect
			copy(rule.weights.input(i)[:hiddenUnits], f.Fitted.input(i)[:])
		}
		all = append(all,
			choice{fmt.Sprintf("half way to the rule %q", rule.name), false, f.Fitted.towards(&rule.weights, 0.5)},
			choice{fmt.Sprintf("most of the way to the rule %q", rule.name), false, f.Fitted.towards(&rule.weights, 0.8)},
			choice{fmt.Sprintf("the rule %q", rule.name), true, rule.weights})
		if w := rule.weights; use != fallingBack {
			w[sequenceAt] = f.Fitted[sequenceAt]
			copy(w[trendAt+untrainedInput:outputAt], f.Fitted[trendAt+untrainedInput:])
			all = append(all, choice{fmt.Sprintf("the rule %q plus the network", rule.name), false, w})
		}
	}
	return all
}

// clearLead is the multiple of every rule's merit from which the fitted weights are served as they are.
const clearLead = 1.1

// margin is by how much a choice must beat fitted weights that no rule beats, in roots of its merit. Less is noise.
const margin = 0.5

// choose adds some examples to each choice's merit, and serves the best.
func (f Fit) choose(use use, examples []*Example) Fit {
	choices, fade := f.choices(use), math.Exp(-float64(len(examples))/memory)
	merits, best, bestRule := make([]float64, len(choices)), 0, 0.0
	spread.Ranges(len(choices), time.Duration(len(choices)*len(examples))*5*time.Microsecond, func(first, end int) {
		for i := first; i < end; i++ {
			merits[i] = merit(&choices[i].weights, examples)
		}
	})
	for i, c := range choices {
		if len(f.Merits) == len(merits) {
			merits[i] += fade * f.Merits[i]
		}
		if merits[i] > merits[best] {
			best = i
		}
		if c.isRule {
			bestRule = max(bestRule, merits[i])
		}
	}
	if merits[0] > clearLead*bestRule { // a step towards a far worse rule wins only by chance
		best = 0
	}
	if merits[0] >= bestRule && merits[best]-merits[0] < margin*math.Sqrt(merits[best]) {
		best = 0
	}
	f.Merits, f.Served, f.Choice = merits, choices[best].weights, choices[best].name
	return f
}

// merit sums NDCG@10 over the examples' targets.
func merit(w *Weights, examples []*Example) (sum float64) {
	const cutoff = 10
	var l loss
	for _, e := range examples {
		scores := l.score(w, e)
		for _, place := range e.targets {
			rank := float32(1)
			for i := 0; i < len(scores) && rank <= cutoff; i++ {
				if scores[i] > scores[place] {
					rank += e.candidates[i].count
				} else if scores[i] == scores[place] && i != int(place) {
					rank += e.candidates[i].count / 2
				}
			}
			if rank <= cutoff {
				sum += 1 / math.Log2(float64(rank)+1)
			}
		}
	}
	return sum
}
