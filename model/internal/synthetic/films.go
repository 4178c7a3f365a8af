package synthetic

import (
	"math"

	"github.com/transducer/transducer/model/dataset"
)

// Films returns 26 weeks of ratings, with about 12 events a user. Many go to releases, which peak within
// days and fade over weeks, and the rest to a long tail of older films. Viewers prefer some genres, sometimes
// rate a backlog at one sitting, and rate nothing twice.
func Films(seed uint64, users int) []dataset.Event {
	const genres, earlier = 16, 60
	w, classics, releases := newWorld(seed, 7*26), grown(users, 30, 0.6), grown(users, 25, 0.3)
	canon := zipf(classics, 0.8)
	opens, appeal, life := make([]float64, releases), make([]float64, releases), make([]float64, releases)
	for i := range releases {
		opens[i] = math.Floor((w.days+earlier)*float64(i)/float64(releases)) - earlier
		appeal[i], life[i] = w.logNormal(1, 1.4), w.logNormal(12, 0.5)
	}
	showing := make([]urn, int(w.days))
	for day := range showing {
		showing[day] = newUrn(releases, func(i int) float64 {
			age := float64(day) - opens[i]
			if age < 0 {
				return 0
			}
			return w.logNormal(appeal[i], 0.2) * min(1, (age+1)/3) * (math.Exp(-age/life[i]) + 0.02)
		})
	}
	for user := range users {
		likes, rated, novelty := w.taste(genres, 4, 0.25), map[int]bool{}, 0.15+0.8*w.Float64()
		for _, at := range w.visits(max(0.7, w.logNormal(25, 1.2))) {
			today, films, fresh := showing[int(at)], 1, novelty
			if w.chance(0.06) {
				films, fresh = 2+w.count(4), novelty/3
			}
			for range films {
				item, ok := w.choose(likes, rated, func() int {
					if w.chance(fresh) {
						return w.draw(today)
					}
					return releases + w.draw(canon)
				})
				if ok {
					w.add(user, item, at)
				}
				at += second + w.logNormal(40*second, 0.7)
			}
		}
	}
	return w.events(users, releases+classics)
}
