package weights

import (
	"fmt"
	"math"
)

// DType is an element type, by its name in safetensors. The format's types that have
// no constant here are read and written too.
type DType string

// The element types that models use.
const (
	F64  DType = "F64"
	F32  DType = "F32"
	F16  DType = "F16"
	BF16 DType = "BF16"
	E4M3 DType = "F8_E4M3"
	I64  DType = "I64"
	I32  DType = "I32"
	U8   DType = "U8"
	Bool DType = "BOOL"
)

var elementBits = map[DType]int{
	"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6,
	Bool: 8, U8: 8, "I8": 8,
	E4M3: 8, "F8_E5M2": 8, "F8_E8M0": 8, "F8_E4M3FNUZ": 8, "F8_E5M2FNUZ": 8,
	F16: 16, BF16: 16, "I16": 16, "U16": 16,
	F32: 32, I32: 32, "U32": 32,
	F64: 64, I64: 64, "U64": 64, "C64": 64,
}

// width is an element's size in bytes, rounded up.
func (d DType) width() int { return (elementBits[d] + 7) / 8 }

const maxRank = 64

// byteSize is the size of a tensor, or the reason why there can be no such tensor.
func byteSize(dtype DType, shape []int) (int, error) {
	bits, known := elementBits[dtype]
	if !known {
		return 0, fmt.Errorf("unknown element type %q", dtype)
	}
	if len(shape) > maxRank {
		return 0, fmt.Errorf("%d dimensions are more than the limit of %d", len(shape), maxRank)
	}
	room := math.MaxInt / bits
	for _, size := range shape {
		if size < 0 || size > room {
			return 0, fmt.Errorf("shape %v is impossible", shape)
		}
		room /= max(size, 1)
		bits *= size
	}
	if bits%8 != 0 {
		return 0, fmt.Errorf("%s %v does not fill whole bytes", dtype, shape)
	}
	return bits / 8, nil
}
