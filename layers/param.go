package layers

import (
	"fmt"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Param is a named tensor that training changes. Its values pass to and from the
// host without padding; on the device the padding is zero and stays so.
type Param struct {
	Name       string
	rows, cols axis
	isVector   bool
	init       Init
	start      []float32 // fixed initial values, in place of init

	value        kernels.Tensor    // what layers read
	master, grad kernels.Tensor    // F32, in training
	stored       kernels.Quantized // in place of value: a file's FP8 codes, without padded heads
	sparse       *sparseTable      // if one trains it
	// A table that a graph computes has these in place of value and grad.
	computed, dComputed *graph.Value
}

// NewMatrix declares a parameter that layers read in the device's float type.
func NewMatrix(name string, rows, cols kernels.Heads, init Init) *Param {
	return &Param{Name: name, rows: axis{rows}, cols: axis{cols}, init: init}
}

// NewVector declares a parameter that is F32 on every device.
func NewVector(name string, length int, init Init) *Param {
	return NewPaddedVector(name, init, Width(length))
}

// NewPaddedVector is NewVector for a term of each column of these heads.
func NewPaddedVector(name string, init Init, heads ...kernels.Heads) *Param {
	return &Param{Name: name, rows: axis{Width(1)}, cols: heads, isVector: true, init: init}
}

// Shape is the parameter's shape on the host.
func (p *Param) Shape() []int {
	if p.isVector {
		return []int{logical(p.cols)}
	}
	return []int{logical(p.rows), logical(p.cols)}
}

// Len is the number of values on the host.
func (p *Param) Len() int { return logical(p.rows) * logical(p.cols) }

// Tensor is the memory that layers read.
func (p *Param) Tensor() kernels.Tensor { return p.value }

// layout is the parameter's tensor, still without memory, on a device with the given float type.
func (p *Param) layout(float kernels.DType) kernels.Tensor {
	if p.isVector {
		float = kernels.F32
	}
	return kernels.Tensor{Type: float, Rows: p.rows.Cols(), Cols: p.cols.Cols(), Stride: p.stride()}
}

// layoutFP8 is the shape of the parameter's codes and scales in a file.
func (p *Param) layoutFP8() kernels.Quantized {
	rows, cols := logical(p.rows), logical(p.cols)
	scaleRows, scaleCols := kernels.Block128x128.Grid(rows, cols)
	return kernels.Quantized{
		Codes:  kernels.Tensor{Type: kernels.E4M3, Rows: rows, Cols: cols},
		Scales: kernels.Tensor{Type: kernels.F32, Rows: scaleRows, Cols: scaleCols},
		Block:  kernels.Block128x128,
	}
}

func (p *Param) stride() int { return number.RoundUp(p.cols.Cols(), kernels.Align) }

// in declares the parameter in a graph. A nil parameter is an absent argument.
func (p *Param) in(b *graph.Builder) *graph.Value {
	switch {
	case p == nil:
		return nil
	case p.computed != nil:
		return p.computed
	case p.value.Present():
		return b.Parameter(p.Name, p.value)
	}
	return b.Parameter(p.Name, p.layout(b.Float())) // enough to draw the graph
}

// gradient is what an op adds to. For a table, the op must list dComputed among what it reads.
func (p *Param) gradient(f *graph.Frame) kernels.Tensor {
	if p.computed != nil {
		return f.Tensor(p.dComputed)
	}
	return p.grad
}

// list shortens the arguments of ops.
type list = []*graph.Value

func (p *Param) checkLen(length int) error {
	if length != p.Len() {
		return fmt.Errorf("%w: %d values for %s, of shape %v", kernels.ErrInvalid, length, p.Name, p.Shape())
	}
	return nil
}
