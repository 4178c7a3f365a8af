package synthetic

import (
	"math"
	"slices"

	"github.com/transducer/transducer/model/dataset"
)

// News returns four weeks of reading, with about 17 events a user. Articles come out all day, and most are
// stale within a day. Readers come for a few at a time, prefer some topics, and read nothing twice.
func News(seed uint64, users int) []dataset.Event {
	const topics, shelfLife, edition = 12, 7, 30 * minute
	w, daily := newWorld(seed, 28), grown(users, 5, 0.35)
	items := daily * (int(w.days) + shelfLife)
	published, appeal, life := make([]float64, items), make([]float64, items), make([]float64, items)
	for i := range items {
		published[i], appeal[i], life[i] = w.daytime(float64(i/daily-shelfLife)), w.logNormal(1, 1.5), w.logNormal(5*hour, 0.7)
	}
	slices.Sort(published)
	type page struct {
		first    int
		articles urn
	}
	pages := make([]page, int(w.days/edition)+1)
	for p := range pages {
		at := float64(p) * edition
		first, _ := slices.BinarySearch(published, at-shelfLife)
		end, _ := slices.BinarySearch(published, at)
		pages[p] = page{first, newUrn(end-first, func(i int) float64 {
			// Searches and links give an article a tail after it leaves the front page.
			age := (at - published[first+i]) / life[first+i]
			return appeal[first+i] * (math.Exp(-age) + 0.03/(1+age))
		})}
	}
	for user := range users {
		likes, read := w.taste(topics, 3, 0.3), map[int]bool{}
		for _, at := range w.visits(max(0.2, w.logNormal(5, 1.1))) {
			topic := -1
			for n := 1 + w.count(1.6); n > 0 && at < w.days; n-- {
				front, wants := pages[int(at/edition)], likes
				if topic >= 0 && w.chance(0.35) { // a link to a related article
					wants = make(taste, topics)
					wants[topic] = 1
				}
				if item, ok := w.choose(wants, read, func() int { return front.first + w.draw(front.articles) }); ok {
					w.add(user, item, at)
					topic = item % topics
				}
				at += 2*second + w.logNormal(80*second, 0.9)
			}
		}
	}
	return w.events(users, items)
}
