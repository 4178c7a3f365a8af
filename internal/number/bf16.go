// Package number holds the narrow floating-point formats, and the arithmetic of sizes, that weights and kernels share.
package number

import "math"

// BF16 is a bfloat16: the upper half of a float32.
type BF16 uint16

// ToBF16 rounds to nearest, ties to even.
func ToBF16(value float32) BF16 {
	bits := math.Float32bits(value)
	if value != value {
		return BF16(bits>>16) | 0x40 // rounding could carry a NaN into infinity
	}
	return BF16((bits + 0x7FFF + bits>>16&1) >> 16)
}

// Float32 widens exactly.
func (b BF16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }
