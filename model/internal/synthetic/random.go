package synthetic

import (
	"math"
	"slices"
)

func (w *world) chance(p float64) bool { return w.Float64() < p }

func (w *world) logNormal(median, sigma float64) float64 {
	return median * math.Exp(sigma*w.NormFloat64())
}

// count returns a geometric number with the given mean, which may be 0.
func (w *world) count(mean float64) int { return int(w.ExpFloat64() / math.Log1p(1/mean)) }

// rank returns a number below n, each about as likely as 1/(number+1).
func (w *world) rank(n int) int { return min(n, int(math.Pow(float64(n+1), w.Float64()))) - 1 }

// urn holds running sums of weights.
type urn []float64

func newUrn(n int, weight func(i int) float64) urn {
	u, sum := make(urn, n), 0.0
	for i := range u {
		sum += weight(i)
		u[i] = sum
	}
	return u
}

// zipf is a power law with a flattened head, as sales have.
func zipf(n int, power float64) urn {
	return newUrn(n, func(i int) float64 { return math.Pow(float64(i+3), -power) })
}

func (w *world) draw(u urn) int {
	i, _ := slices.BinarySearch(u, w.Float64()*u[len(u)-1])
	return i
}

// taste is how likely a user is to take an item of each group when it is on show. Item i is in group i % len.
type taste []float64

func (w *world) taste(groups, liked int, others float64) taste {
	t := slices.Repeat(taste{others}, groups)
	for range liked {
		t[w.IntN(groups)] = 1
	}
	return t
}

// choose browses what offer shows until an item is to the user's taste and not yet taken, and marks it as taken.
func (w *world) choose(t taste, taken map[int]bool, offer func() int) (item int, ok bool) {
	const patience = 40
	for range patience {
		if item = offer(); w.chance(t[item%len(t)]) && !taken[item] {
			taken[item] = true
			return item, true
		}
	}
	return 0, false
}
