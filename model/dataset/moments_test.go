package dataset

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPackedTimesAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		unit, span := []int64{1, 1e3, 1e6}[random.IntN(3)], int64(1)<<(30+random.IntN(4))
		start := (random.Int64N(4e9) - 2e9) * 1e6
		want := []int64{start + (span-random.Int64N(2))*unit, start, start + random.Int64N(span)*unit, start + random.Int64N(2)}
		m := pack(want)
		if got := m.appendTo(nil); !slices.Equal(got, want) || m.at(2) != want[2] || m.earliest != start {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
