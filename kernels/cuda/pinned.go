package cuda

import (
	"cmp"
	"errors"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

// pinned is page-locked memory.
type pinned struct {
	device *device
	memory []byte
	sent   driver.Event
}

// landing takes what is sent while kernels run, on a stream of its own. Only the quick copy from there waits for them.
type landing struct {
	memory  *buffer // as large as any pinned
	stream  driver.Stream
	emptied driver.Event
}

func (d *device) Pin(bytes int) (kernels.Pinned, error) {
	if err := check.Pin(bytes); err != nil {
		return nil, err
	}
	p := &pinned{device: d}
	err := d.doNow("Pin", func() (err error) {
		d.pinned[p] = struct{}{}
		if p.memory, err = d.context.AllocPinned(bytes); err != nil {
			return err
		}
		clear(p.memory)
		if p.sent, err = d.context.NewEvent(); err != nil {
			return err
		}
		return d.growLanding(bytes)
	})
	if err != nil {
		p.Free()
		return nil, err
	}
	return p, nil
}

func (d *device) growLanding(bytes int) (err error) {
	l := &d.landing
	if l.stream == 0 {
		l.stream, err = d.context.NewStream()
	}
	if err == nil && l.emptied == 0 {
		l.emptied, err = d.context.NewEvent()
	}
	if err != nil || l.memory != nil && l.memory.size >= bytes {
		return err
	}
	grown, err := d.allocate(bytes)
	if err == nil {
		l.free()
		l.memory = grown
	}
	return err
}

func (l *landing) free() {
	if l.memory != nil {
		l.memory.Free()
		l.memory = nil
	}
}

func (p *pinned) Bytes() ([]byte, error) {
	d := p.device
	if p.memory == nil {
		return nil, nil
	}
	return p.memory, d.doNow("Bytes", func() error { return d.context.Await(p.sent) })
}

func (p *pinned) Send(dst kernels.Buffer, stretches [][2]int) error {
	d := p.device
	address, err := d.locate(dst, 0)
	if err = cmp.Or(err, check.Send(p.memory, dst, stretches)); err != nil || p.memory == nil {
		return err
	}
	return d.doNow("Send", func() error {
		c, l := d.context, &d.landing
		if c.Idle(d.stream) {
			return p.copyTo(address, stretches, d.stream)
		}
		err := errors.Join(c.Follow(l.stream, l.emptied), p.copyTo(l.memory.address, stretches, l.stream), c.Follow(d.stream, p.sent))
		for _, s := range stretches {
			if start := driver.Pointer(s[0]); err == nil && s[1] > s[0] {
				err = c.CopyOnDevice(address+start, l.memory.address+start, s[1]-s[0], d.stream)
			}
		}
		return errors.Join(err, c.Mark(l.emptied, d.stream))
	})
}

func (p *pinned) copyTo(address driver.Pointer, stretches [][2]int, stream driver.Stream) (err error) {
	c := p.device.context
	if stream != p.device.stream { // so that the event still covers an earlier Send
		err = c.Follow(stream, p.sent)
	}
	for _, s := range stretches {
		if err == nil && s[1] > s[0] {
			err = c.CopyToDevice(address+driver.Pointer(s[0]), p.memory[s[0]:s[1]], stream)
		}
	}
	return errors.Join(err, c.Mark(p.sent, stream))
}

func (p *pinned) Free() {
	d := p.device
	if _, held := d.pinned[p]; !held {
		return
	}
	// A failure here is a fault of the card, which the next Read or Wait reports.
	_ = d.do(func() error { return errors.Join(d.wait(), p.free()) })
	if delete(d.pinned, p); len(d.pinned) == 0 {
		d.landing.free()
	}
}

func (p *pinned) free() (err error) {
	c := p.device.context
	if p.sent != 0 {
		err = c.DestroyEvent(p.sent)
	}
	if p.memory != nil {
		err = errors.Join(err, c.FreePinned(p.memory))
	}
	p.sent, p.memory = 0, nil
	return err
}

// closePinned leaves the landing's memory to be freed with all buffers.
func (d *device) closePinned() (err error) {
	for p := range d.pinned {
		err = errors.Join(err, p.free())
	}
	if d.landing.emptied != 0 {
		err = errors.Join(err, d.context.DestroyEvent(d.landing.emptied))
	}
	if d.landing.stream != 0 {
		err = errors.Join(err, d.context.DestroyStream(d.landing.stream))
	}
	return err
}
