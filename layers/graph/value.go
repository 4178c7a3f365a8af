package graph

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/transducer/transducer/kernels"
)

// Shape describes a matrix.
type Shape struct {
	Type       kernels.DType
	Rows, Cols int
	// Live, if set, is the input that says how many rows count; Rows is then a capacity.
	Live *Value
}

// WithCols returns the shape of the same rows at another width.
func (s Shape) WithCols(cols int) Shape {
	s.Cols = cols
	return s
}

func (s Shape) String() string { return fmt.Sprintf("%v[%d, %d]", s.Type, s.Rows, s.Cols) }

func (s Shape) stride() int { return s.Type.Pad(s.Cols) }

func (s Shape) bytes() int { return s.Rows * s.stride() * s.Type.Size() }

// home says which memory holds a value.
type home uint8

const (
	inArena home = iota
	inBlock      // the plan's inputs and outputs
	outside
	nowhere
)

// Value is a matrix in a graph.
type Value struct {
	Shape
	name     string // of a leaf
	node     *gorgonia.Node
	producer *step
	home     home
	optional bool

	milestones []int // that wait for this effect

	// A view is some columns of its parent.
	parent   *Value
	firstCol int

	tensor kernels.Tensor // when outside
	offset int            // bytes into the arena or the block
	filled int            // bytes of an input to upload
}

// root returns the value that owns v's memory, and where v starts in its rows.
func (v *Value) root() (root *Value, firstCol int) {
	for root = v; root.parent != nil; root = root.parent {
		firstCol += root.firstCol
	}
	return root, firstCol
}

// movable reports whether v can still be made a view of another value.
func (v *Value) movable() bool { return v.home == inArena && v.parent == nil }
