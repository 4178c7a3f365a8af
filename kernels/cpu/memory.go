package cpu

import (
	"os"
	"runtime/debug"
	"unsafe"

	"github.com/transducer/transducer/internal/hostmemory"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

const (
	cacheLine = 64
	// largeRequest is the size from which the host's free memory is looked up:
	// the Go runtime ends the process when an allocation fails.
	largeRequest = 16 << 20
)

type buffer struct {
	device *device
	data   []byte
	size   int
	freed  bool
}

func (b *buffer) Size() int { return b.size }

func (b *buffer) Free() {
	if !b.freed {
		b.device.allocated -= b.size
		delete(b.device.buffers, b)
		b.data, b.freed = nil, true
	}
}

func (d *device) Allocated() int { return d.allocated }

func (d *device) Alloc(bytes int) (kernels.Buffer, error) {
	if err := d.checkOpen("Alloc"); err != nil {
		return nil, err
	}
	if bytes < 0 {
		return nil, invalid("Alloc", "%d bytes is negative", bytes)
	}
	if err := d.claim(bytes); err != nil {
		return nil, err
	}
	b := &buffer{device: d, data: aligned(bytes), size: bytes}
	d.buffers[b] = struct{}{}
	return b, nil
}

// aligned returns zeroed memory that starts a cache line.
func aligned(bytes int) []byte {
	memory := make([]byte, bytes+cacheLine)
	skip := -uintptr(unsafe.Pointer(&memory[0])) % cacheLine
	return memory[skip:][:bytes]
}

// own returns the device's own form of a buffer that is still allocated.
func (d *device) own(op string, given kernels.Buffer) (*buffer, error) {
	b, ok := given.(*buffer)
	if !ok || b.device != d {
		return nil, invalid(op, "a buffer belongs to another device")
	}
	if b.freed {
		return nil, invalid(op, "a buffer was freed")
	}
	return b, nil
}

func (d *device) span(op string, given kernels.Buffer, offset, length int) ([]byte, error) {
	if err := d.checkImmediate(op); err != nil {
		return nil, err
	}
	if err := check.Span(given, offset, length); err != nil {
		return nil, err
	}
	b, err := d.own(op, given)
	if err != nil {
		return nil, err
	}
	return b.data[offset:][:length], nil
}

func (d *device) Write(dst kernels.Buffer, offset int, src []byte) error {
	memory, err := d.span("Write", dst, offset, len(src))
	copy(memory, src)
	return err
}

func (d *device) Read(dst []byte, src kernels.Buffer, offset int) error {
	memory, err := d.span("Read", src, offset, len(dst))
	copy(dst, memory)
	return err
}

func (d *device) ReadDuring(dst []byte, src kernels.Buffer, offset int, meanwhile func()) error {
	err := d.Read(dst, src, offset)
	if err == nil {
		meanwhile()
	}
	return err
}

// workspace is the working memory whose size depends on the arguments. It only
// grows, and holds nothing from one operation to the next.
type workspace struct {
	floats  []float32
	doubles []float64
	ids     []int32
	counts  []int
	keys    []uint64
	terms   []uint64

	// Attention's own.
	operands  []float32
	shares    []share
	tileRows  []tileRow
	softmaxes []running
}

// reserve returns n elements of a part of the workspace, holding anything.
func reserve[E any](d *device, part *[]E, n int) ([]E, error) {
	if n > len(*part) {
		size := sizeOf[E]()
		d.allocated -= len(*part) * size
		*part = nil
		roomy := n + n/8 // batches differ a little, and each should not grow it again
		if err := d.claim(roomy * size); err != nil {
			return nil, err
		}
		*part = make([]E, roomy)
	}
	return (*part)[:n], nil
}

// claim counts bytes as allocated, if the host has them.
func (d *device) claim(bytes int) error {
	if bytes >= largeRequest && bytes > d.hostFree() {
		debug.FreeOSMemory() // freed buffers may not have been collected yet
		if free := d.hostFree(); bytes > free {
			return &kernels.OutOfMemoryError{Device: id, Needed: bytes, Free: free}
		}
	}
	d.allocated += bytes
	return nil
}

// hostFree estimates the bytes that can still be had. What the device holds is
// taken from the totals, since the host counts a page only once it is touched.
func (d *device) hostFree() int {
	total, available := hostmemory.Read(os.DirFS("/"))
	return max(0, min(total-d.allocated, available))
}
