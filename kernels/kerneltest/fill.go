package kerneltest

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type matrix = reference.Matrix

// period is the number of distinct rows in a tall tensor. It is prime, so no two
// tiles nearby hold the same values, and the reference stays cheap.
const period = 509

// normal draws values that are exact in bf16.
func (r *rig) normal(rows, cols int, deviation float64) matrix {
	return reference.Generate(rows, cols, func(int, int) float64 { return reference.BF16(deviation * r.random.NormFloat64()) })
}

// tall draws rows that fill repeats as often as needed.
func (r *rig) tall(rows, cols int, deviation float64) matrix {
	return r.normal(min(rows, period), cols, deviation)
}

// input makes a tensor with values in its live rows.
func (r *rig) input(name string, dtype kernels.DType, rows extent, values matrix) kernels.Tensor {
	return r.fill(r.blank(name, dtype, rows.capacity, values.Cols), rows.live, values)
}

// constant makes a tensor of exactly the shape of values.
func (r *rig) constant(name string, dtype kernels.DType, values matrix) kernels.Tensor {
	return r.input(name, dtype, whole(values.Rows), values)
}

// accumulator makes an F32 tensor for the operation to add to, and returns what it starts as.
func (r *rig) accumulator(name string, rows, cols int, deviation float64) (kernels.Tensor, matrix) {
	start := r.normal(rows, cols, deviation)
	return r.fill(r.output(name, kernels.F32, rows, cols), rows, start), start
}

// fill sets the first rows and columns of t.
func (r *rig) fill(t kernels.Tensor, rows int, values matrix) kernels.Tensor {
	if r.stopped {
		return t
	}
	image, width := r.regions[t.Buffer].image[t.Offset:], t.Type.Size()
	for row := range rows {
		bytes := image[row*t.Stride*width:][:values.Cols*width]
		if row >= values.Rows {
			copy(bytes, image[row%values.Rows*t.Stride*width:])
			continue
		}
		for col, value := range values.Row(row) {
			encode(t.Type, bytes[col*width:], value)
		}
	}
	return t
}

// integers makes a list of I32 or I64 that starts with values.
func integers[E int | int32 | int64](r *rig, name string, dtype kernels.DType, capacity int, values []E) kernels.Tensor {
	t := r.blank(name, dtype, 1, capacity)
	if !r.stopped {
		putIntegers(r.regions[t.Buffer].image, t, values)
	}
	return t
}

// decoy gives a list other values for the recording and the first run of a replayed case.
func decoy[E int | int32](r *rig, t kernels.Tensor, values ...E) kernels.Tensor {
	if home := r.regions[t.Buffer]; home != nil {
		home.decoy = slices.Clone(home.image)
		putIntegers(home.decoy, t, values)
	}
	return t
}

func putIntegers[E int | int32 | int64](image []byte, t kernels.Tensor, values []E) {
	var bytes [8]byte
	for i, value := range values {
		binary.LittleEndian.PutUint64(bytes[:], uint64(value))
		copy(image[t.Offset+i*t.Type.Size():], bytes[:t.Type.Size()])
	}
}

// live makes the Live tensor of an operation, if it is to have one.
func (r *rig) live(rows extent) kernels.Tensor {
	if !rows.counted {
		return kernels.Tensor{}
	}
	return decoy(r, integers(r, "Live", kernels.I32, 1, []int{rows.live}), rows.capacity)
}

// keys makes a source of random numbers for the device, and its twin for the reference.
func (r *rig) keys(rows extent) (kernels.Random, reference.Random) {
	random := reference.Random{Keys: make([]int64, rows.live), Stream: r.random.Uint32()}
	for i := range random.Keys {
		random.Keys[i] = int64(r.random.Uint64())
	}
	return kernels.Random{Keys: integers(r, "Keys", kernels.I64, rows.capacity, random.Keys), Stream: random.Stream}, random
}

func (r *rig) dropout(rate float32, rows extent) (device kernels.Dropout, host reference.Dropout) {
	if rate > 0 {
		device.Rate, host.Rate = rate, rate
		device.Random, host.Random = r.keys(rows)
	}
	return device, host
}

// id draws a row of a table or, if stray, now and then one outside it.
func (r *rig) id(tableRows int, stray bool) int {
	outside := []int{-1, tableRows, tableRows + 1, math.MaxInt32, math.MinInt32}
	if stray && r.random.IntN(5) == 0 {
		return outside[r.random.IntN(len(outside))]
	}
	return r.random.IntN(tableRows)
}

func (r *rig) ids(count, tableRows int, stray bool) []int {
	ids := make([]int, count)
	for i := range ids {
		ids[i] = r.id(tableRows, stray)
	}
	return ids
}

// spread moves the columns of m to where heads stores them, with padding between.
func spread(m matrix, heads kernels.Heads, padding float64) matrix {
	if heads.Size == heads.Stride {
		return m
	}
	return reference.Generate(m.Rows, heads.Cols(), func(row, col int) float64 {
		if col%heads.Stride >= heads.Size {
			return padding
		}
		return m.At(row, col/heads.Stride*heads.Size+col%heads.Stride)
	})
}

// resized cuts m to a shape, or extends it with zeros.
func resized(m matrix, rows, cols int) matrix {
	out := reference.New(rows, cols)
	for row := range min(rows, m.Rows) {
		copy(out.Row(row), m.Row(row))
	}
	return out
}

func encode(dtype kernels.DType, bytes []byte, value float64) {
	switch dtype {
	case kernels.F32:
		binary.LittleEndian.PutUint32(bytes, math.Float32bits(float32(value)))
	case kernels.BF16:
		binary.LittleEndian.PutUint16(bytes, uint16(number.ToBF16(float32(value))))
	case kernels.F16:
		binary.LittleEndian.PutUint16(bytes, uint16(number.ToF16(float32(value))))
	case kernels.I32:
		binary.LittleEndian.PutUint32(bytes, uint32(int32(value)))
	default:
		bytes[0] = byte(value)
	}
}

// decode reads one element. FP8 codes stay bytes.
func decode(dtype kernels.DType, bytes []byte) float64 {
	switch dtype {
	case kernels.F32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(bytes)))
	case kernels.BF16:
		return float64(number.BF16(binary.LittleEndian.Uint16(bytes)).Float32())
	case kernels.F16:
		return float64(number.F16(binary.LittleEndian.Uint16(bytes)).Float32())
	case kernels.I32:
		return float64(int32(binary.LittleEndian.Uint32(bytes)))
	case kernels.I64:
		return float64(int64(binary.LittleEndian.Uint64(bytes)))
	}
	return float64(bytes[0])
}
