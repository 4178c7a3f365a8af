package cuda

import (
	"errors"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

const mailboxBytes = 1 << 20

// mailbox is pinned memory for one read that later operations do not hold up. The staging memory would be reused under it.
type mailbox struct {
	memory  []byte
	arrived driver.Event
	inUse   bool
}

func (d *device) ReadDuring(dst []byte, src kernels.Buffer, offset int, meanwhile func()) error {
	if len(dst) == 0 || len(dst) > mailboxBytes || d.mailbox.inUse { // a long read dwarfs the pause that it leaves
		err := d.Read(dst, src, offset)
		if err == nil {
			meanwhile()
		}
		return err
	}
	if err := check.Span(src, offset, len(dst)); err != nil {
		return err
	}
	address, err := d.locate(src, offset)
	if err != nil {
		return err
	}
	box := &d.mailbox
	return d.doNow("ReadDuring", func() error {
		if err := errors.Join(d.context.CopyToHost(box.memory[:len(dst)], address, d.stream), d.context.Mark(box.arrived, d.stream)); err != nil {
			return err
		}
		box.inUse = true
		defer func() { box.inUse = false }()
		meanwhile()
		if err := d.do(func() error { return d.context.Await(box.arrived) }); err != nil {
			return err
		}
		copyOnCores(dst, box.memory[:len(dst)])
		return nil
	})
}

func (m *mailbox) open(context *driver.Context) (err error) {
	if m.memory, err = context.AllocPinned(mailboxBytes); err == nil {
		m.arrived, err = context.NewEvent()
	}
	return err
}

func (m *mailbox) close(context *driver.Context) (err error) {
	if m.arrived != 0 {
		err = context.DestroyEvent(m.arrived)
	}
	if m.memory != nil {
		err = errors.Join(err, context.FreePinned(m.memory))
	}
	return err
}
