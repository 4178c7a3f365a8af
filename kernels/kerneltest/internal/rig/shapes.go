package rig

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
)

// Shape is the size of an operation that treats rows alike.
type Shape struct {
	Rows Extent
	Cols int
}

func (s Shape) String() string { return fmt.Sprintf("R%v,C%d", s.Rows, s.Cols) }

var (
	UsualShape = Shape{Partial(150, 300), 50}
	HugeShape  = Shape{Whole(1<<21 + 77), 1024} // more than 2³¹ elements
	rowWidths  = []int{1, 2, 3, 7, 8, 9, 31, 32, 33, 50, 64, 127, 128, 129, 255, 256, 257, 512, 520, 1023, 1024, 1025, 2048, 2056, 4095, kernels.MaxRowWidth}
)

// EachShape calls add with the shapes that every such operation must handle.
func (l *List) EachShape(add func(Shape, ...Variant)) {
	for _, cols := range rowWidths {
		add(Shape{Whole(min(37, 3+8192/cols)), cols})
	}
	add(UsualShape, EveryVariant...)
	add(Shape{Partial(33, 40), 256}, EveryVariant...)
	add(Shape{Whole(1), 64})
	add(Shape{Partial(20001, 20480), 12})
	for _, rows := range LiveExtents {
		add(Shape{rows, 72})
	}
	for range RandomCases {
		add(Shape{l.AnyExtent(200), l.UpTo(300)}, l.AnyVariant())
	}
}

var HeadSizes = []int{8, 25, 50, 72, 96, 128, 160, 192, 256}

var NormHeads = []kernels.Heads{
	{Count: 2, Size: 25, Stride: 32}, {Count: 1, Size: 50, Stride: 56}, {Count: 8, Size: 32, Stride: 32},
	{Count: 3, Size: 5, Stride: 7}, {Count: 8, Size: 1, Stride: 8}, {Count: 64, Size: 50, Stride: 64},
}

func TightHeads(count, size int) kernels.Heads {
	return kernels.Heads{Count: count, Size: size, Stride: size}
}

func PaddedHeads(count, size int) kernels.Heads {
	return kernels.Heads{Count: count, Size: size, Stride: kernels.BF16.Pad(size)}
}

func HeadsName(h kernels.Heads) string { return fmt.Sprintf("H%dx%din%d", h.Count, h.Size, h.Stride) }

// Slots lays out sequences after lead dead rows. With slack, all but the second have unused rows.
func Slots(lengths []int, lead, slack int) kernels.Slots {
	s := kernels.Slots{Offsets: []int32{int32(lead)}}
	for i, length := range lengths {
		if slack > 0 {
			s.Lengths = append(s.Lengths, int32(length))
			length += []int{slack, 0, 1, slack/2 + 1}[i%4]
		}
		s.Offsets = append(s.Offsets, s.Offsets[i]+int32(length))
	}
	return s
}

func LastOffset(s kernels.Slots) int { return int(s.Offsets[len(s.Offsets)-1]) }
