package reference

import (
	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
)

// Random names a source of random numbers, with one key a row.
type Random struct {
	Keys   []int64
	Stream uint32
}

func (r Random) draw(row, col int) uint32 { return keyed.Draw(keyed.Row(r.Keys[row], r.Stream), col) }

// Negatives draws perRow ids for each key, from first to first + count − 1.
func (r Random) Negatives(perRow, first, count int) Matrix {
	return Generate(len(r.Keys), perRow, func(row, col int) float64 {
		return float64(first + keyed.Below(r.draw(row, col), count))
	})
}

// Dropout does nothing if its Rate is 0.
type Dropout struct {
	Rate float32
	Random
	Heads kernels.Heads // optional: how columns are stored, since draws go by the stored column
}

// apply is linear, and so is its own backward pass.
func (d Dropout) apply(round Rounding, x Matrix) Matrix {
	if d.Rate == 0 {
		return x
	}
	return Generate(x.Rows, x.Cols, func(row, col int) float64 {
		stored := col
		if d.Heads.Count > 0 {
			stored = col/d.Heads.Size*d.Heads.Stride + col%d.Heads.Size
		}
		if d.draw(row, stored) < keyed.Threshold(d.Rate) {
			return 0
		}
		return round(x.At(row, col) / (1 - float64(d.Rate)))
	})
}

// DrawRow returns a row of a table that is filled from pool.
func DrawRow(pool []float64, key int64, row, cols int) []float64 {
	first, second := Random{[]int64{key}, uint32(2 * row)}, Random{[]int64{key}, uint32(2*row + 1)}
	return Generate(1, cols, func(_, col int) float64 { return pool[keyed.Below(first.draw(0, col)^second.draw(0, col), len(pool))] }).Data
}
