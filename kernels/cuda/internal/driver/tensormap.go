package driver

import "unsafe"

// TensorMap is a CUtensorMap: how the copy engine reads or writes tiles of a tensor.
type TensorMap [16]uint64

// Tiling describes a tensor of two to four dimensions, innermost first, and the
// box that one copy moves. What a box covers outside the tensor reads as zero.
type Tiling struct {
	Address     Pointer
	ElementSize int // 1 (bytes), 2 (bf16 or f16) or 4 (f32)
	Rank        int
	Sizes       [4]uint64
	Strides     [3]uint64 // bytes, of all dimensions but the innermost
	Box         [4]uint32
	Swizzle     int // bytes: 0, 32, 64 or 128
}

// Encode builds the tensor map of a tiling.
func (*Context) Encode(t Tiling) (TensorMap, error) {
	const alignment, noInterleave, promote256Bytes, fillZero = 64, 0, 3, 0
	dataType := [...]uintptr{1: 0, 2: 9, 4: 7}[t.ElementSize]
	swizzle := [...]uintptr{0: 0, 1: 1, 2: 2, 4: 3}[t.Swizzle/32]
	elementStrides := [4]uint32{1, 1, 1, 1}
	// Not the variable's own address: Go aligns to 8 bytes only.
	storage := make([]byte, unsafe.Sizeof(TensorMap{})+alignment)
	encoded := (*TensorMap)(unsafe.Pointer(&storage[-uintptr(unsafe.Pointer(&storage[0]))%alignment]))
	err := cuTensorMapEncodeTiled.call(uintptr(unsafe.Pointer(encoded)), dataType, uintptr(t.Rank), uintptr(t.Address),
		uintptr(unsafe.Pointer(&t.Sizes)), uintptr(unsafe.Pointer(&t.Strides)), uintptr(unsafe.Pointer(&t.Box)),
		uintptr(unsafe.Pointer(&elementStrides)), noInterleave, swizzle, promote256Bytes, fillZero)
	return *encoded, err
}
