package model

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestHistoriesAreOrderedAsByAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		history, seconds, wantActed := make([]Event, 1+random.IntN(5)), random.Int64N(3)-1, false
		for i := range history {
			seconds += []int64{0, 0, 0, 1, 1, 2, -1}[random.IntN(7)]
			history[i] = Event{Item: strconv.Itoa(i), Time: time.Unix(seconds, random.Int64N(2)*999_999_999)}
			if random.IntN(8) == 0 {
				history[i].Action, wantActed = "view", true
			}
		}
		want, times := slices.SortedStableFunc(slices.Values(history), func(a, b Event) int { return a.Time.Compare(b.Time) }), make([]int64, len(history))
		got, timed, acted, err := inOrder(history, times)
		if err != nil || !timed || acted != wantActed || !slices.Equal(got, want) || !slices.EqualFunc(times, want, func(s int64, e Event) bool { return s == e.Time.Unix() }) {
			t.Fatalf("%v gives %v at %v, timed %v, acted %v: %v", history, got, times, timed, acted, err)
		}
	}
}
