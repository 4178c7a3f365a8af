package graph

import (
	"github.com/transducer/transducer/kernels"
)

// Arena is the working memory that the plans of one device share. It grows to
// the largest that has run, and keeps nothing from one plan's run to another's.
type Arena struct {
	device     kernels.Device
	buffer     kernels.Buffer
	generation int // changes with buffer
}

// NewArena returns an empty arena.
func NewArena(device kernels.Device) *Arena { return &Arena{device: device} }

func (a *Arena) reserve(bytes int) error {
	if a.buffer != nil && a.buffer.Size() >= bytes {
		return nil
	}
	a.Free()
	buffer, err := a.device.Alloc(bytes)
	if err == nil {
		a.buffer = buffer
	}
	return err
}

// Free releases the memory. A plan that runs later allocates it again.
func (a *Arena) Free() {
	if a.buffer != nil {
		a.buffer.Free()
		a.buffer = nil
	}
	a.generation++
}
