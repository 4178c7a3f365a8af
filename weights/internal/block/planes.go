package block

import (
	"encoding/binary"
	"math/bits"
)

// split gathers byte i of every element into plane i. It first rotates each element left
// by a bit: the sign, which is noise, joins the mantissa, and the top plane of a bf16 or
// a float32 is exactly its exponent.
func split(planes, values []byte, width int) {
	count := len(values) / width
	plane := func(i int) []byte { return planes[i*count:][:count] }
	switch width {
	case 1:
		copy(planes, values)
	case 2:
		low, high := plane(0), plane(1)
		for i := range count {
			element := bits.RotateLeft16(binary.LittleEndian.Uint16(values[2*i:]), 1)
			low[i], high[i] = byte(element), byte(element>>8)
		}
	case 4:
		p0, p1, p2, p3 := plane(0), plane(1), plane(2), plane(3)
		for i := range count {
			element := bits.RotateLeft32(binary.LittleEndian.Uint32(values[4*i:]), 1)
			p0[i], p1[i], p2[i], p3[i] = byte(element), byte(element>>8), byte(element>>16), byte(element>>24)
		}
	case 8:
		for i := range count {
			element := bits.RotateLeft64(binary.LittleEndian.Uint64(values[8*i:]), 1)
			for p := range 8 {
				planes[p*count+i] = byte(element >> (8 * p))
			}
		}
	}
}

// merge is the inverse of split.
func merge(values, planes []byte, width int) {
	count := len(values) / width
	plane := func(i int) []byte { return planes[i*count:][:count] }
	switch width {
	case 1:
		copy(values, planes)
	case 2:
		low, high := plane(0), plane(1)
		for i := range count {
			element := uint16(low[i]) | uint16(high[i])<<8
			binary.LittleEndian.PutUint16(values[2*i:], bits.RotateLeft16(element, -1))
		}
	case 4:
		p0, p1, p2, p3 := plane(0), plane(1), plane(2), plane(3)
		for i := range count {
			element := uint32(p0[i]) | uint32(p1[i])<<8 | uint32(p2[i])<<16 | uint32(p3[i])<<24
			binary.LittleEndian.PutUint32(values[4*i:], bits.RotateLeft32(element, -1))
		}
	case 8:
		for i := range count {
			var element uint64
			for p := range 8 {
				element |= uint64(planes[p*count+i]) << (8 * p)
			}
			binary.LittleEndian.PutUint64(values[8*i:], bits.RotateLeft64(element, -1))
		}
	}
}
