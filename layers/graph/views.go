package graph

import (
	"slices"

	"github.com/transducer/transducer/kernels"
)

// Split returns count equal groups of x's columns. It costs no launch in either
// direction: the parts are views, and their gradients are written side by side.
func (b *Builder) Split(x *Value, count int) []*Value {
	if count < 1 || x.Cols%count != 0 {
		b.Failf("%v does not split into %d parts", x.Shape, count)
		return slices.Repeat([]*Value{x}, max(count, 0))
	}
	return b.Cut(x, slices.Repeat([]int{x.Cols / count}, count)...)
}

// Cut is Split into parts of the given widths.
func (b *Builder) Cut(x *Value, widths ...int) []*Value {
	parts, col := make([]*Value, len(widths)), 0
	for i, width := range widths {
		parts[i] = b.New(x.WithCols(width))
		parts[i].parent, parts[i].firstCol = x, col
		col += width
	}
	if col != x.Cols {
		b.Failf("%v does not split into parts of %v columns", x.Shape, widths)
	}
	b.Apply(Op{
		Name: "split", In: []*Value{x}, Out: parts, Wrt: []*Value{x},
		Backward: func(dParts []*Value) []*Value { return []*Value{b.join(x.Shape, dParts)} },
	})
	return parts
}

// join moves parts into the columns of one value, so that their ops write there.
func (b *Builder) join(shape Shape, parts []*Value) *Value {
	whole := b.New(shape)
	if slices.Contains(parts, nil) {
		b.Failf("a part of a split does not reach the loss")
		return whole
	}
	placed, col := make([]*Value, len(parts)), 0
	for i, part := range parts {
		if !part.movable() {
			part = b.copyOf(part)
		}
		part.MoveInto(whole, col)
		placed[i], col = part, col+part.Cols
	}
	b.Apply(Op{Name: "join", In: placed, Out: []*Value{whole}})
	return whole
}

// MoveInto makes v some columns of whole, so that its op writes there. It does nothing
// to a value that is a view already, or lies outside the arena.
func (v *Value) MoveInto(whole *Value, firstCol int) {
	if v.movable() {
		v.parent, v.firstCol = whole, firstCol
	}
}

func (b *Builder) copyOf(from *Value) *Value {
	to := b.New(from.Shape)
	b.Apply(Op{Name: "copy", In: []*Value{from}, Out: []*Value{to}, Launch: func(f *Frame) error {
		return f.Device.Copy(kernels.Copy{From: f.Tensor(from), To: f.Tensor(to), Live: f.Live(from)})
	}})
	return to
}
