package cuda

import (
	"errors"
	"fmt"
	"time"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

// allocationUnit lets a kernel load a whole vector at the end of a buffer's last row.
const allocationUnit = 256

// buffer is device memory that is freed when its last holder lets go. The caller
// of Alloc is one holder; programs and running operations hold working memory.
type buffer struct {
	device   *device
	address  driver.Pointer
	size     int
	holders  int
	freed    bool // by the caller of Alloc
	borrowed bool // the memory is another's to free
}

func (b *buffer) Size() int { return b.size }

func (b *buffer) Free() {
	if !b.freed {
		b.freed = true
		b.release()
	}
}

func (b *buffer) release() {
	d := b.device
	if d.recording != nil {
		d.recording.hold(b) // freeing waits for the stream, which a capture forbids
	}
	if b.holders--; b.holders > 0 {
		return
	}
	// A failure here is a fault of the card, which the next Read or Wait reports.
	_ = d.do(func() error {
		if b.borrowed {
			return d.wait()
		}
		delete(d.buffers, b)
		d.allocated -= b.size
		return errors.Join(d.wait(), d.context.Free(b.address))
	})
}

func (d *device) Allocated() int { return d.allocated }

func (d *device) Alloc(bytes int) (kernels.Buffer, error) {
	if bytes < 0 {
		return nil, fmt.Errorf("%w: Alloc of %d bytes", kernels.ErrInvalid, bytes)
	}
	var b *buffer
	err := d.doNow("Alloc", func() (err error) {
		if b, err = d.allocate(bytes); err != nil {
			return err
		}
		return d.context.Zero(b.address, bytes, d.stream)
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// allocate returns memory of any content, with one holder.
func (d *device) allocate(bytes int) (*buffer, error) {
	address, err := driver.Pointer(0), driver.ErrOutOfMemory
	if bytes <= d.info.Memory {
		address, err = d.context.Alloc(number.RoundUp(max(bytes, 1), allocationUnit))
	}
	if errors.Is(err, driver.ErrOutOfMemory) {
		free, _ := d.context.FreeMemory() // only for the message
		return nil, &kernels.OutOfMemoryError{Device: d.info.ID, Needed: bytes, Free: free}
	}
	if err != nil {
		return nil, err
	}
	b := &buffer{device: d, address: address, size: bytes, holders: 1}
	d.buffers[b] = struct{}{}
	d.allocated += bytes
	return b, nil
}

// locate returns the address of a byte of one of this device's buffers.
func (d *device) locate(memory kernels.Buffer, offset int) (driver.Pointer, error) {
	b, ok := memory.(*buffer)
	if !ok || b.device != d || b.freed {
		return 0, fmt.Errorf("%w: a buffer is freed, or belongs to another device than %s", kernels.ErrInvalid, d.info.ID)
	}
	return b.address + driver.Pointer(offset), nil
}

// A constant is a table that every device keeps in its memory.
type constant struct {
	content func() []byte
}

var constants []*constant

func newConstant(content func() []byte) *constant {
	c := &constant{content}
	constants = append(constants, c)
	return c
}

func (d *device) uploadConstants() error {
	for _, c := range constants {
		content := c.content()
		b, err := d.allocate(len(content))
		if err != nil {
			return err
		}
		d.constants[c] = b
		if err := d.Write(b, 0, content); err != nil {
			return err
		}
	}
	return nil
}

const stagingBytes = 8 << 20

// staging is pinned host memory through which all copies pass, so that Write
// returns without waiting for the card. It is reused once the stream has drained.
type staging struct {
	memory []byte // stagingBytes, and then the flag that a small copy out sets
	used   int
	serial uint32 // what the last set it to
}

func (d *device) Write(dst kernels.Buffer, offset int, src []byte) error {
	return d.transfer("Write", dst, offset, src, func(address driver.Pointer, pinned, host []byte) error {
		copyOnCores(pinned, host)
		return d.context.CopyToDevice(address, pinned, d.stream)
	})
}

func (d *device) Read(dst []byte, src kernels.Buffer, offset int) error {
	return d.transfer("Read", src, offset, dst, func(address driver.Pointer, pinned, host []byte) error {
		if err := d.copyOut(pinned, address); err != nil {
			return err
		}
		copyOnCores(host, pinned)
		return nil
	})
}

// copyOnCores is copy, at the rate of several cores.
func copyOnCores(to, from []byte) {
	const bytesPerNanosecond = 4
	spread.Ranges(len(from), time.Duration(len(from)/bytesPerNanosecond), func(first, end int) { copy(to[first:end], from[first:end]) })
}

// transfer calls move for each piece of host, with as much free staging memory.
func (d *device) transfer(name string, memory kernels.Buffer, offset int, host []byte,
	move func(address driver.Pointer, pinned, host []byte) error) error {
	if err := check.Span(memory, offset, len(host)); err != nil {
		return err
	}
	address, err := d.locate(memory, offset)
	if err != nil {
		return err
	}
	return d.doNow(name, func() error {
		for done := 0; done < len(host); done += stagingBytes {
			piece := host[done:min(done+stagingBytes, len(host))]
			if d.staging.used+len(piece) > stagingBytes {
				if err := d.wait(); err != nil {
					return err
				}
			}
			pinned := d.staging.memory[d.staging.used:][:len(piece)]
			d.staging.used += number.RoundUp(len(piece), allocationUnit)
			if err := move(address+driver.Pointer(done), pinned, piece); err != nil {
				return err
			}
		}
		return nil
	})
}
