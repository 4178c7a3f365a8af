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
		m, _ := pack(nil, want, new([]uint32))
		var got []int64
		for _, tick := range m.appendTicks(nil, start-5e6, m.unit) {
			got = append(got, start-5e6+int64(tick)*m.unit)
		}
		if !slices.Equal(got, want) || m.at(2) != want[2] || m.earliest != start || m.latest != slices.Max(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
