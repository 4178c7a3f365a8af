package reference

import "math"

// QuantizeHeads gives each value of x a code, as a number from 0 to 255, and each of its rows
// and heads a scale. Rows of one group share their scales; without groups each row is its
// own. A row whose group is not from 0 up to limit counts as zeros.
func QuantizeHeads(x Matrix, heads int, groups []int, limit int, allHeads bool) (codes, scales Matrix) {
	if groups == nil {
		groups = FirstRows(x.Rows)
	}
	size, amax := x.Cols/heads, New(limit, heads)
	counts := func(row int) bool { return 0 <= groups[row] && groups[row] < limit }
	largest := func(row, head int) *float64 {
		switch {
		case !counts(row):
			return new(float64)
		case allHeads:
			head = 0
		}
		return &amax.Row(groups[row])[head]
	}
	for row := range x.Rows {
		for col, value := range x.Row(row) {
			shared := largest(row, col/size)
			*shared = max(*shared, math.Abs(value))
		}
	}
	scales = Generate(x.Rows, heads, func(row, head int) float64 {
		return float64(max(float32(*largest(row, head)), amaxFloor) / largestE4M3)
	})
	codes = Generate(x.Rows, x.Cols, func(row, col int) float64 {
		if !counts(row) {
			return 0
		}
		inverse := 1 / float32(scales.At(row, col/size))
		return float64(E4M3Code(float64(float32(float32(x.At(row, col)) * inverse))))
	})
	return codes, scales
}
