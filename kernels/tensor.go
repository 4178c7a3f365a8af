package kernels

import (
	"fmt"

	"github.com/transducer/transducer/internal/number"
)

// DType is the type of a tensor's elements.
type DType uint8

// The element types.
const (
	F32 DType = iota + 1
	BF16
	F16 // in attention only
	E4M3
	I32
	I64
	Bool // one byte, 0 or 1; in masks only
)

// Size is the number of bytes in one element, or 0 for an unknown type.
func (t DType) Size() int {
	switch t {
	case E4M3, Bool:
		return 1
	case BF16, F16:
		return 2
	case F32, I32:
		return 4
	case I64:
		return 8
	}
	return 0
}

func (t DType) String() string {
	if t < F32 || t > Bool {
		return fmt.Sprintf("DType(%d)", uint8(t))
	}
	return [...]string{F32: "f32", BF16: "bf16", F16: "f16", E4M3: "e4m3", I32: "i32", I64: "i64", Bool: "bool"}[t]
}

// Align is the number of floats to which rows and heads are padded: a vector
// register of F32, and the 16 bytes of BF16 that the GPU's copy engine needs.
// E4M3 rows are padded to twice as many.
const Align = 8

// Pad rounds a width up to the stride at which no back end needs to repack it.
// Index types and single columns are not padded.
func (t DType) Pad(cols int) int {
	if t == I32 || t == I64 || t == Bool || cols == 1 && t == F32 {
		return cols
	}
	unit := Align
	if t == E4M3 {
		unit *= 2
	}
	return number.RoundUp(cols, unit)
}

// Tensor is a row-major matrix in a Buffer. A list is a matrix of one row.
// The zero Tensor stands for an absent argument.
type Tensor struct {
	Buffer     Buffer
	Offset     int // bytes
	Type       DType
	Rows, Cols int
	Stride     int // elements from one row to the next
}

// NewTensor allocates a zeroed tensor with padded rows.
func NewTensor(device Device, dtype DType, rows, cols int) (Tensor, error) {
	const limit = 1 << 48 // bytes: beyond any device, and far from overflow
	stride := dtype.Pad(cols)
	if dtype.Size() == 0 || rows < 0 || cols < 0 || float64(rows)*float64(cols) > limit {
		return Tensor{}, fmt.Errorf("%w: no tensor can be %v[%d, %d]", ErrInvalid, dtype, rows, cols)
	}
	buffer, err := device.Alloc(rows * stride * dtype.Size())
	if err != nil {
		return Tensor{}, err
	}
	return Tensor{Buffer: buffer, Type: dtype, Rows: rows, Cols: cols, Stride: stride}, nil
}

// Present reports whether t was given.
func (t Tensor) Present() bool { return t.Buffer != nil }

// Bytes is the distance from the first element to the end of the last.
func (t Tensor) Bytes() int {
	if t.Rows == 0 || t.Cols == 0 {
		return 0
	}
	return ((t.Rows-1)*t.Stride + t.Cols) * t.Type.Size()
}

// SliceRows returns a view of count rows from first on.
func (t Tensor) SliceRows(first, count int) Tensor {
	t.Offset += first * t.Stride * t.Type.Size()
	t.Rows = count
	return t
}

// SliceCols returns a view of count columns from first on.
func (t Tensor) SliceCols(first, count int) Tensor {
	t.Offset += first * t.Type.Size()
	t.Cols = count
	return t
}

func (t Tensor) String() string { return fmt.Sprintf("%v[%d, %d]", t.Type, t.Rows, t.Cols) }

// Heads divides a row into Count groups, Stride columns apart, of which the first
// Size columns hold values; the row has Count × Stride columns. The other columns
// of a group are ignored in inputs and written as zero in outputs.
type Heads struct {
	Count, Size, Stride int
}

// Cols is the width of a row, padding included.
func (h Heads) Cols() int { return h.Count * h.Stride }
