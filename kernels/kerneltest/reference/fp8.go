package reference

import (
	"math"

	"github.com/transducer/transducer/kernels"
)

const (
	largestE4M3 = 448
	amaxFloor   = 1e-4
)

// E4M3Value is the value of an e4m3fn code.
func E4M3Value(code byte) float64 {
	exponent, fraction := int(code>>3&15), float64(code&7)
	value := math.Ldexp(8+fraction, exponent-10)
	switch {
	case code&0x7F == 0x7F:
		return math.NaN()
	case exponent == 0:
		value = math.Ldexp(fraction, -9)
	}
	if code&0x80 != 0 {
		return -value
	}
	return value
}

// E4M3Code rounds to the nearest e4m3fn, ties to even, and saturates.
func E4M3Code(value float64) byte {
	if math.IsNaN(value) {
		return 0x7F
	}
	size := min(math.Abs(value), largestE4M3)
	_, exponent := math.Frexp(max(size, 0x1p-6))
	// Steps count from 8 in a normal binade, and a carry to 16 is the next one's first code.
	code := byte((exponent+5)*8 + int(math.RoundToEven(math.Ldexp(size, 4-exponent))))
	if math.Signbit(value) {
		code |= 0x80
	}
	return code
}

// Quantized is an FP8 matrix. Codes holds bytes, as numbers from 0 to 255.
type Quantized struct {
	Codes, Scales Matrix
	Block         kernels.Block
}

// Quantize gives each block of x a scale, and each value a code. A bound of 0 is none.
// The rule is defined in F32, so it takes no Rounding.
func Quantize(x Matrix, block kernels.Block, bound float32) Quantized {
	q := Quantized{Scales: New(block.Grid(x.Rows, x.Cols)), Block: block}
	amax := q
	for row := range x.Rows {
		for col, value := range x.Row(row) {
			largest := amax.scale(row, col)
			*largest = max(*largest, math.Abs(value))
		}
	}
	q.Scales = amax.Scales.Map(func(largest float64) float64 {
		if bound > 0 {
			largest = min(largest, float64(bound))
		}
		return float64(max(float32(largest), amaxFloor) / largestE4M3)
	})
	q.Codes = Generate(x.Rows, x.Cols, func(row, col int) float64 {
		inverse := 1 / float32(*q.scale(row, col))
		return float64(E4M3Code(float64(float32(float32(x.At(row, col)) * inverse))))
	})
	return q
}

// Values multiplies each code by its scale.
func (q Quantized) Values() Matrix {
	return Generate(q.Codes.Rows, q.Codes.Cols, func(row, col int) float64 {
		return E4M3Value(byte(q.Codes.At(row, col))) * *q.scale(row, col)
	})
}

func (q Quantized) scale(row, col int) *float64 {
	scales := q.Scales.Row(row / q.Block.Rows)
	if q.Block.Cols == 0 {
		return &scales[0]
	}
	return &scales[col/q.Block.Cols]
}
