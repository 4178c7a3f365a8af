// Package check refuses arguments that break the contract of package kernels, in
// the same words on every back end. Each error wraps [kernels.ErrInvalid], and
// success allocates nothing. A back end checks for itself that a Buffer is its
// own and not freed.
package check

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
)

const (
	maxDimension = math.MaxInt32
	maxOperands  = 24
	anySize      = math.MinInt // a dimension that the caller chooses
)

// checker keeps the first fault found in the arguments of one operation.
type checker struct {
	op       string
	float    kernels.DType
	err      error
	operands [maxOperands]operand
	count    int
}

// operand is the memory of a tensor, in bytes.
type operand struct {
	field                    string
	buffer                   kernels.Buffer
	start, end, width, pitch int
	written                  bool
}

func (c *checker) fail(field, format string, values ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("%w: %s: %s %s", kernels.ErrInvalid, c.op, field, fmt.Sprintf(format, values...))
	}
}

// input checks a tensor that is read.
func (c *checker) input(field string, t kernels.Tensor, dtype kernels.DType, rows, cols int) {
	c.tensor(field, t, dtype, rows, cols)
	c.occupy(field, t, false)
}

// output checks a tensor that is written.
func (c *checker) output(field string, t kernels.Tensor, dtype kernels.DType, rows, cols int) {
	c.tensor(field, t, dtype, rows, cols)
	c.occupy(field, t, true)
}

// inPlace checks a float input that has the shape of out, and may be out itself.
func (c *checker) inPlace(field string, t, out kernels.Tensor) {
	c.tensor(field, t, c.float, out.Rows, out.Cols)
	if t != out {
		c.occupy(field, t, false)
	}
}

// given reports whether an optional tensor is meant to be there. One with a type
// but no buffer counts, so that it is refused and not ignored.
func given(t kernels.Tensor) bool { return t.Present() || t.Type != 0 }

func (c *checker) absent(field string, t kernels.Tensor, condition string) {
	if given(t) {
		c.fail(field, "must not be given %s", condition)
	}
}

// floatOrF32 is the type to expect of a tensor that may have either.
func (c *checker) floatOrF32(t kernels.Tensor) kernels.DType {
	if t.Type == kernels.F32 {
		return kernels.F32
	}
	return c.float
}

func (c *checker) tensor(field string, t kernels.Tensor, dtype kernels.DType, rows, cols int) {
	if rows == anySize {
		rows = t.Rows
	}
	if cols == anySize {
		cols = t.Cols
	}
	switch size := dtype.Size(); {
	case !t.Present():
		c.fail(field, "is missing")
	case t.Type != dtype:
		c.fail(field, "has type %v, want %v", t.Type, dtype)
	case t.Rows < 0 || t.Cols < 0 || max(t.Rows, t.Cols, t.Stride) > maxDimension:
		c.fail(field, "is %v with stride %d: dimensions must be from 0 to 2³¹ − 1", t, t.Stride)
	case t.Rows != rows || t.Cols != cols:
		c.fail(field, "has shape [%d, %d], want [%d, %d]", t.Rows, t.Cols, rows, cols)
	case t.Stride < t.Cols:
		c.fail(field, "has stride %d, below its %d columns", t.Stride, t.Cols)
	case t.Offset < 0 || t.Offset%size != 0:
		c.fail(field, "has offset %d, which is negative or not a multiple of %d bytes", t.Offset, size)
	case t.Rows > 0 && t.Cols > 0 && (t.Rows-1)*t.Stride+t.Cols > (t.Buffer.Size()-t.Offset)/size:
		c.fail(field, "is %v with stride %d at offset %d, which passes the end of its buffer of %d bytes",
			t, t.Stride, t.Offset, t.Buffer.Size())
	}
}

// occupy refuses a tensor that shares memory with an earlier one, if either is written.
func (c *checker) occupy(field string, t kernels.Tensor, written bool) {
	if c.err != nil || t.Bytes() == 0 {
		return
	}
	size := t.Type.Size()
	next := &c.operands[c.count]
	*next = operand{field, t.Buffer, t.Offset, t.Offset + t.Bytes(), t.Cols * size, t.Stride * size, written}
	for i := range c.count {
		if earlier := &c.operands[i]; (written || earlier.written) && next.overlaps(earlier) {
			c.fail(field, "overlaps %s", earlier.field)
		}
	}
	c.count++
}

func (a *operand) overlaps(b *operand) bool {
	if a.start >= b.end || b.start >= a.end || a.buffer != b.buffer {
		return false
	}
	// Views of different columns interleave. With one pitch, what holds for the
	// first row of the later one holds for all its rows.
	if a.start < b.start {
		a, b = b, a
	}
	for row := a.start; row < min(a.end, b.end); row += a.pitch {
		column := (row - b.start) % b.pitch
		if column < b.width || column+a.width > b.pitch {
			return true
		}
		if a.pitch == b.pitch {
			break
		}
	}
	return false
}

func (c *checker) live(t kernels.Tensor) {
	if given(t) {
		c.input("Live", t, kernels.I32, 1, 1)
	}
}

func (c *checker) rowWidth(field string, t kernels.Tensor) {
	if t.Cols > kernels.MaxRowWidth {
		c.fail(field, "has %d columns, past the limit of %d", t.Cols, kernels.MaxRowWidth)
	}
}

func (c *checker) heads(h kernels.Heads, cols int) {
	if h.Count < 1 || h.Size < 1 || h.Stride < h.Size {
		c.fail("Heads", "is %+v: want Count ≥ 1 and 1 ≤ Size ≤ Stride", h)
	} else if max(h.Count, h.Stride) > cols || h.Cols() != cols {
		c.fail("Heads", "is %+v, but a row has %d columns", h, cols)
	}
}

func (c *checker) finite(field string, value float32) {
	if !(math.Abs(float64(value)) <= math.MaxFloat32) {
		c.fail(field, "is %v, want a finite number", value)
	}
}

func (c *checker) notNegative(field string, value float32) {
	c.finite(field, value)
	if value < 0 {
		c.fail(field, "is %v, want 0 or more", value)
	}
}

func (c *checker) fraction(field string, value float32) {
	if !(value >= 0 && value < 1) {
		c.fail(field, "is %v, want at least 0 and below 1", value)
	}
}

// Span checks that length bytes from offset on lie in the buffer.
func Span(buffer kernels.Buffer, offset, length int) error {
	if buffer == nil {
		return fmt.Errorf("%w: the buffer is missing", kernels.ErrInvalid)
	}
	if offset < 0 || length < 0 || length > buffer.Size()-offset {
		return fmt.Errorf("%w: %d bytes at offset %d do not lie in a buffer of %d bytes",
			kernels.ErrInvalid, length, offset, buffer.Size())
	}
	return nil
}

func (c *checker) aboveZero(field string, value float32) {
	c.finite(field, value)
	if value <= 0 {
		c.fail(field, "is %v, want more than 0", value)
	}
}
