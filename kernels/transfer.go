package kernels

import (
	"fmt"

	"github.com/transducer/transducer/internal/number"
)

// Element is a Go type that moves to and from tensors: float32 for F32, BF16 and F16,
// byte for E4M3 codes and Bool, and int32 and int64 for I32 and I64.
type Element interface {
	float32 | byte | int32 | int64
}

// Upload writes values, row after row without padding, to t. It leaves the
// elements between rows as they were.
func Upload[E Element](device Device, t Tensor, values []E) error {
	if err := checkTransfer[E](t); err != nil {
		return err
	}
	if len(values) != t.Rows*t.Cols {
		return fmt.Errorf("%w: %d values for %v", ErrInvalid, len(values), t)
	}
	packed := number.View[byte](values)
	switch floats, _ := any(values).([]float32); t.Type {
	case BF16:
		packed = narrow(floats, number.ToBF16)
	case F16:
		packed = narrow(floats, number.ToF16)
	}
	if len(packed) == t.Bytes() {
		return device.Write(t.Buffer, t.Offset, packed)
	}
	strided := make([]byte, t.Bytes())
	if err := device.Read(strided, t.Buffer, t.Offset); err != nil {
		return err
	}
	copyRows(t, strided, t.Stride, packed, t.Cols)
	return device.Write(t.Buffer, t.Offset, strided)
}

// Download returns the values of t, row after row without padding.
func Download[E Element](device Device, t Tensor) ([]E, error) {
	if err := checkTransfer[E](t); err != nil {
		return nil, err
	}
	values := make([]E, t.Rows*t.Cols)
	switch floats, _ := any(values).([]float32); t.Type {
	case BF16:
		return values, readWidened(device, t, floats, number.BF16.Float32)
	case F16:
		return values, readWidened(device, t, floats, number.F16.Float32)
	}
	return values, readPacked(device, t, number.View[byte](values))
}

func narrow[Half any](floats []float32, round func(float32) Half) []byte {
	halves := make([]Half, len(floats))
	for i, value := range floats {
		halves[i] = round(value)
	}
	return number.View[byte](halves)
}

func readWidened[Half any](device Device, t Tensor, floats []float32, widen func(Half) float32) error {
	halves := make([]Half, len(floats))
	err := readPacked(device, t, number.View[byte](halves))
	for i, half := range halves {
		floats[i] = widen(half)
	}
	return err
}

func readPacked(device Device, t Tensor, packed []byte) error {
	if len(packed) == t.Bytes() {
		return device.Read(packed, t.Buffer, t.Offset)
	}
	strided := make([]byte, t.Bytes())
	if err := device.Read(strided, t.Buffer, t.Offset); err != nil {
		return err
	}
	copyRows(t, packed, t.Cols, strided, t.Stride)
	return nil
}

func copyRows(t Tensor, dst []byte, dstStride int, src []byte, srcStride int) {
	size := t.Type.Size()
	for row := range t.Rows {
		copy(dst[row*dstStride*size:][:t.Cols*size], src[row*srcStride*size:])
	}
}

func checkTransfer[E Element](t Tensor) error {
	var element E
	var fits bool
	switch any(element).(type) {
	case float32:
		fits = t.Type == F32 || t.Type == BF16 || t.Type == F16
	case byte:
		fits = t.Type == E4M3 || t.Type == Bool
	case int32:
		fits = t.Type == I32
	case int64:
		fits = t.Type == I64
	}
	switch {
	case !fits:
		return fmt.Errorf("%w: %v does not hold %T", ErrInvalid, t, element)
	case !t.Present() || t.Rows < 0 || t.Cols < 0 || t.Stride < t.Cols || t.Offset < 0 || t.Offset+t.Bytes() > t.Buffer.Size():
		return fmt.Errorf("%w: %v with stride %d does not lie in its buffer", ErrInvalid, t, t.Stride)
	}
	return nil
}
