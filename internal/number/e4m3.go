package number

import "math"

// E4M3 is an FP8 e4m3fn code: it has no infinity, and 0x7F and 0xFF are NaN.
type E4M3 byte

const (
	// E4M3Max is the largest finite value.
	E4M3Max = 448
	// e4m3AmaxFloor keeps the scale of an all-zero block, and its inverse, finite.
	e4m3AmaxFloor = 1e-4
)

// ToE4M3 rounds to nearest, ties to even, and saturates at ±448, infinities included.
func ToE4M3(value float32) E4M3 {
	const (
		largest        = 0x43E00000 // 448
		smallestNormal = 0x3C800000 // 2⁻⁶
		// A float32 of this size has a unit in the last place of 2⁻⁹, the subnormals'
		// spacing, so adding it makes the hardware round.
		aligner = 1 << 14
	)
	bits := math.Float32bits(value)
	magnitude := bits &^ signBit
	code := uint32(0x7F)
	if magnitude < smallestNormal {
		code = math.Float32bits(math.Float32frombits(magnitude) + aligner)
	} else if magnitude <= infinityBits {
		magnitude = min(magnitude, largest)
		code = (magnitude + 0x7FFFF + magnitude>>20&1 - (127-7)<<23) >> 20
	}
	return E4M3(code | bits>>24&0x80)
}

// Float32 widens exactly.
func (e E4M3) Float32() float32 { return e4m3Values[e] }

// E4M3Scale is DeepGEMM's scale for a block whose largest magnitude is amax.
// A value's code is ToE4M3(value × (1 / scale)); dividing instead changes some codes.
func E4M3Scale(amax float32) float32 { return max(amax, e4m3AmaxFloor) / E4M3Max }

var e4m3Values = func() (values [256]float32) {
	for code := range 0x7F {
		exponent, significand := code>>3, code&7
		if exponent > 0 {
			significand += 8
		}
		values[code] = float32(math.Ldexp(float64(significand), max(exponent, 1)-7-3))
		values[code|0x80] = -values[code]
	}
	values[0x7F] = float32(math.NaN())
	values[0xFF] = values[0x7F]
	return values
}()
