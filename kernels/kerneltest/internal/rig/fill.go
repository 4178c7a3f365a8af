package rig

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// Period is the number of distinct rows in a tall tensor. It is prime, so no two
// tiles nearby hold the same values, and the reference stays cheap.
const Period = 509

// Normal draws values that are exact in bf16.
func (r *Rig) Normal(rows, cols int, deviation float64) reference.Matrix {
	return reference.Generate(rows, cols, func(int, int) float64 { return reference.BF16(deviation * r.Random.NormFloat64()) })
}

// Tall draws rows that fill repeats as often as needed.
func (r *Rig) Tall(rows, cols int, deviation float64) reference.Matrix {
	return r.Normal(min(rows, Period), cols, deviation)
}

// Input makes a tensor with values in its live rows.
func (r *Rig) Input(name string, dtype kernels.DType, rows Extent, values reference.Matrix) kernels.Tensor {
	return r.Fill(r.Blank(name, dtype, rows.Capacity, values.Cols), rows.Live, values)
}

// Constant makes a tensor of exactly the shape of values.
func (r *Rig) Constant(name string, dtype kernels.DType, values reference.Matrix) kernels.Tensor {
	return r.Input(name, dtype, Whole(values.Rows), values)
}

// Accumulator makes an F32 tensor for the operation to add to, and returns what it starts as.
func (r *Rig) Accumulator(name string, rows, cols int, deviation float64) (kernels.Tensor, reference.Matrix) {
	start := r.Normal(rows, cols, deviation)
	return r.Fill(r.Output(name, kernels.F32, rows, cols), rows, start), start
}

// Fill sets the first rows and columns of t.
func (r *Rig) Fill(t kernels.Tensor, rows int, values reference.Matrix) kernels.Tensor {
	if r.Stopped {
		return t
	}
	image, width := r.Regions[t.Buffer].Image[t.Offset:], t.Type.Size()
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

// Integers makes a list of I32 or I64 that starts with values.
func Integers[E int | int32 | int64](r *Rig, name string, dtype kernels.DType, capacity int, values []E) kernels.Tensor {
	t := r.Blank(name, dtype, 1, capacity)
	if !r.Stopped {
		putIntegers(r.Regions[t.Buffer].Image, t, values)
	}
	return t
}

// Decoy gives a list other values for the recording and the first run of a replayed case.
func Decoy[E int | int32](r *Rig, t kernels.Tensor, values ...E) kernels.Tensor {
	if home := r.Regions[t.Buffer]; home != nil {
		home.decoy = slices.Clone(home.Image)
		putIntegers(home.decoy, t, values)
	}
	return t
}

// Replace gives a list other first values for the runs to come.
func Replace(r *Rig, t kernels.Tensor, values []int32) {
	if home := r.Regions[t.Buffer]; home != nil {
		putIntegers(home.Image, t, values)
	}
}

func putIntegers[E int | int32 | int64](image []byte, t kernels.Tensor, values []E) {
	var bytes [8]byte
	for i, value := range values {
		binary.LittleEndian.PutUint64(bytes[:], uint64(value))
		copy(image[t.Offset+i*t.Type.Size():], bytes[:t.Type.Size()])
	}
}

// Live makes the Live tensor of an operation, if it is to have one.
func (r *Rig) Live(rows Extent) kernels.Tensor {
	if !rows.counted {
		return kernels.Tensor{}
	}
	return Decoy(r, Integers(r, "Live", kernels.I32, 1, []int{rows.Live}), rows.Capacity)
}

// Keys makes a source of random numbers for the device, and its twin for the reference.
func (r *Rig) Keys(rows Extent) (kernels.Random, reference.Random) {
	random := reference.Random{Keys: make([]int64, rows.Live), Stream: r.Random.Uint32()}
	for i := range random.Keys {
		random.Keys[i] = int64(r.Random.Uint64())
	}
	return kernels.Random{Keys: Integers(r, "Keys", kernels.I64, rows.Capacity, random.Keys), Stream: random.Stream}, random
}

func (r *Rig) Dropout(rate float32, rows Extent) (device kernels.Dropout, host reference.Dropout) {
	if rate > 0 {
		device.Rate, host.Rate = rate, rate
		device.Random, host.Random = r.Keys(rows)
	}
	return device, host
}

// ID draws a row of a table or, if stray, now and then one outside it.
func (r *Rig) ID(tableRows int, stray bool) int {
	outside := []int{-1, tableRows, tableRows + 1, math.MaxInt32, math.MinInt32}
	if stray && r.Random.IntN(5) == 0 {
		return outside[r.Random.IntN(len(outside))]
	}
	return r.Random.IntN(tableRows)
}

func (r *Rig) IDs(count, tableRows int, stray bool) []int {
	ids := make([]int, count)
	for i := range ids {
		ids[i] = r.ID(tableRows, stray)
	}
	return ids
}

// Spread moves the columns of m to where heads stores them, with padding between.
func Spread(m reference.Matrix, heads kernels.Heads, padding float64) reference.Matrix {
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

// Resized cuts m to a shape, or extends it with zeros.
func Resized(m reference.Matrix, rows, cols int) reference.Matrix {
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

// OutputOr makes an output shaped as input or, in place, hands over input itself.
func (r *Rig) OutputOr(name string, inPlace bool, input kernels.Tensor) kernels.Tensor {
	if inPlace {
		return r.Writable(input)
	}
	return r.Output(name, input.Type, input.Rows, input.Cols)
}

// Changed makes an F32 tensor with values in its live rows, for the operation to change.
func (r *Rig) Changed(name string, rows Extent, values reference.Matrix) kernels.Tensor {
	return r.Fill(r.Output(name, kernels.F32, rows.Capacity, values.Cols), rows.Live, values)
}

func (r *Rig) SparseRows(rows Extent, ids []int, values reference.Matrix, least int) kernels.SparseRows {
	return kernels.SparseRows{
		IDs: Integers(r, "IDs", kernels.I32, rows.Capacity, ids), Values: r.Changed("Values", rows, values), Live: r.Live(rows), Least: least,
	}
}

func AsRow(values ...float64) reference.Matrix {
	return reference.Matrix{Rows: 1, Cols: len(values), Data: values}
}

func Scaled(m reference.Matrix, factor float64) reference.Matrix {
	if factor == 0 {
		return reference.New(m.Rows, m.Cols)
	}
	return m.Map(func(value float64) float64 { return value * factor })
}

// TimesRepeats multiplies each row of m by how often it occurs in a tensor of so many rows.
func TimesRepeats(m reference.Matrix, rows int) reference.Matrix {
	return reference.Generate(m.Rows, m.Cols, func(row, col int) float64 {
		return m.At(row, col) * float64((rows-row+m.Rows-1)/m.Rows)
	})
}
