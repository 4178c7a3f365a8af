package number

import "math"

// Parts of a float32.
const (
	signBit      = 1 << 31
	infinityBits = 0x7F800000
)

// F16 is an IEEE 754 half-precision number.
type F16 uint16

// ToF16 rounds to nearest, ties to even. Magnitudes from 65520 up become infinite.
func ToF16(value float32) F16 {
	const (
		overflow       = 0x47800000 // 2¹⁶
		smallestNormal = 0x38800000 // 2⁻¹⁴
		aligner        = 0.5        // its unit in the last place is 2⁻²⁴, the subnormals' spacing
	)
	bits := math.Float32bits(value)
	magnitude := bits &^ signBit
	code := uint32(0x7E00)
	if magnitude < smallestNormal {
		code = math.Float32bits(math.Float32frombits(magnitude) + aligner)
	} else if magnitude <= infinityBits {
		magnitude = min(magnitude, overflow)
		code = (magnitude + 0xFFF + magnitude>>13&1 - (127-15)<<23) >> 13
	}
	return F16(code | bits>>16&0x8000)
}

// Float32 widens exactly.
func (h F16) Float32() float32 {
	sign, magnitude := uint32(h&0x8000)<<16, uint32(h&0x7FFF)
	switch {
	case magnitude < 0x0400:
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	case magnitude >= 0x7C00:
		return math.Float32frombits(sign | infinityBits | magnitude<<13)
	}
	return math.Float32frombits(sign | (magnitude<<13 + (127-15)<<23))
}
