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
	width := x.Cols / count
	parts := make([]*Value, count)
	for i := range parts {
		parts[i] = b.New(x.WithCols(width))
		parts[i].parent, parts[i].firstCol = x, i*width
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
	placed := make([]*Value, len(parts))
	for i, part := range parts {
		if !part.movable() {
			part = b.copyOf(part)
		}
		part.parent, part.firstCol = whole, i*part.Cols
		placed[i] = part
	}
	b.Apply(Op{Name: "join", In: placed, Out: []*Value{whole}})
	return whole
}

func (b *Builder) copyOf(from *Value) *Value {
	to := b.New(from.Shape)
	b.Apply(Op{Name: "copy", In: []*Value{from}, Out: []*Value{to}, Launch: func(f *Frame) error {
		return f.Device.Copy(kernels.Copy{From: f.Tensor(from), To: f.Tensor(to), Live: f.Live(from)})
	}})
	return to
}
