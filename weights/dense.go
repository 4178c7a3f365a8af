package weights

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/transducer/transducer/internal/number"
)

// denseTypes are the element types that gorgonia has too.
var denseTypes = map[DType]struct {
	dtype  tensor.Dtype
	values func(data []byte) any
}{
	F32: {tensor.Float32, backing[float32]}, F64: {tensor.Float64, backing[float64]},
	"I8": {tensor.Int8, backing[int8]}, U8: {tensor.Uint8, backing[uint8]},
	"I16": {tensor.Int16, backing[int16]}, "U16": {tensor.Uint16, backing[uint16]},
	I32: {tensor.Int32, backing[int32]}, "U32": {tensor.Uint32, backing[uint32]},
	I64: {tensor.Int64, backing[int64]}, "U64": {tensor.Uint64, backing[uint64]},
	"C64": {tensor.Complex64, backing[complex64]},
	Bool: {tensor.Bool, func(data []byte) any {
		return convert(data, func(value byte) bool { return value != 0 })
	}},
}

func backing[T any](data []byte) any { return number.View[T](data) }

// Dense returns t as a gorgonia tensor, which may share its memory. F16, BF16 and E4M3
// are widened as by Float32. gorgonia cannot hold an empty tensor, so that is an error.
func (t Tensor) Dense() (*tensor.Dense, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	if t.Len() == 0 {
		return nil, fmt.Errorf("gorgonia has no empty tensors, and the shape is %v", t.Shape)
	}
	var values any
	if native, found := denseTypes[t.DType]; found {
		values = native.values(t.Data)
	} else {
		var err error
		if values, err = t.Float32(); err != nil {
			return nil, err
		}
	}
	return tensor.New(tensor.WithShape(t.Shape...), tensor.WithBacking(values)), nil
}

// FromDense copies a gorgonia tensor, or a view of one, in row-major order.
func FromDense(dense *tensor.Dense) (Tensor, error) {
	if dense == nil || !dense.IsNativelyAccessible() {
		return Tensor{}, errors.New("the tensor is not in host memory")
	}
	result := Tensor{Shape: slices.Clone(dense.Shape())}
	for dtype, native := range denseTypes {
		if native.dtype == dense.Dtype() {
			result.DType = dtype
		}
	}
	if result.DType == "" {
		return Tensor{}, fmt.Errorf("safetensors has no element type %v", dense.Dtype())
	}
	strides := dense.Strides()
	if len(strides) == 1 { // gorgonia may keep one stride for a row or a column
		strides = slices.Repeat(strides, len(result.Shape))
	}
	result.Data = gather(dense.Raw, result.DType.width(), result.Shape, strides)
	return result, nil
}
