package learnt

import "testing"

func TestARecordedEventMatchesOnce(t *testing.T) {
	const day = 24 * 60 * 60
	items, times := []int32{0, 0, 0, 1}, []int64{10, day + 10, day + 10, day + 10}
	log := Log{Users: []string{"u"}, Items: []string{"a", "b"}, History: func(int) ([]int32, []int64) { return items, times }}
	matcher := (*Record)(nil).with(log.hashed(), allOf(log), 3).Matcher() // the first day is only summarised
	for i, c := range []struct {
		user, item string
		time       int64
		want       bool
	}{
		{"u", "b", day + 10, true}, {"u", "a", day + 10, true}, {"v", "a", day + 10, false}, {"u", "a", day + 10, true}, {"u", "a", day + 10, false},
		{"u", "b", day + 9, false}, {"v", "b", 9, true}, {"u", "a", 11, false}, {"u", "a", 2 * day, false},
	} {
		if matcher.Match(Identity(c.user, c.item, c.time), c.time) != c.want {
			t.Errorf("event %d, %v, does not", i, c)
		}
	}
}
