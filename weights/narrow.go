package weights

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spread"
)

// Deviation measures what storing values in a narrower type lost.
type Deviation struct {
	MaxAbs   float64 // the largest error of one value
	Relative float64 // the errors' L2 norm over the values' L2 norm
}

// Put stores values under name as F32, BF16, F16 or E4M3. With no shape they are a
// vector. F32 shares their memory. E4M3 takes a matrix, scales it in blocks of 128×128
// and stores the scales under name + ScaleSuffix. A NaN, an infinity or a value beyond
// the type's range is an error, and leaves f as it was.
func (f *File) Put(name string, dtype DType, values []float32, shape ...int) (Deviation, error) {
	source := FromFloat32(values, shape...)
	if err := source.check(); err != nil {
		return Deviation{}, inTensor(name, err)
	}
	if i := spread.IndexFunc(values, notFinite); i >= 0 {
		return Deviation{}, fmt.Errorf("tensor %q holds %v at element %d", name, values[i], i)
	}
	narrowed, err := narrow(name, dtype, values, source.Shape)
	if err != nil {
		return Deviation{}, inTensor(name, err)
	}
	var deviation Deviation
	if dtype != F32 {
		restored, err := (&File{Tensors: narrowed}).Float32(name)
		if err != nil {
			return Deviation{}, err
		}
		if i := spread.IndexFunc(restored, notFinite); i >= 0 {
			return Deviation{}, fmt.Errorf("tensor %q holds %v at element %d, which is too large for %s", name, values[i], i, dtype)
		}
		deviation = measure(values, restored)
	}
	if f.Tensors == nil {
		f.Tensors = map[string]Tensor{}
	}
	if f.Tensors[name].DType == E4M3 {
		delete(f.Tensors, name+ScaleSuffix)
	}
	for key, tensor := range narrowed {
		f.Tensors[key] = tensor
	}
	return deviation, nil
}

// narrow returns the tensors that stand for values in dtype.
func narrow(name string, dtype DType, values []float32, shape []int) (map[string]Tensor, error) {
	switch dtype {
	case F32:
		return map[string]Tensor{name: wrap(F32, values, shape)}, nil
	case BF16:
		return map[string]Tensor{name: wrap(BF16, convert(values, number.ToBF16), shape)}, nil
	case F16:
		return map[string]Tensor{name: wrap(F16, convert(values, number.ToF16), shape)}, nil
	case E4M3:
		grid, err := newScaleGrid(shape)
		if err != nil {
			return nil, err
		}
		codes, scales := grid.quantize(values)
		return map[string]Tensor{name: wrap(E4M3, codes, shape), name + ScaleSuffix: wrap(F32, scales, grid.shape())}, nil
	}
	return nil, fmt.Errorf("values are stored as %s, %s, %s or %s, not %q", F32, BF16, F16, E4M3, dtype)
}

func notFinite(value float32) bool { return value-value != 0 }

func measure(values, restored []float32) Deviation {
	var deviation Deviation
	var errorSquares, valueSquares float64
	for i, value := range values {
		difference := math.Abs(float64(restored[i]) - float64(value))
		deviation.MaxAbs = max(deviation.MaxAbs, difference)
		errorSquares += difference * difference
		valueSquares += float64(value) * float64(value)
	}
	if valueSquares > 0 {
		deviation.Relative = math.Sqrt(errorSquares / valueSquares)
	}
	return deviation
}
