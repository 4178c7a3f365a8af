package synthetic

import (
	"math"

	"github.com/transducer/transducer/model/dataset"
)

// Sessions returns 60 days of clicks in a web shop, with about 5 events a user. Visitors land on a product,
// follow its links, browse its category and look back. About one in seven comes again, mostly within days and
// often to where they left off.
func Sessions(seed uint64, users int) []dataset.Event {
	const shelf, linksPerItem = 40, 6
	w, categories := newWorld(seed, 60), grown(users, 0.25, 0.65)+2
	items, within := categories*shelf, zipf(shelf, 1)
	sibling := func(item int) int { return item/shelf*shelf + w.draw(within) }
	// Interest in a category drifts from week to week.
	interest, weeks := make([]float64, categories), make([]urn, int(w.days)/7+1)
	for week := range weeks {
		weeks[week] = newUrn(categories, func(c int) float64 {
			interest[c] = 0.8*interest[c] + 0.3*w.NormFloat64()
			return math.Exp(interest[c]) * math.Pow(float64(c+3), -0.8)
		})
	}
	landing := func(at float64) int { return sibling(shelf * w.draw(weeks[int(at)/7])) }
	links := make([][linksPerItem]int, items)
	for item := range links {
		for i := range linksPerItem {
			if links[item][i] = item/shelf*shelf + (item+1+w.IntN(shelf-1))%shelf; w.chance(0.15) {
				links[item][i] = landing(0)
			}
		}
	}
	for user := range users {
		var past []int
		loyalty := 0.15
		for at := w.daytime(w.Float64() * w.days); at < w.days; loyalty = min(0.9, loyalty+0.25) {
			item := landing(at)
			if len(past) > 0 && w.chance(0.55) {
				if item = past[len(past)-1-w.rank(len(past))]; w.chance(0.5) {
					item = sibling(item)
				}
			}
			for n := int(math.Ceil(w.logNormal(2.3, 0.8))); n > 0 && at < w.days; n-- {
				w.add(user, item, at)
				past = append(past, item)
				switch p := w.Float64(); {
				case p < 0.15:
					item = past[len(past)-1-w.rank(len(past))]
				case p < 0.55:
					item = links[item][w.rank(linksPerItem)]
				case p < 0.87:
					item = sibling(item)
				default:
					item = landing(at)
				}
				at += second + w.logNormal(50*second, 1)
			}
			if !w.chance(loyalty) {
				break
			}
			at = w.daytime(at + 1 + w.logNormal(2, 1.3))
		}
	}
	return w.events(users, items)
}
