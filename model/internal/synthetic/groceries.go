package synthetic

import (
	"math"

	"github.com/transducer/transducer/model/dataset"
)

// Groceries returns 20 weeks of baskets, with about 60 events a user. A basket's events share one time.
// Households buy their staples again as they run out, each product at its own pace, and try others, most of
// all in the week of a promotion.
func Groceries(seed uint64, users int) []dataset.Event {
	const weeks, aisles = 20, 24
	w, items := newWorld(seed, 7*weeks), grown(users, 45, 0.65)
	popular := zipf(items, 0.85)
	lasts, launch := make([]float64, items), make([]float64, items)
	for i := range items {
		if lasts[i] = w.logNormal(16, 0.7); w.chance(0.12) {
			launch[i] = w.Float64() * w.days
		}
	}
	// A promotion runs for a week from the day on which the leaflet changes.
	leaflets := make([][]int, weeks+1)
	for week := range leaflets {
		for range 10 + items/100 {
			leaflets[week] = append(leaflets[week], w.draw(popular))
		}
	}
	type staple struct {
		item       int
		lasts, due float64
	}
	for user := range users {
		likes, appetite := w.taste(aisles, 6, 0.25), w.logNormal(1, 0.6)
		var staples []staple
		adopt := func(item int, at float64) {
			period := w.logNormal(lasts[item], 0.3)
			staples = append(staples, staple{item, period, at + w.Float64()*period})
		}
		pantry := map[int]bool{}
		for range 1 + int(5*appetite) {
			if item, ok := w.choose(likes, pantry, func() int { return w.draw(popular) }); ok {
				adopt(item, 0)
			}
		}
		for _, day := range w.shoppingDays() {
			at, basket := w.daytime(day), map[int]bool{}
			buy := func(item int) {
				if basket[item] = true; launch[item] <= at {
					w.add(user, item, at)
				}
			}
			for i := range staples {
				if s := &staples[i]; s.due <= at+2 && w.chance(0.7) {
					buy(s.item)
					if s.due = at + w.logNormal(s.lasts, 0.35); w.chance(0.08) {
						s.due = math.Inf(1) // gone off it
					}
				}
			}
			leaflet := leaflets[int(day+3)/7]
			for range 1 + w.count(3*appetite) {
				item, ok := w.choose(likes, basket, func() int {
					if w.chance(0.2) {
						return leaflet[w.rank(len(leaflet))]
					}
					return w.draw(popular)
				})
				if !ok {
					continue
				}
				if buy(item); !pantry[item] && w.chance(0.07) {
					pantry[item] = true
					adopt(item, at)
				}
			}
		}
	}
	return w.events(users, items)
}

// shoppingDays returns a household's days. A third keep to a weekly shop, which they sometimes miss.
func (w *world) shoppingDays() (days []float64) {
	from, until := w.stay()
	weekly, gap := w.chance(1.0/3), w.logNormal(12, 0.9)
	if weekly {
		gap = 7
	}
	for day := math.Floor(from + w.Float64()*min(gap, until-from)); day < until; {
		days = append(days, day)
		if weekly {
			day += 7 * float64(1+w.count(0.25))
		} else {
			day += math.Ceil(w.logNormal(gap, 0.6))
		}
	}
	return days
}
