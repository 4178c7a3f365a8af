package blend

import "sync"

// tabledVisits is how far back the part of a term that depends only on the visit is computed beforehand.
const tabledVisits = 512

// Terms computes the history terms of requests. It is safe for concurrent use.
type Terms struct {
	weights *Weights
	items   Items
	byVisit [tabledVisits]layer // the sums of visitsSinceInput and fadingInput, for an item that the user had once
}

// NewTerms prepares some weights for serving.
func NewTerms(w *Weights, items Items) *Terms {
	t, fading := &Terms{weights: w, items: items}, float32(1)
	for visit := range t.byVisit {
		since := roughLog(float32(1+visit)) / 2
		for unit := range t.byVisit[visit] {
			t.byVisit[visit][unit] = since*w.input(visitsSinceInput)[unit] + fading*w.input(fadingInput)[unit]
		}
		fading = max(fading*fadePerVisit, leastFading)
	}
	return t
}

var talliers = sync.Pool{New: func() any { return new(tallier) }}

// Append appends each distinct item of a history, and its term. It runs for every event of
// every request, so an item that the user had once, as most are, takes a shorter way.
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
	byDays, byMonths, byRecent := w.input(daysSinceInput), w.input(monthInput), w.input(dayInput)
	for i := range s.tallies {
		if item := &s.tallies[i]; item.events == 1 && item.lastVisit < tabledVisits {
			days, trend, visit := roughLog(1+item.newest)/2, &t.items[item.item], &t.byVisit[item.lastVisit]
			month, recent := trend[byMonth]/4, trend[byDay]/2
			sum := func(unit int) float32 {
				return once[unit] + visit[unit] + days*byDays[unit] + (month*byMonths[unit] + recent*byRecent[unit])
			}
			sums[0], sums[1], sums[2], sums[3], sums[4] = sum(0), sum(1), sum(2), sum(3), sum(4)
			sums[5], sums[6], sums[7], sums[8] = sum(5), sum(6), sum(7), sum(8)
		} else {
			s.itemInputs(&x, item, t.items)
			w.accumulate(&sums, &user, x[daysSinceInput:], daysSinceInput)
		}
		own, terms = append(own, s.tallies[i].item), append(terms, w.output(&sums))
	}
	return own, terms
}
