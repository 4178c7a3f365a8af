package weights

import (
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
)

// Tensor is an array in host memory.
type Tensor struct {
	DType DType
	Shape []int  // empty for a scalar
	Data  []byte // row-major and little-endian
}

// FromFloat32 wraps values without copying them. With no shape they are a vector.
func FromFloat32(values []float32, shape ...int) Tensor { return wrap(F32, values, shape) }

// FromInt64 wraps values without copying them. With no shape they are a vector.
func FromInt64(values []int64, shape ...int) Tensor { return wrap(I64, values, shape) }

// FromBytes wraps a blob, such as a vocabulary, without copying it.
func FromBytes(blob []byte) Tensor { return wrap(U8, blob, nil) }

func wrap[T any](dtype DType, values []T, shape []int) Tensor {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	return Tensor{DType: dtype, Shape: slices.Clone(shape), Data: number.View[byte](values)}
}

// Len is the number of elements.
func (t Tensor) Len() int {
	count := 1
	for _, size := range t.Shape {
		count *= size
	}
	return count
}

func (t Tensor) check() error {
	size, err := byteSize(t.DType, t.Shape)
	if err == nil && size != len(t.Data) {
		err = fmt.Errorf("%s %v takes %d bytes, not %d", t.DType, t.Shape, size, len(t.Data))
	}
	return err
}

// Float32 converts F64, F16, BF16 and E4M3 values, and returns F32 ones without a copy.
// E4M3 codes come unscaled: File.Float32 applies their scales.
func (t Tensor) Float32() ([]float32, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	switch t.DType {
	case F32:
		return number.View[float32](t.Data), nil
	case F64:
		return convert(number.View[float64](t.Data), func(value float64) float32 { return float32(value) }), nil
	case F16:
		return convert(number.View[number.F16](t.Data), number.F16.Float32), nil
	case BF16:
		return convert(number.View[number.BF16](t.Data), number.BF16.Float32), nil
	case E4M3:
		return convert(number.View[number.E4M3](t.Data), number.E4M3.Float32), nil
	}
	return nil, fmt.Errorf("%s values cannot be read as float32", t.DType)
}

// Int64 converts integers and booleans, and returns I64 values without a copy.
func (t Tensor) Int64() ([]int64, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	switch t.DType {
	case I64:
		return number.View[int64](t.Data), nil
	case "U64":
		if slices.ContainsFunc(number.View[uint64](t.Data), func(value uint64) bool { return value > math.MaxInt64 }) {
			return nil, fmt.Errorf("a %s value is too large for int64", t.DType)
		}
		return number.View[int64](t.Data), nil
	case I32:
		return widenIntegers[int32](t.Data), nil
	case "U32":
		return widenIntegers[uint32](t.Data), nil
	case "I16":
		return widenIntegers[int16](t.Data), nil
	case "U16":
		return widenIntegers[uint16](t.Data), nil
	case "I8":
		return widenIntegers[int8](t.Data), nil
	case U8, Bool:
		return widenIntegers[uint8](t.Data), nil
	}
	return nil, fmt.Errorf("%s values cannot be read as integers", t.DType)
}

func widenIntegers[T int8 | uint8 | int16 | uint16 | int32 | uint32](data []byte) []int64 {
	return convert(number.View[T](data), func(value T) int64 { return int64(value) })
}

// spanSize is the number of elements that a core converts at a time.
const spanSize = 1 << 16

func convert[From, To any](values []From, each func(From) To) []To {
	results := make([]To, len(values))
	forEach(number.CeilDiv(len(values), spanSize), func(span int) {
		for i := span * spanSize; i < min((span+1)*spanSize, len(values)); i++ {
			results[i] = each(values[i])
		}
	})
	return results
}
