package attention

import (
	"math"
	"math/rand/v2"
	"sort"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// timeline gives the times of the rows. The zero timeline stands for no bias.
type timeline struct {
	name  string
	times func(r *rig.Rig, rows int) (queries, keys []int64)
}

var (
	sortedTimes = eventsFrom("sorted", 978300760)
	// Small gaps between times that neither int32 nor float64 can hold.
	lateTimes     = eventsFrom("late", 1<<61)
	equalTimes    = drawnTimes("equal", func(*rig.Rig) int64 { return 1700000000 })
	unsortedTimes = drawnTimes("unsorted", func(r *rig.Rig) int64 { return 1700000000 + r.Random.Int64N(1<<30)>>r.Random.IntN(30) })
	hugeTimes     = drawnTimes("huge", func(r *rig.Rig) int64 { return (r.Random.Int64N(1<<62) - r.Random.Int64N(1<<62)) >> r.Random.IntN(40) })
	// Each sequence of two rows has one of edgeGaps, in both signs.
	edgeTimes = timeline{"bucketEdges", func(*rig.Rig, int) (queries, keys []int64) {
		for _, gap := range edgeGaps() {
			queries, keys = append(queries, 5+gap, 5-gap), append(keys, 5, 5)
		}
		return queries, keys
	}}
	// One event a second, so that gaps meet every threshold exactly.
	steadyTimes = timesByRow("steady", func(row int) (query, key int64) { return int64(row), int64(row) })
	// Their low 32 bits are those of steadyTimes.
	wideTimes = timesByRow("wide", func(row int) (query, key int64) { return int64(row) * (1<<32 + 1), int64(row) * (1<<32 + 1) })
	// Each sequence of farEdgeRows has only one of farEdgeGaps, and the gap before it.
	farEdgeTimes = timesByRow("farBucketEdges", func(row int) (query, key int64) {
		return 5 + farEdgeGaps[min(row/farEdgeRows, len(farEdgeGaps)-1)], 5 + int64(row%2)
	})
	farEdgeGaps = []int64{1, firstGap(2), firstGap(9), firstGap(56), firstGap(71), 1<<31 - 1, 1 << 31, 1<<32 + 9, -firstGap(30)}
)

// farEdgeRows has a GPU's tiles of 64 meet one that is not their neighbour.
const farEdgeRows = 3 * 64

// EventTimes draws rising times, with gaps log-uniform from a second to 30 days.
func EventTimes(random *rand.Rand, start int64, count int) []int64 {
	const month = 30 * 24 * 3600
	times := make([]int64, count)
	for i := range times {
		times[i] = start
		start += int64(math.Pow(month, random.Float64()))
	}
	return times
}

// eventsFrom gives each query the next event's time, as the model does.
func eventsFrom(name string, start int64) timeline {
	return timeline{name, func(r *rig.Rig, rows int) (queries, keys []int64) {
		times := EventTimes(r.Random, start, rows+1)
		return times[1:], times[:rows]
	}}
}

func timesByRow(name string, times func(row int) (query, key int64)) timeline {
	return timeline{name, func(_ *rig.Rig, rows int) (queries, keys []int64) {
		queries, keys = make([]int64, rows), make([]int64, rows)
		for row := range rows {
			queries[row], keys[row] = times(row)
		}
		return queries, keys
	}}
}

func drawnTimes(name string, draw func(*rig.Rig) int64) timeline {
	return timeline{name, func(r *rig.Rig, rows int) (queries, keys []int64) {
		for range rows {
			queries, keys = append(queries, draw(r)), append(keys, draw(r))
		}
		return queries, keys
	}}
}

// edgeGaps are the first gap of each bucket and the one before it, and some that narrow types get wrong.
func edgeGaps() []int64 {
	gaps := []int64{0, 417900, 417901, 1<<31 - 1, 1 << 31, 1 << 32, 1<<32 + 1, 1<<53 + 1, 1<<62 - 6}
	for bucket := 1; bucket < kernels.TimeBuckets; bucket++ {
		gaps = append(gaps, firstGap(bucket)-1, firstGap(bucket))
	}
	return gaps
}

func firstGap(bucket int) int64 {
	return int64(sort.Search(1<<62, func(gap int) bool { return reference.TimeBucket(int64(gap)) >= bucket }))
}
