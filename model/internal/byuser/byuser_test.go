package byuser

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
)

func TestMarksGiveBackEachEventsValue(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	random := rand.New(rand.NewPCG(1, 2))
	for _, users := range []int{0, 1, 16, 17, 9000} {
		want, visits := make([][]int, users), 0
		for user := range want {
			for range random.IntN(6) {
				want[user] = append(want[user], slices.Repeat([]int{random.IntN(3)}, 1+random.IntN(4))...)
			}
		}
		for _, own := range Each(users, nil, func(own *int, user int) { *own += user + 1 }) {
			visits += *own
		}
		if visits != users*(users+1)/2 {
			t.Errorf("the %d users add up to %d", users, visits)
		}
		marks := Mark(users, func(_ *struct{}, user int, values []int) []int { return append(values, want[user]...) })
		for user, values := range want {
			for event, value := range values {
				end := event + random.IntN(len(values)-event+1)
				first := slices.Index(values[event:end], 1)
				if first >= 0 {
					first += event
				}
				if marks.At(user, event) != value || marks.Index(user, event, end, 1) != first || !slices.Equal(marks.Append(nil, user, end), values[:end]) {
					t.Fatalf("the events %d to %d of %v are marked %v", event, end, values, marks.of(user))
				}
			}
		}
		if has := func(value int) bool { return marks.Any(func(v int) bool { return v == value }) }; has(3) || users > 1 && !has(2) {
			t.Errorf("of %d users, Any finds 3: %v, and 2: %v", users, has(3), has(2))
		}
	}
}

func TestItemsAreThoseOfOneHistory(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var table Items[int]
	for range 200 {
		events, want := random.IntN(300), map[int32]int{}
		table.Reset(events)
		for range events {
			item := random.Int32N(100) << random.IntN(20)
			if count := table.At(item); *count != want[item] {
				t.Fatalf("item %d has %d, want %d", item, *count, want[item])
			}
			*table.At(item)++
			want[item]++
		}
	}
}
