package layers

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

// Width is an axis of size values with no heads.
func Width(size int) kernels.Heads { return kernels.Heads{Count: 1, Size: size, Stride: size} }

// PaddedHeads is an axis of count heads, each padded on the device to [kernels.Align].
func PaddedHeads(count, size int) kernels.Heads {
	return kernels.Heads{Count: count, Size: size, Stride: number.RoundUp(size, kernels.Align)}
}

// axis is the rows or the columns of a parameter: one or more runs of heads, end to end.
type axis []kernels.Heads

// Cols is the length of the axis on the device.
func (a axis) Cols() (length int) {
	for _, heads := range a {
		length += heads.Cols()
	}
	return length
}

// logical is the length of an axis without its padding.
func logical(a axis) (length int) {
	for _, heads := range a {
		length += heads.Count * heads.Size
	}
	return length
}

func isPadded(a axis) bool { return logical(a) != a.Cols() }

// eachHead calls visit with where each head starts without padding and with it.
func (a axis) eachHead(visit func(tight, padded, size int)) {
	tight, padded := 0, 0
	for _, heads := range a {
		for range heads.Count {
			visit(tight, padded, heads.Size)
			tight, padded = tight+heads.Size, padded+heads.Stride
		}
	}
}
