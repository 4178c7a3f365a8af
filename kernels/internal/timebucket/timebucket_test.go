package timebucket

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestKnownGaps(t *testing.T) {
	for gap, want := range map[int64]int{
		0: 0, 1: 0, 2: 2, 3: 3, 60: 13, 3600: 27, 86400: 37, 417900: 42, 417901: 43,
		-417901: 43, math.MaxInt64: 128, math.MinInt64: 128,
	} {
		if got := Of(gap); got != want {
			t.Errorf("Of(%d) = %d, want %d", gap, got, want)
		}
	}
}

func TestOfFollowsFormula(t *testing.T) {
	compare := func(gap int64) {
		if got, want := Of(gap), formula(max(float32(gap), 1)); got != want || Of(-gap) != want {
			t.Fatalf("Of(±%d) = %d and %d, want %d", gap, got, Of(-gap), want)
		}
	}
	for gap := range int64(1 << 20) {
		compare(gap)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		compare(random.Int64() >> random.IntN(63))
	}
	for bucket, least := range Thresholds() {
		below := int64(math.Nextafter32(least, 0))
		compare(int64(least))
		compare(below)
		if Of(int64(least)) < bucket || bucket > 0 && Of(below) >= bucket {
			t.Errorf("%v is not the least value of bucket %d", least, bucket)
		}
	}
}
