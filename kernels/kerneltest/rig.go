package kerneltest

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

// rig holds the tensors of one case, and what went wrong with them. Once set-up
// has failed its methods do nothing, so a case need not check each step.
type rig struct {
	device   kernels.Device
	float    kernels.DType
	variant  variant
	random   *rand.Rand
	regions  map[kernels.Buffer]*region
	stopped  bool
	failures []error
	// repeat, if set, is handed the first operation once it has run, before its results are checked.
	repeat func(operation func() error)
}

// region is one buffer, with the bytes that it holds before the operation.
type region struct {
	name    string
	tensor  kernels.Tensor
	image   []byte
	decoy   []byte // what a replayed case holds while it is recorded and first run; optional
	outputs []kernels.Tensor
}

func newRig(device kernels.Device, name string, v variant) *rig {
	return &rig{device: device, float: device.Info().Float, variant: v, random: seeded(name), regions: map[kernels.Buffer]*region{}}
}

func (r *rig) free() {
	for buffer := range r.regions {
		buffer.Free()
	}
}

func (r *rig) err() error { return errors.Join(r.failures...) }

func (r *rig) failf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Errorf(format, args...))
}

// ok stops the case at the first error, and reports whether it goes on.
func (r *rig) ok(err error) bool {
	if err != nil && !r.stopped {
		r.stopped = true
		r.failures = append(r.failures, err)
	}
	return !r.stopped
}

// blank makes a tensor that holds NaN, or −1, as do the gaps and guards around it.
func (r *rig) blank(name string, dtype kernels.DType, rows, cols int) kernels.Tensor {
	return r.allocate(name, dtype, rows, cols, []byte{0xFF})
}

// output makes a tensor for the operation to write. Its NaN differs from that of
// inputs, so that copying one gap to another shows.
func (r *rig) output(name string, dtype kernels.DType, rows, cols int) kernels.Tensor {
	poison := []byte{0xA5, 0xFF}
	if dtype == kernels.E4M3 {
		poison = []byte{0x7F}
	}
	return r.writable(r.allocate(name, dtype, rows, cols, poison))
}

// writable lets the operation change t.
func (r *rig) writable(t kernels.Tensor) kernels.Tensor {
	if home := r.regions[t.Buffer]; home != nil {
		home.outputs = append(home.outputs, t)
	}
	return t
}

func (r *rig) allocate(name string, dtype kernels.DType, rows, cols int, poison []byte) kernels.Tensor {
	t := kernels.Tensor{Offset: guardBytes, Type: dtype, Rows: rows, Cols: cols, Stride: dtype.Pad(cols)}
	switch unit := max(dtype.Pad(2), kernels.Align); r.variant.layout {
	case denseLayout:
		t.Stride = cols
	case viewLayout:
		t.Stride, t.Offset = t.Stride+3*unit, t.Offset+unit*dtype.Size()
	case oddLayout:
		t.Stride, t.Offset = (cols+1)|1, t.Offset+dtype.Size()
	}
	if r.stopped {
		return t
	}
	size := (t.Offset + t.Bytes() + guardBytes + 1) &^ 1
	buffer, err := r.device.Alloc(size)
	if r.ok(err) {
		t.Buffer = buffer
		r.regions[buffer] = &region{name: name, tensor: t, image: bytes.Repeat(poison, size/len(poison))}
	}
	return t
}

// launch runs an operation on the tensors as they were filled. A replayed case
// records it and first runs it over the decoys, which make the dead rows live and
// so leave NaN in working memory.
func (r *rig) launch(operation func() error) {
	if r.variant.replayed && r.upload(true) {
		program, err := r.device.Record(operation)
		if !r.ok(err) {
			return
		}
		defer program.Free()
		r.ok(program.Run())
		operation = program.Run
	}
	if !r.upload(false) || !r.ok(operation()) || !r.ok(r.device.Wait()) {
		return
	}
	if r.repeat != nil {
		r.repeat(operation)
		r.repeat = nil
	}
	for _, home := range r.regions {
		r.checkUntouched(home)
	}
}

func (r *rig) upload(decoys bool) bool {
	for buffer, home := range r.regions {
		image := home.image
		if decoys && home.decoy != nil {
			image = home.decoy
		}
		if r.stopped || !r.ok(r.device.Write(buffer, 0, image)) {
			break
		}
	}
	return !r.stopped
}

func (r *rig) checkUntouched(home *region) {
	t, size := home.tensor, len(home.image)
	if size > mostComparedBytes {
		for _, start := range []int{0, size - guardBytes} {
			if got := r.read(t.Buffer, start, guardBytes); !r.stopped && !bytes.Equal(got, home.image[start:][:guardBytes]) {
				r.failf("%s %v: the guard at byte %d was overwritten", home.name, t, start)
			}
		}
		return
	}
	got := r.read(t.Buffer, 0, size)
	for _, output := range home.outputs {
		for row := range output.Rows {
			span := output.SliceRows(row, 1)
			copy(got[span.Offset:][:span.Bytes()], home.image[span.Offset:])
		}
	}
	if r.stopped || bytes.Equal(got, home.image) {
		return
	}
	var stray damage
	width := t.Type.Size()
	for at := 0; at+width <= size; at += width {
		if !bytes.Equal(got[at:at+width], home.image[at:at+width]) {
			element := (at - t.Offset) / width
			stray.add(element/max(t.Stride, 1), element%max(t.Stride, 1), decode(t.Type, got[at:]), decode(t.Type, home.image[at:]))
		}
	}
	r.failf("%s %v, stride %d: written outside the outputs: %v", home.name, t, t.Stride, &stray)
}

func (r *rig) read(buffer kernels.Buffer, offset, length int) []byte {
	data := make([]byte, length)
	if !r.stopped {
		r.ok(r.device.Read(data, buffer, offset))
	}
	return data
}
