// Package timebucket maps a gap between two times to its row of HSTU's time
// table. It gives what the F32 formula of [kernels.RelativeBias] gives, from
// thresholds instead of a logarithm for each score.
package timebucket

import (
	"math"
	"sort"

	"github.com/transducer/transducer/kernels"
)

const (
	last = kernels.TimeBuckets - 1

	// A cell is the values that share an exponent and two mantissa bits. It spans
	// a ratio of at most 1.25 and a bucket 1.35, so it holds at most one threshold.
	cellShift = 21
	oneBits   = 127 << 23
	cells     = 256 // magnitudes from 1 to 2⁶⁴
)

var (
	thresholds = findThresholds()
	cellTable  = buildCells()
)

type cell struct {
	next   uint32 // the bits of the least value in a higher bucket
	bucket uint32 // of the cell's least value
}

// Of returns the bucket of a gap of either sign.
func Of(gap int64) int {
	bits := max(math.Float32bits(float32(gap))&^(1<<31), oneBits)
	c := cellTable[(bits-oneBits)>>cellShift%cells]
	return int(c.bucket + (c.next-1-bits)>>31)
}

// Thresholds returns, for each bucket b, the least F32 value of max(|Δ|, 1) whose
// bucket is at least b. The values are whole numbers, so small ones repeat.
func Thresholds() [kernels.TimeBuckets]float32 { return thresholds }

func formula(magnitude float32) int {
	return min(last, int(float32(math.Log(float64(magnitude)))/0.301))
}

func findThresholds() (least [kernels.TimeBuckets]float32) {
	for bucket := range least {
		steps := sort.Search(cells<<cellShift, func(i int) bool {
			return formula(math.Float32frombits(oneBits+uint32(i))) >= bucket
		})
		least[bucket] = float32(math.Ceil(float64(math.Float32frombits(oneBits + uint32(steps)))))
	}
	return least
}

func buildCells() (table [cells]cell) {
	bucket := 0
	for i := range table {
		start := math.Float32frombits(oneBits + uint32(i)<<cellShift)
		for bucket < last && thresholds[bucket+1] <= start {
			bucket++
		}
		table[i] = cell{next: math.MaxInt32, bucket: uint32(bucket)}
		if bucket < last {
			table[i].next = math.Float32bits(thresholds[bucket+1])
		}
	}
	return table
}
