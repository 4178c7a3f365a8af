package blend

// onceItem is an item that a user had once, as most are. All but three of its inputs follow from the visit.
type onceItem struct {
	days, month, recent float32 // its daysSinceInput, monthInput and dayInput
	visit               int32
}

// onceWeights are what the terms of such items are made of. Assembly reads them.
type onceWeights struct {
	byDays, byMonth, byRecent layer
	output                    [hiddenUnits]float32
	// byVisit has the sums of visitsSinceInput and fadingInput, which are thus computed beforehand.
	byVisit [tabledVisits]layer
}

const tabledVisits = 512

func newOnceWeights(w *Weights) *onceWeights {
	o := &onceWeights{byDays: *w.input(daysSinceInput), byMonth: *w.input(monthInput), byRecent: *w.input(dayInput), output: *w.outputs()}
	fading := float32(1)
	for visit := range o.byVisit {
		since := roughLog(float32(1+visit)) / 2
		for unit := range o.byVisit[visit] {
			o.byVisit[visit][unit] = since*w.input(visitsSinceInput)[unit] + fading*w.input(fadingInput)[unit]
		}
		fading = max(fading*fadePerVisit, leastFading)
	}
	return o
}

// plainOnceTerms sets a term for each item. user has the sums of the inputs that they share.
func plainOnceTerms(terms []float32, items []onceItem, w *onceWeights, user *layer) {
	var sums layer
	for i, item := range items {
		visit := &w.byVisit[item.visit]
		sum := func(unit int) float32 {
			return user[unit] + visit[unit] + item.days*w.byDays[unit] + (item.month*w.byMonth[unit] + item.recent*w.byRecent[unit])
		}
		sums[0], sums[1], sums[2], sums[3], sums[4] = sum(0), sum(1), sum(2), sum(3), sum(4)
		sums[5], sums[6], sums[7], sums[8] = sum(5), sum(6), sum(7), sum(8)
		terms[i] = outputOf(&sums, &w.output)
	}
}
