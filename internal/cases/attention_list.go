package cases

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/transducer/transducer/internal/reference"
	"github.com/transducer/transducer/kernels"
)

func paddedHeads(count, size int) kernels.Heads {
	return kernels.Heads{Count: count, Size: size, Stride: kernels.BF16.Pad(size)}
}

func tightHeads(count, size int) kernels.Heads {
	return kernels.Heads{Count: count, Size: size, Stride: size}
}

// Jagged gives the sequence lengths of the benchmarks.
func Jagged(sequences, longest int) []int {
	lengths := make([]int, sequences)
	for i := range lengths {
		lengths[i] = 1 + i*7919%longest
	}
	return lengths
}

func attentionCases(l *list, run func(attentionCase, *rig)) {
	add := func(name string, c attentionCase, variants ...variant) {
		l.add(name+","+c.String(), func(r *rig) { run(c, r) }, variants...)
	}
	mixed := []int{70, 1, 0, 131, 5}
	for _, bias := range []timeline{{}, sortedTimes} {
		batch := func(heads kernels.Heads, lengths ...int) attentionCase {
			return attentionCase{heads: heads, lengths: lengths, dead: 9, times: bias, positions: 211}
		}
		for _, size := range []int{64, 32} {
			for _, length := range []int{1, 64, 200} {
				c := batch(tightHeads(1, size), length)
				c.dead = 0
				add(fmt.Sprint("L", length), c)
			}
			add("smallEdges", batch(tightHeads(2, size), tileEdges[:6]...))
			add("largeEdges", batch(tightHeads(1, size), append([]int{191, 192, 193}, tileEdges[6:]...)...))
		}
		for _, size := range []int{1, 8, 16, 25, 32, 33, 50, 64} {
			add("mixed", batch(paddedHeads(2, size), mixed...))
			if size%kernels.Align != 0 {
				add("mixed", batch(tightHeads(3, size), mixed...), dense)
			}
		}
		add("mixed", batch(kernels.Heads{Count: 2, Size: 20, Stride: 72}, mixed...))
		add("mixed", batch(paddedHeads(2, 25), mixed...), everyVariant[1:]...)
		for _, heads := range []kernels.Heads{paddedHeads(2, 25), tightHeads(2, 25), tightHeads(2, 64)} {
			c := batch(heads, mixed...)
			c.packed = true
			add("mixed", c, padded, replayed)
		}
		add("someEmpty", batch(tightHeads(2, 32), 0, 1, 0, 1))
		add("allEmpty", batch(tightHeads(2, 32), 0, 0), padded, replayed)
		add("L600", batch(tightHeads(1, 16), 600))
		c := batch(tightHeads(1, 32), 3, 70)
		c.dead = 1000
		add("mostlyDead", c, padded, replayed)
		c = batch(tightHeads(2, 32), mixed...)
		c.alpha = 8
		add("saturated", c)
		c = batch(tightHeads(8, 32), Jagged(96, 200)...)
		c.sampled = 200
		add("manyTiles", c)
		c = batch(tightHeads(2, 64), Jagged(10, 2048)...)
		c.sampled = 50
		add("longTiles", c)
		c = batch(tightHeads(1, 8), slices.Repeat([]int{2}, 70000)...)
		c.sampled = 2000
		add("70000x2", c)

		c = batch(tightHeads(2, 64), 33728)
		c.sampled = 48
		l.addLarge("L33728,"+c.String(), func(r *rig) { run(c, r) })
	}
	for _, times := range []timeline{unsortedTimes, equalTimes, hugeTimes, lateTimes} {
		add("mixed", attentionCase{heads: paddedHeads(2, 25), lengths: mixed, times: times, positions: 211})
		add("L260", attentionCase{heads: tightHeads(1, 64), lengths: []int{260}, times: times, positions: 300})
	}
	add("pairs", attentionCase{heads: tightHeads(1, 8), lengths: slices.Repeat([]int{2}, len(edgeGaps())), times: edgeTimes, positions: 2})
	for _, positions := range []int{1, 22, 64, 5000} {
		add("mixed", attentionCase{heads: tightHeads(4, 16), lengths: mixed, times: sortedTimes, positions: positions, alpha: 1})
	}
	for range randomCases {
		c := attentionCase{heads: paddedHeads(l.upTo(3), l.upTo(kernels.MaxHeadSize)), dead: l.random.IntN(70), packed: l.coin(), positions: l.upTo(250)}
		for range l.upTo(5) {
			c.lengths = append(c.lengths, l.random.IntN(150))
		}
		c.times = []timeline{{}, sortedTimes, unsortedTimes, hugeTimes}[l.random.IntN(4)]
		add("random", c, l.anyVariant())
	}
	add("FBGEMM", attentionCase{heads: tightHeads(1, 64), golden: true})
	huge := attentionCase{heads: tightHeads(16, 64), lengths: slices.Repeat([]int{70}, 30000), sampled: 100} // more than 2³¹ elements
	l.addLarge("30000x70,"+huge.String(), func(r *rig) { run(huge, r) })
}

// timeline gives the times of the rows. The zero timeline stands for no bias.
type timeline struct {
	name  string
	times func(r *rig, rows int) (queries, keys []int64)
}

var (
	sortedTimes = eventsFrom("sorted", 978300760)
	// Small gaps between times that neither int32 nor float64 can hold.
	lateTimes     = eventsFrom("late", 1<<61)
	equalTimes    = drawnTimes("equal", func(*rig) int64 { return 1700000000 })
	unsortedTimes = drawnTimes("unsorted", func(r *rig) int64 { return 1700000000 + r.random.Int64N(1<<30)>>r.random.IntN(30) })
	hugeTimes     = drawnTimes("huge", func(r *rig) int64 { return (r.random.Int64N(1<<62) - r.random.Int64N(1<<62)) >> r.random.IntN(40) })
	// Each sequence of two rows has one of edgeGaps, in both signs.
	edgeTimes = timeline{"bucketEdges", func(*rig, int) (queries, keys []int64) {
		for _, gap := range edgeGaps() {
			queries, keys = append(queries, 5+gap, 5-gap), append(keys, 5, 5)
		}
		return queries, keys
	}}
)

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
	return timeline{name, func(r *rig, rows int) (queries, keys []int64) {
		times := EventTimes(r.random, start, rows+1)
		return times[1:], times[:rows]
	}}
}

func drawnTimes(name string, draw func(*rig) int64) timeline {
	return timeline{name, func(r *rig, rows int) (queries, keys []int64) {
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
		first := int64(sort.Search(1<<62, func(gap int) bool { return reference.TimeBucket(int64(gap)) >= bucket }))
		gaps = append(gaps, first-1, first)
	}
	return gaps
}
