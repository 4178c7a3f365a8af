package blend

import (
	"math"
	"math/rand/v2"
)

const hiddenUnits = 8

// The parts of Weights. The history term is a linear function of its inputs plus a layer of ReLUs.
const (
	sequenceAt = 0
	trendAt    = sequenceAt + 1
	outputAt   = trendAt + len(trendInputs{})
	inputsAt   = outputAt + hiddenUnits // a layer for each input
	weightsLen = inputsAt + (historyInputCount+actionInputCount)*len(layer{})
)

// layer has a number for each hidden unit, and then one for the linear function.
type layer [hiddenUnits + 1]float32

const linearUnit = hiddenUnits

// Weights are those of the three terms.
type Weights [weightsLen]float32

// leastSequence lets the network break ties even in a plain rule.
const leastSequence = 1e-3

// An item without events starts at usualEventless, and its weight moves it from there. leastEventless
// keeps it within reach, since a log cannot tell an item that nobody wants from one that nobody was shown.
const usualEventless, leastEventless = -2, -3

// newcomerBonus is served on top of the fitted constant of an untrained item with features and events. A fit
// sees a few such items over a few days, and underrates those that are taking off.
func newcomerBonus(x *trendInputs) float32 { return min(x[byDay]/2, 1) }

// Sequence multiplies the cosine.
func (w *Weights) Sequence() float32 { return w[sequenceAt] }

func (w *Weights) trend(x *trendInputs) (term float32) {
	if x[eventlessInput] != 0 {
		term = usualEventless
	}
	for i, input := range x {
		term += w[trendAt+i] * input
	}
	return term
}

// Trends returns the trend term of every item.
func (w *Weights) Trends(items Items) []float32 {
	terms := make([]float32, len(items))
	for item := range items {
		if terms[item] = w.trend(&items[item]); items[item][describedInput] != 0 {
			terms[item] += newcomerBonus(&items[item])
		}
	}
	return terms
}

// input returns the weights of one of the history's inputs.
func (w *Weights) input(i int) *layer { return (*layer)(w[inputsAt+i*len(layer{}):]) }

// accumulate adds some inputs, from the first on, to a layer's sums. These are spelt out so that they stay in registers.
func (w *Weights) accumulate(to, from *layer, inputs []float32, first int) {
	h0, h1, h2, h3, h4, h5, h6, h7, h8 := from[0], from[1], from[2], from[3], from[4], from[5], from[6], from[7], from[8]
	for i, x := range inputs {
		row := w.input(first + i)
		h0, h1, h2, h3, h4 = h0+x*row[0], h1+x*row[1], h2+x*row[2], h3+x*row[3], h4+x*row[4]
		h5, h6, h7, h8 = h5+x*row[5], h6+x*row[6], h7+x*row[7], h8+x*row[8]
	}
	to[0], to[1], to[2], to[3], to[4], to[5], to[6], to[7], to[8] = h0, h1, h2, h3, h4, h5, h6, h7, h8
}

// outputs are the weights of the hidden units.
func (w *Weights) outputs() *[hiddenUnits]float32 { return (*[hiddenUnits]float32)(w[outputAt:]) }

// output returns the history term of a layer's sums.
func (w *Weights) output(sums *layer) float32 { return outputOf(sums, w.outputs()) }

func outputOf(sums *layer, o *[hiddenUnits]float32) float32 {
	return sums[linearUnit] + (relu(sums[0])*o[0] + relu(sums[1])*o[1]) + (relu(sums[2])*o[2] + relu(sums[3])*o[3]) +
		((relu(sums[4])*o[4] + relu(sums[5])*o[5]) + (relu(sums[6])*o[6] + relu(sums[7])*o[7]))
}

// relu has no branch, which would often be mispredicted.
func relu(x float32) float32 {
	bits := math.Float32bits(x)
	return math.Float32frombits(bits &^ uint32(int32(bits)>>31))
}

// prior is where a fit starts, and what a log too small to fit on is served with.
func prior(use use, temperature float32) (w Weights) {
	w[sequenceAt], w[trendAt+byWeek], w[trendAt+byYear] = 0.3/temperature, 0.4, 0.2
	if use == fallingBack {
		w[sequenceAt], w[trendAt+byDay] = leastSequence, 0.4
	}
	if use == keeping {
		random := rand.New(rand.NewPCG(0, 0))
		for i := range historyInputCount {
			for unit := range hiddenUnits {
				w.input(i)[unit] = float32(0.3 * random.NormFloat64())
			}
		}
		w.input(oneInput)[linearUnit], w.input(eventsInput)[linearUnit], w.input(fadingInput)[linearUnit] = 1, 1, 0.5
	}
	return w
}

// towards returns the weights whose score is a share of the way to that of others, if they have the same hidden layer.
func (w *Weights) towards(other *Weights, share float32) Weights {
	mixed := *w
	for i := range mixed {
		mixed[i] += share * (other[i] - w[i])
	}
	return mixed
}
