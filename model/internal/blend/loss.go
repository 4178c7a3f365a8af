package blend

import (
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
)

// The loss is that of two softmaxes: over all items, and over the head of the list alone. By itself the
// first is ruled by the long tail of targets, whose best weights are not those of the first ten places.
const (
	headLen    = 50
	headWeight = 100
)

// loss sums the gradients of some examples.
type loss struct {
	gradient Weights
	// These are kept to be reused.
	scores, slopes []float32
	sums           []layer
}

// score returns that of each candidate, and keeps the layers of the user's own.
func (l *loss) score(w *Weights, e *Example) []float32 {
	l.scores, l.sums = l.scores[:0], number.Resized(l.sums, len(e.history))
	for i := range e.candidates {
		c := &e.candidates[i]
		l.scores = append(l.scores, w[sequenceAt]*c.cosine+w.trend(&c.trend))
	}
	for i := range e.history {
		w.accumulate(&l.sums[i], &layer{}, e.history[i][:], 0)
		if e.acted != nil {
			w.accumulate(&l.sums[i], &l.sums[i], e.acted[i][:], historyInputCount)
		}
		l.scores[i] += w.output(&l.sums[i])
	}
	return l.scores
}

// differentiate returns the loss's slope by each candidate's score.
func (l *loss) differentiate(e *Example, scores []float32) []float32 {
	l.slopes = append(l.slopes[:0], scores...)
	slopes := l.slopes
	slices.Sort(slopes)
	top, cut := slopes[len(slopes)-1], slopes[max(len(slopes)-headLen, 0)]
	var sum, headSum, headTargets float32
	for i, score := range scores {
		slopes[i] = e.candidates[i].count * float32(math.Exp(float64(max(score-top, -50))))
		if sum += slopes[i]; score >= cut {
			headSum += slopes[i]
		}
	}
	for _, place := range e.targets {
		if scores[place] >= cut {
			headTargets++
		}
	}
	for i, score := range scores {
		share := float32(len(e.targets)) / sum
		if score >= cut {
			share += headWeight * headTargets / headSum
		}
		slopes[i] *= share
	}
	for _, place := range e.targets {
		if slopes[place]--; scores[place] >= cut {
			slopes[place] -= headWeight
		}
	}
	return slopes
}

func (l *loss) add(w *Weights, e *Example) {
	// The items of one large basket say less than as many visits.
	g, weight := &l.gradient, float32(1/math.Sqrt(float64(len(e.targets))))
	for i, slope := range l.differentiate(e, l.score(w, e)) {
		slope *= weight
		c := &e.candidates[i]
		g[sequenceAt] += slope * c.cosine
		for j, input := range &c.trend {
			g[trendAt+j] += slope * input
		}
		if i >= len(e.history) {
			continue
		}
		through := layer{linearUnit: slope}
		for unit, sum := range l.sums[i][:hiddenUnits] {
			if sum > 0 {
				g[outputAt+unit] += slope * sum
				through[unit] = slope * w[outputAt+unit]
			}
		}
		if g.addOuter(e.history[i][:], 0, &through); e.acted != nil {
			g.addOuter(e.acted[i][:], historyInputCount, &through)
		}
	}
}

// addOuter adds the gradient of the weights of some inputs, from the first on.
func (w *Weights) addOuter(inputs []float32, first int, through *layer) {
	for j, input := range inputs {
		row := w.input(first + j)
		for unit := range row {
			row[unit] += input * through[unit]
		}
	}
}
