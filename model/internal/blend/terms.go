package blend

import (
	"slices"
	"sync"

	"github.com/transducer/transducer/internal/number"
)

// Terms computes the history terms of requests. It is safe for concurrent use.
type Terms struct {
	weights *Weights
	once    *onceWeights
	items   Items
}

// NewTerms prepares some weights for serving.
func NewTerms(w *Weights, items Items) *Terms { return &Terms{w, newOnceWeights(w), items} }

var talliers = sync.Pool{New: func() any { return new(tallier) }}

// Append appends each distinct item of a history, and its term. It runs for every event of
// every request, so all items take the short way of those that the user had once, and the others are then mended.
func (t *Terms) Append(own []int32, terms []float32, h History) ([]int32, []float32) {
	if h.Acts.Actions != nil {
		return t.AppendActed(own, terms, h, false)
	}
	s, w := talliers.Get().(*tallier), t.weights
	defer talliers.Put(s)
	s.tally(h)
	var x historyInputs
	var user, once, sums layer
	s.userInputs(&x)
	w.accumulate(&user, &layer{}, x[:daysSinceInput], 0)
	w.accumulate(&once, &user, []float32{1 / float32(max(s.visits, 1))}, shareInput)

	count := len(s.tallies)
	own, terms, s.once = slices.Grow(own, count)[:len(own)+count], slices.Grow(terms, count)[:len(terms)+count], number.Resized(s.once, count)
	newOwn, newTerms := own[len(own)-count:], terms[len(terms)-count:]
	for i := range s.tallies {
		item, to := &s.tallies[i], &s.once[i]
		trend := &t.items[item.item]
		newOwn[i], to.visit = item.item, min(item.lastVisit, tabledVisits-1)
		to.days, to.month, to.recent = roughLog(1+item.newest)/2, trend[byMonth]/4, trend[byDay]/2
	}
	onceTerms(newTerms, s.once, t.once, &once)
	for i := range s.tallies {
		if item := &s.tallies[i]; item.events > 1 || item.lastVisit >= tabledVisits {
			s.itemInputs(&x, item, t.items)
			w.accumulate(&sums, &user, x[daysSinceInput:], daysSinceInput)
			newTerms[i] = w.output(&sums)
		}
	}
	return own, terms
}
