package cuda

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/kernels/internal/timebucket"
)

func TestTimeCellsGiveEveryBucket(t *testing.T) {
	table := encodeTimeCells()
	gaps := []int64{0, 417901, math.MaxInt64}
	for _, threshold := range timebucket.Thresholds() {
		gaps = append(gaps, int64(threshold), int64(math.Nextafter32(threshold, 0)))
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 10000 {
		gaps = append(gaps, random.Int64()>>random.IntN(63))
	}
	for _, gap := range gaps {
		bits := math.Float32bits(max(float32(gap), 1))
		cell := (bits - math.Float32bits(1)) >> 21
		if got := int((bits + binary.LittleEndian.Uint32(table[4*cell:])) >> 21); got != timebucket.Of(gap) {
			t.Fatalf("gap %d: bucket %d, want %d", gap, got, timebucket.Of(gap))
		}
	}
}
