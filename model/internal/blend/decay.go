package blend

import "sync"

// decayTable has the decay over each digit of an age in seconds, so that an event takes products and no powers.
type decayTable [3][1 << digitBits][spans]float64

const digitBits = 10

var decayTables = sync.OnceValue(func() *decayTable {
	const least = 1e-100 // keeps products from being subnormal, which is slow; no float32 is so small
	t := new(decayTable)
	for place := range t {
		for digit := range t[place] {
			for span, factor := range growth(-int64(digit) << (place * digitBits)) {
				if factor > least {
					t[place][digit][span] = factor
				}
			}
		}
	}
	return t
})

// add adds an event of some age to an item's sums.
func (t *decayTable) add(sums []float64, age int64) {
	const mask = 1<<digitBits - 1
	low, middle, high := &t[0][age&mask], &t[1][age>>digitBits&mask], &t[2][age>>(2*digitBits)&mask]
	if age >= 1<<(len(t)*digitBits) { // 34 years
		high = new(growth(-(age &^ (1<<(2*digitBits) - 1))))
	}
	for span := range spans {
		sums[span] += float64(low[span] * middle[span] * high[span])
	}
}
