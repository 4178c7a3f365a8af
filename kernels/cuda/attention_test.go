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

func TestScheduleListsEveryTileOnceLongestFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var d device
	for range 200 {
		offsets, want := []int32{0}, map[[3]int32]bool{}
		for range random.IntN(20) {
			start, length := offsets[len(offsets)-1], random.Int32N(1<<random.IntN(10))
			offsets = append(offsets, start+length)
			for tile := int32(0); tile*attentionTile < length; tile++ {
				want[[3]int32{start, start + length, tile}] = true
			}
		}
		rows := int(offsets[len(offsets)-1])
		schedule, err := d.AppendSchedule(nil, offsets, rows)
		if err != nil || len(schedule) > d.ScheduleLen(rows, len(offsets)-1) || int(schedule[0]) != len(want) {
			t.Fatalf("offsets %v: schedule %v, error %v", offsets, schedule, err)
		}
		longest := int32(math.MaxInt32)
		for words := schedule[1:]; len(words) > 0; words = words[wordsPerTile:] {
			tile := [3]int32(words)
			if !want[tile] || tile[1]-tile[0] > longest {
				t.Fatalf("offsets %v: tile %v is surplus or out of order", offsets, tile)
			}
			delete(want, tile)
			longest = tile[1] - tile[0]
		}
		if len(want) > 0 {
			t.Fatalf("offsets %v: tiles %v are missing", offsets, want)
		}
	}
}
