package reference

import (
	"math"
)

// Rotate turns the pairs of columns in each head of x by its row's position.
func Rotate(round Rounding, x Matrix, headSize int, positions []int, base float64) Matrix {
	return Generate(x.Rows, x.Cols, func(row, col int) float64 {
		inHead := col % headSize
		if inHead|1 == headSize {
			return x.At(row, col)
		}
		angle := float64(positions[row]) * math.Pow(base, -float64(inHead&^1)/float64(headSize))
		if inHead%2 == 0 {
			return round(x.At(row, col)*math.Cos(angle) - x.At(row, col+1)*math.Sin(angle))
		}
		return round(x.At(row, col)*math.Cos(angle) + x.At(row, col-1)*math.Sin(angle))
	})
}
