package byuser

// Days holds a value for each day, on one core. A user's next event is seldom on the same day, and a map would take longer than the rest of the work on it.
type Days[V any] struct {
	All    map[int64]*V // by the day's first second
	recent [1 << 11]struct {
		start int64
		value *V
	}
}

// At makes a zero value for a new day.
func (d *Days[V]) At(start int64) *V {
	const daySeconds = 24 * 60 * 60
	recent := &d.recent[uint64(start)/daySeconds%uint64(len(d.recent))]
	if recent.value == nil || recent.start != start {
		if d.All == nil {
			d.All = map[int64]*V{}
		}
		if d.All[start] == nil {
			d.All[start] = new(V)
		}
		recent.start, recent.value = start, d.All[start]
	}
	return recent.value
}
