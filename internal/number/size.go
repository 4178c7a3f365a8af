package number

import (
	"slices"
	"unsafe"
)

// CeilDiv is how many units cover n, which is not negative.
func CeilDiv(n, unit int) int { return (n + unit - 1) / unit }

// RoundUp is the least multiple of unit that covers n.
func RoundUp(n, unit int) int { return CeilDiv(n, unit) * unit }

// Resized returns so many elements of any content, in the memory of values if that has room.
func Resized[E any](values []E, length int) []E { return slices.Grow(values[:0], length)[:length] }

// View returns the memory of values as whole elements of another type, without a copy.
// Every supported machine is little-endian, as files and GPUs are.
func View[To, From any](values []From) []To {
	var from From
	var to To
	count := uintptr(len(values)) * unsafe.Sizeof(from) / unsafe.Sizeof(to)
	if count == 0 {
		return []To{}
	}
	return unsafe.Slice((*To)(unsafe.Pointer(&values[0])), count)
}

// Bit is a bool as a GPU's word.
func Bit(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
