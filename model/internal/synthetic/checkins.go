package synthetic

import (
	"time"

	"github.com/transducer/transducer/model/dataset"
)

// CheckIns returns 18 weeks of visits to places, with about 50 events a user. People keep habits on working
// days and at weekends, go back to where they have been often or lately, and explore near home, near work
// and near the last place.
func CheckIns(seed uint64, users int) []dataset.Event {
	w := newWorld(seed, 7*18)
	districts, venues := grown(users, 1.2, 0.5), grown(users, 25, 0.35)
	central, known := zipf(districts, 1), zipf(venues, 0.9)
	near := func(district int) int { return district*venues + w.draw(known) }
	anywhere := func(district int) int { return district*venues + w.IntN(venues) }
	for user := range users {
		home, work := w.IntN(districts), w.draw(central)
		habits := map[bool][]int{
			false: {anywhere(work), anywhere(home), near(work), near(home)},
			true:  {anywhere(home), near(home), near(w.draw(central))},
		}
		routine, curiosity := 0.55*w.Float64(), 0.15+0.5*w.Float64()
		var past []int
		for _, at := range w.visits(max(0.15, w.logNormal(2.5, 0.9))) {
			weekday := End.AddDate(0, 0, int(at)-int(w.days)).Weekday()
			weekend := weekday == time.Saturday || weekday == time.Sunday
			usual := habits[weekend]
			if w.chance(0.02) {
				usual[w.IntN(len(usual))] = near(home)
			}
			var place int
			switch {
			case w.chance(routine):
				place = usual[w.rank(len(usual))]
			case len(past) > 0 && !w.chance(curiosity):
				place = past[len(past)-1-w.rank(len(past))]
			case len(past) > 0 && w.chance(0.35):
				place = near(past[len(past)-1] / venues)
			case w.chance(0.3):
				place = near(w.draw(central))
			case weekend || w.chance(0.5):
				place = near(home)
			default:
				place = near(work)
			}
			past = append(past, place)
			w.add(user, place, at)
		}
	}
	return w.events(users, districts*venues)
}
