// Package reference computes every operation of package kernels with plain loops
// in float64. It shares no arithmetic with the back ends.
//
// References take live rows and unpadded heads only. Those with a [Rounding] apply
// it wherever a chain of unfused kernels would store a tensor, so the same code
// gives the exact result and the plain computation in a narrow type.
package reference

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/transducer/transducer/internal/number"
)

// Rounding maps a value to the nearest that a type can hold.
type Rounding func(float64) float64

// Exact does not round.
func Exact(value float64) float64 { return value }

// F32 rounds to float32.
func F32(value float64) float64 { return float64(float32(value)) }

// BF16 rounds an F32 result to bfloat16.
func BF16(value float64) float64 { return float64(number.ToBF16(float32(value)).Float32()) }

// F16 rounds an F32 result to half precision.
func F16(value float64) float64 { return float64(number.ToF16(float32(value)).Float32()) }

// Matrix is dense and row-major. The zero Matrix is an absent argument.
type Matrix struct {
	Rows, Cols int
	Data       []float64
}

// New returns a matrix of zeros.
func New(rows, cols int) Matrix { return Matrix{rows, cols, make([]float64, rows*cols)} }

// Generate calls value for each element, row after row.
func Generate(rows, cols int, value func(row, col int) float64) Matrix {
	m := New(rows, cols)
	for row := range rows {
		for col := range cols {
			m.Data[row*cols+col] = value(row, col)
		}
	}
	return m
}

// Present reports whether m was given.
func (m Matrix) Present() bool { return m.Data != nil }

// Row returns a view of one row. Past the last the rows repeat, so that a short
// matrix can stand for a tall one.
func (m Matrix) Row(row int) []float64 {
	if row >= m.Rows {
		row %= m.Rows
	}
	return m.Data[row*m.Cols:][:m.Cols]
}

// At returns one element.
func (m Matrix) At(row, col int) float64 { return m.Row(row)[col] }

// Map applies f to every element of a copy.
func (m Matrix) Map(f func(float64) float64) Matrix {
	out := New(m.Rows, m.Cols)
	for i, value := range m.Data {
		out.Data[i] = f(value)
	}
	return out
}

// Transposed returns mᵀ.
func (m Matrix) Transposed() Matrix {
	return Generate(m.Cols, m.Rows, func(row, col int) float64 { return m.At(col, row) })
}

// Largest is the largest magnitude among the finite elements.
func (m Matrix) Largest() float64 {
	largest := 0.0
	for _, value := range m.Data {
		if size := math.Abs(value); size > largest && !math.IsInf(size, 0) {
			largest = size
		}
	}
	return largest
}

// FirstRows lists 0 to count − 1.
func FirstRows(count int) []int {
	rows := make([]int, count)
	for i := range rows {
		rows[i] = i
	}
	return rows
}

// dot and addScaled are most of the references' work. The race detector is there for
// the back ends, and would make these loops many times slower.
//
//go:norace
//go:nocheckptr
func dot(a, b []float64) float64 {
	sum := 0.0
	b = b[:len(a)]
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] { // so that few additions wait for the last
		sum += (a[0]*b[0] + a[1]*b[1]) + (a[2]*b[2] + a[3]*b[3])
	}
	for i, value := range a {
		sum += value * b[i]
	}
	return sum
}

//go:norace
//go:nocheckptr
func addScaled(sum []float64, factor float64, values []float64) {
	sum = sum[:len(values)]
	for i, value := range values {
		sum[i] += factor * value
	}
}

// parallel calls work for 0 to count − 1, on all cores.
func parallel(count int, work func(index int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(count, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for index := int(next.Add(1)) - 1; index < count; index = int(next.Add(1)) - 1 {
				work(index)
			}
		})
	}
	workers.Wait()
}
