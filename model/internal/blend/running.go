package blend

import "math"

// rebaseAfter is how far events may pass a running count's origin. Their weights then reach 2^256.
const rebaseAfter = 256 * day / 16

// Running is counts that take one event at a time, each at a cost that does not depend on the catalogue.
type Running struct {
	origin, newest int64
	sums           []float64 // decayed, or grown, to the origin
}

// NewRunning starts from some counts.
func NewRunning(c Counts) *Running {
	r := &Running{origin: c.Time, newest: c.Time, sums: make([]float64, len(c.Decayed))}
	for i, count := range c.Decayed {
		r.sums[i] = float64(count)
	}
	return r
}

func growth(seconds int64) (factors [spans]float64) {
	for span, halfLife := range halfLives {
		factors[span] = math.Exp2(float64(seconds) / halfLife)
	}
	return factors
}

// Add counts an event of one of the counts' items.
func (r *Running) Add(event Event) {
	if r.newest = max(r.newest, event.Time); r.newest-r.origin > rebaseAfter {
		decay := growth(r.origin - r.newest)
		for i := range r.sums {
			r.sums[i] *= decay[i%spans]
		}
		r.origin = r.newest
	}
	for span, weight := range growth(event.Time - r.origin) {
		r.sums[int(event.Item)*spans+span] += weight
	}
}

// Counts returns what [Counts.Add] would for the same events.
func (r *Running) Counts() Counts {
	c, decay := Counts{Time: r.newest, Decayed: make([]float32, len(r.sums))}, growth(r.origin-r.newest)
	for i, sum := range r.sums {
		c.Decayed[i] = float32(sum * decay[i%spans])
	}
	return c
}
