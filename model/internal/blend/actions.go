package blend

import (
	"math/rand/v2"

	"github.com/transducer/transducer/model/internal/features"
)

// The further inputs of the history term in a model that reads actions, for one of a user's items.
const (
	predictedInput     = iota // log(1 + its predicted events)
	predictedDaysInput        // log(1 + days since the last of those), or 0
	endsPredictedInput        // 1 if its last event is one
	lastStrengthInput         // the strength of that event's action
	openStrengthInput         // the greatest strength since its last predicted event, as of a cart before another view

	actionInputCount
)

type actionInputs [actionInputCount]float32

// Acts are the actions of a history's events.
type Acts struct {
	Of      []int32
	Actions *features.Actions // nil in a model that reads none
}

// actedItem sums up what a user did with one item.
type actedItem struct {
	inputs actionInputs
	events int // that are predicted
	seen   bool
}

func (a Acts) byItem(h History) map[int32]actedItem {
	if a.Actions == nil {
		return nil
	}
	items := make(map[int32]actedItem, len(h.Items))
	for i, item := range h.Items {
		action := a.Actions.At(a.Of[i])
		own, met := items[item]
		x := &own.inputs
		if !met || action.Predicted || x[endsPredictedInput] == 1 || action.Strength > x[openStrengthInput] {
			x[openStrengthInput] = action.Strength
		}
		if x[lastStrengthInput], x[endsPredictedInput] = action.Strength, 0; action.Predicted {
			days := float32(len(h.Items) - i)
			if h.Times != nil {
				days = float32(max(h.Now-h.Times[i], 0)) / day
			}
			own.events++
			x[predictedInput], x[predictedDaysInput], x[endsPredictedInput] = roughLog(float32(1+own.events)), roughLog(1+days)/2, 1
		}
		own.seen = own.seen || !action.Leads
		items[item] = own
	}
	return items
}

// AppendActed is [Terms.Append] for a model that reads actions. With onlyUnseen it leaves out the items that a policy of dropping does.
func (t *Terms) AppendActed(own []int32, terms []float32, h History, onlyUnseen bool) ([]int32, []float32) {
	s, w, acted := talliers.Get().(*tallier), t.weights, h.Acts.byItem(h)
	defer talliers.Put(s)
	var sums layer
	s.each(h, t.items, func(item int32, x *historyInputs) {
		if did := acted[item]; !onlyUnseen || !did.seen {
			w.accumulate(&sums, &layer{}, x[:], 0)
			w.accumulate(&sums, &sums, did.inputs[:], historyInputCount)
			own, terms = append(own, item), append(terms, w.output(&sums))
		}
	})
	return own, terms
}

// ReadingActions returns a new blend whose history term reads actions. Items that only
// leading actions have met stay in a list that drops seen ones, so that fit has the term too.
func (b Blend) ReadingActions() *Blend {
	b.Acted = true
	w, random := &b.Keep.Fitted, rand.New(rand.NewPCG(0, 1))
	for i := range actionInputCount {
		for unit := range hiddenUnits {
			w.input(historyInputCount + i)[unit] = float32(0.3 * random.NormFloat64())
		}
	}
	w.input(historyInputCount + openStrengthInput)[linearUnit] = 1
	b.Keep.Served = *w
	b.Drop = b.Keep
	return &b
}

// storedLen is how many of each set of weights a file has.
func storedLen(acted bool) int {
	if acted {
		return weightsLen
	}
	return weightsLen - actionInputCount*len(layer{})
}
