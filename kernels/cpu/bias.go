package cpu

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/timebucket"
)

type relativeBias struct {
	queryTimes, keyTimes, cacheTimes []int64
	position, time                   []float32
}

func (b *binding) relativeBias(args kernels.RelativeBias, cacheTimes kernels.Tensor) relativeBias {
	return relativeBias{b.int64s(args.QueryTimes), b.int64s(args.KeyTimes), b.int64s(cacheTimes), b.floats(args.Position), b.floats(args.Time)}
}

// diagonals is the number of a tile's diagonals, counted from its last query's first key.
func (t *tile) diagonals() int { return t.queries.count + t.keys.count - 1 }

// firstEntry is where the first diagonal lies in a table of n positions, perhaps outside it.
func (t *tile) firstEntry(n int) int { return n/2 + t.keys.first - t.Position(t.queries.end()-1) }

// times returns those of a tile's keys.
func (b *relativeBias) times(s *scratch, t *tile) []int64 {
	if t.keys.first >= t.Cached {
		return b.keyTimes[t.keyRow(t.keys.first):]
	}
	times := take[int64](s, t.keys.count)
	for j := range times {
		if key := t.keys.first + j; key < t.Cached {
			times[j] = b.cacheTimes[t.cacheRow(key)]
		} else {
			times[j] = b.keyTimes[t.keyRow(key)]
		}
	}
	return times
}

// build returns the bias of a tile's visible scores, or no matrix if there is no
// bias. It notes their time buckets too, if asked. It needs little memory, so it
// calls meanwhile at each query to prefetch what the products will read.
func (b *relativeBias) build(s *scratch, t *tile, buckets []byte, meanwhile func(query int)) vec.Matrix {
	if b.time == nil {
		return vec.Matrix{}
	}
	bias, positions, first := takeTile(s), take[float32](s, t.diagonals()), t.firstEntry(len(b.position))
	for diagonal := range positions {
		positions[diagonal] = b.position[min(max(first+diagonal, 0), len(b.position)-1)]
	}
	times, noted := b.times(s, t), take[byte](s, tileSize)
	for i, now := range b.queryTimes[t.firstRow():][:t.queries.count] {
		meanwhile(i)
		if buckets != nil {
			noted = buckets[i*tileSize:]
		}
		seen := t.seen[i]
		b.fill(cut(bias.Row(i, tileSize), seen), noted[seen.first:], now, times[seen.first:], positions[t.queries.count-1-i+seen.first:])
	}
	return bias
}

// fill writes one query's bias.
func (b *relativeBias) fill(row []float32, buckets []byte, now int64, times []int64, positions []float32) {
	table, buckets, positions := (*[kernels.TimeBuckets]float32)(b.time), buckets[:len(row)], positions[:len(row)]
	for j, then := range times[:len(row)] {
		bucket := timebucket.Of(now - then)
		row[j], buckets[j] = positions[j]+table[bucket], byte(bucket)
	}
}

// timeCopies is the number of sums kept for each time bucket. Neighbouring keys
// mostly share a bucket, and would each wait for the last one's addition.
const timeCopies = 4

// biasGradient is one lane's sums: timeCopies for each time bucket, then one for each position.
type biasGradient []float64

const timeSums = kernels.TimeBuckets * timeCopies

func (b *relativeBias) gradientSize() int {
	if b.time == nil {
		return 0
	}
	return timeSums + len(b.position)
}

// add takes in the gradient of a tile's visible scores, already summed over the heads.
func (g biasGradient) add(s scratch, t *tile, dScores vec.Matrix, buckets []byte) {
	diagonals := take[float32](&s, t.diagonals())
	clear(diagonals)
	for i, seen := range t.seen[:t.queries.count] {
		row := cut(dScores.Row(i, tileSize), seen)
		shifted := cut(diagonals[t.queries.count-1-i:], seen)
		vec.Add(shifted, shifted, row)
		for j, bucket := range cut(buckets[i*tileSize:], seen) {
			g[int(bucket)*timeCopies+j%timeCopies] += float64(row[j])
		}
	}
	positions := g[timeSums:]
	first := t.firstEntry(len(positions))
	for diagonal, sum := range diagonals {
		positions[min(max(first+diagonal, 0), len(positions)-1)] += float64(sum)
	}
}

// joinLanes adds the sums of the later lanes to the first one's, in order, and returns those.
func joinLanes(d *device, lanes []float64, size int) biasGradient {
	d.pool.spans(size, len(lanes)/size*slowCost, func(_ *worker, first, end int) {
		total := lanes[first:end]
		for at := size; at < len(lanes); at += size {
			for i, sum := range lanes[at+first:][:len(total)] {
				total[i] += sum
			}
		}
	})
	return lanes[:size]
}

func (g biasGradient) addTo(dPosition, dTime []float32) {
	for i, sum := range g[:timeSums] {
		dTime[i/timeCopies] += float32(sum)
	}
	for i, sum := range g[timeSums:] {
		dPosition[i] += float32(sum)
	}
}

// denseBias is the values of a [kernels.DenseBias], or their gradient.
type denseBias struct {
	matrix
	heads int
}

// seenBy returns the entries of the columns that a tile's query i sees, or nil if it has none.
func (b *denseBias) seenBy(t *tile, i, head int) []float32 {
	position := t.Position(t.queries.first + i)
	if position < 0 {
		return nil
	}
	return cut(b.row((t.index*b.heads+head%b.heads)*b.cols + position)[t.keys.first:], t.seen[i])
}

// addTo adds the bias to a strip's scores, which start at its first row and column.
func (b *denseBias) addTo(scores vec.Matrix, t *tile, s strip, head int) {
	for r := 0; b.data != nil && r < s.rows.count; r++ {
		i := s.rows.first + r
		if bias := b.seenBy(t, i, head); len(bias) > 0 {
			row := cut(scores.Row(r, s.cols.count), t.seen[i].shift(-s.cols.first))
			vec.Add(row, row, bias)
		}
	}
}
