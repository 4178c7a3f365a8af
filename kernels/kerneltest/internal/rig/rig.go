// Package rig is what the cases of every family are written with: lists of cases and
// shapes, tensors between guard bytes, launches, and comparisons within bounds.
package rig

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/transducer/transducer/kernels"
)

// layout is where a tensor lies in its buffer.
type layout uint8

const (
	paddedLayout layout = iota // as kernels.NewTensor makes it
	denseLayout                // no gap between rows
	viewLayout                 // some columns of a wider tensor, aligned no better than needed
	oddLayout                  // odd stride and offset
)

const (
	guardBytes = 1024
	// Of a larger buffer only the ends are checked for stray writes.
	mostComparedBytes = 32 << 20
)

// Rig holds the tensors of one case, and what went wrong with them. Once set-up
// has failed its methods do nothing, so a case need not check each step.
type Rig struct {
	Device   kernels.Device
	Float    kernels.DType
	Variant  Variant
	Random   *rand.Rand
	Regions  map[kernels.Buffer]*Region
	Stopped  bool
	Failures []error
	// Repeat, if set, is handed the first operation once it has run, before its results are checked.
	Repeat func(operation func() error)
	// Recorded, if set, is called once a replayed case has been recorded.
	Recorded func()
}

// Region is one buffer, with the bytes that it holds before the operation.
type Region struct {
	Name    string
	tensor  kernels.Tensor
	Image   []byte
	decoy   []byte // what a replayed case holds while it is recorded and first run; optional
	Outputs []kernels.Tensor
}

func New(device kernels.Device, name string, v Variant) *Rig {
	return &Rig{Device: device, Float: device.Info().Float, Variant: v, Random: Seeded(name), Regions: map[kernels.Buffer]*Region{}}
}

func (r *Rig) Free() {
	for buffer := range r.Regions {
		buffer.Free()
	}
}

func (r *Rig) Err() error { return errors.Join(r.Failures...) }

func (r *Rig) Failf(format string, args ...any) {
	r.Failures = append(r.Failures, fmt.Errorf(format, args...))
}

// OK stops the case at the first error, and reports whether it goes on.
func (r *Rig) OK(err error) bool {
	if err != nil && !r.Stopped {
		r.Stopped = true
		r.Failures = append(r.Failures, err)
	}
	return !r.Stopped
}

// Blank makes a tensor that holds NaN, or −1, as do the gaps and guards around it.
func (r *Rig) Blank(name string, dtype kernels.DType, rows, cols int) kernels.Tensor {
	return r.allocate(name, dtype, rows, cols, []byte{0xFF})
}

// Output makes a tensor for the operation to write. Its NaN differs from that of
// inputs, so that copying one gap to another shows.
func (r *Rig) Output(name string, dtype kernels.DType, rows, cols int) kernels.Tensor {
	poison := []byte{0xA5, 0xFF}
	if dtype == kernels.E4M3 {
		poison = []byte{0x7F}
	}
	return r.Writable(r.allocate(name, dtype, rows, cols, poison))
}

// Writable lets the operation change t.
func (r *Rig) Writable(t kernels.Tensor) kernels.Tensor {
	if home := r.Regions[t.Buffer]; home != nil {
		home.Outputs = append(home.Outputs, t)
	}
	return t
}

func (r *Rig) allocate(name string, dtype kernels.DType, rows, cols int, poison []byte) kernels.Tensor {
	t := kernels.Tensor{Offset: guardBytes, Type: dtype, Rows: rows, Cols: cols, Stride: dtype.Pad(cols)}
	switch unit := max(dtype.Pad(2), kernels.Align); r.Variant.layout {
	case denseLayout:
		t.Stride = cols
	case viewLayout:
		t.Stride, t.Offset = t.Stride+3*unit, t.Offset+unit*dtype.Size()
	case oddLayout:
		t.Stride, t.Offset = (cols+1)|1, t.Offset+dtype.Size()
	}
	if r.Stopped {
		return t
	}
	size := (t.Offset + t.Bytes() + guardBytes + 1) &^ 1
	buffer, err := r.Device.Alloc(size)
	if r.OK(err) {
		t.Buffer = buffer
		r.Regions[buffer] = &Region{Name: name, tensor: t, Image: bytes.Repeat(poison, size/len(poison))}
	}
	return t
}

// Launch runs an operation on the tensors as they were filled. A replayed case
// records it and first runs it over the decoys, which make the dead rows live and
// so leave NaN in working memory.
func (r *Rig) Launch(operation func() error) {
	if r.Variant.Replayed && r.Upload(true) {
		program, err := r.Device.Record(operation)
		if !r.OK(err) {
			return
		}
		defer program.Free()
		r.OK(program.Run())
		if r.Recorded != nil {
			r.Recorded()
		}
		operation = program.Run
	}
	if !r.Upload(false) || !r.OK(operation()) || !r.OK(r.Device.Wait()) {
		return
	}
	if r.Repeat != nil {
		r.Repeat(operation)
		r.Repeat = nil
	}
	for _, home := range r.Regions {
		r.checkUntouched(home)
	}
}

func (r *Rig) Upload(decoys bool) bool {
	for buffer, home := range r.Regions {
		image := home.Image
		if decoys && home.decoy != nil {
			image = home.decoy
		}
		if r.Stopped || !r.OK(r.Device.Write(buffer, 0, image)) {
			break
		}
	}
	return !r.Stopped
}

func (r *Rig) checkUntouched(home *Region) {
	t, size := home.tensor, len(home.Image)
	if size > mostComparedBytes {
		for _, start := range []int{0, size - guardBytes} {
			if got := r.Read(t.Buffer, start, guardBytes); !r.Stopped && !bytes.Equal(got, home.Image[start:][:guardBytes]) {
				r.Failf("%s %v: the guard at byte %d was overwritten", home.Name, t, start)
			}
		}
		return
	}
	got := r.Read(t.Buffer, 0, size)
	for _, output := range home.Outputs {
		for row := range output.Rows {
			span := output.SliceRows(row, 1)
			copy(got[span.Offset:][:span.Bytes()], home.Image[span.Offset:])
		}
	}
	if r.Stopped || bytes.Equal(got, home.Image) {
		return
	}
	var stray Damage
	width := t.Type.Size()
	for at := 0; at+width <= size; at += width {
		if !bytes.Equal(got[at:at+width], home.Image[at:at+width]) {
			element := (at - t.Offset) / width
			stray.Add(element/max(t.Stride, 1), element%max(t.Stride, 1), decode(t.Type, got[at:]), decode(t.Type, home.Image[at:]))
		}
	}
	r.Failf("%s %v, stride %d: written outside the outputs: %v", home.Name, t, t.Stride, &stray)
}

func (r *Rig) Read(buffer kernels.Buffer, offset, length int) []byte {
	data := make([]byte, length)
	if !r.Stopped {
		r.OK(r.Device.Read(data, buffer, offset))
	}
	return data
}
