package synthetic

import "github.com/transducer/transducer/model/dataset"

// Noise returns 90 days of independent draws from one skewed distribution, with about 15 events a user.
// Nothing predicts it better than popularity.
func Noise(seed uint64, users int) []dataset.Event {
	w, items := newWorld(seed, 90), grown(users, 20, 0.6)
	popular := zipf(items, 0.9)
	for user := range users {
		for _, at := range w.visits(max(0.2, w.logNormal(7, 1))) {
			w.add(user, w.draw(popular), at)
		}
	}
	return w.events(users, items)
}
