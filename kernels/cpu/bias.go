package cpu

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/timebucket"
)

type relativeBias struct {
	queryTimes, keyTimes []int64
	position             []float32 // the half that causal attention reaches; the last is the diagonal
	time                 []float32
}

func (b *binding) relativeBias(args kernels.RelativeBias) relativeBias {
	position := b.floats(args.Position)
	return relativeBias{b.int64s(args.QueryTimes), b.int64s(args.KeyTimes), position[:(len(position)+1)/2], b.floats(args.Time)}
}

// diagonals is the number of a tile's diagonals, counted from its last query's first key.
func (t tile) diagonals() int { return t.queries.count + t.keys.count - 1 }

// positionIndex is the entry of a table of n positions that a diagonal reads.
// Hidden diagonals get the last.
func (t tile) positionIndex(diagonal, n int) int {
	return min(max(n-1+t.keys.first+diagonal-(t.queries.first+t.queries.count-1), 0), n-1)
}

// build returns the bias of a tile's visible scores, or no matrix if there is no
// bias. It notes their time buckets too, if asked. It needs little memory, so it
// calls meanwhile at each query to prefetch what the products will read.
func (b *relativeBias) build(s *scratch, t tile, buckets []byte, meanwhile func(query int)) vec.Matrix {
	if b.time == nil {
		return vec.Matrix{}
	}
	bias, positions := takeTile(s), take[float32](s, t.diagonals())
	for diagonal := range positions {
		positions[diagonal] = b.position[t.positionIndex(diagonal, len(b.position))]
	}
	noted := take[byte](s, tileSize)
	for i := range t.queries.count {
		meanwhile(i)
		if buckets != nil {
			noted = buckets[i*tileSize:]
		}
		row, now := bias.Row(i, t.visible(i)), b.queryTimes[t.queries.first+i]
		times, position, noted := b.keyTimes[t.keys.first:][:len(row)], positions[t.queries.count-1-i:][:len(row)], noted[:len(row)]
		for j, then := range times {
			bucket := timebucket.Of(now - then)
			row[j], noted[j] = position[j]+b.time[bucket], byte(bucket)
		}
	}
	return bias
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
func (g biasGradient) add(s scratch, t tile, dScores vec.Matrix, buckets []byte) {
	diagonals := take[float32](&s, t.diagonals())
	clear(diagonals)
	for i := range t.queries.count {
		row := dScores.Row(i, t.visible(i))
		shifted := diagonals[t.queries.count-1-i:][:len(row)]
		vec.Add(shifted, shifted, row)
		for j, bucket := range buckets[i*tileSize:][:len(row)] {
			g[int(bucket)*timeCopies+j%timeCopies] += float64(row[j])
		}
	}
	positions := g[timeSums:]
	for diagonal, sum := range diagonals {
		positions[t.positionIndex(diagonal, len(positions))] += float64(sum)
	}
}

func (g biasGradient) addTo(dPosition, dTime []float32) {
	for i, sum := range g[:timeSums] {
		dTime[i/timeCopies] += float32(sum)
	}
	for i, sum := range g[timeSums:] {
		dPosition[i] += float32(sum)
	}
}
