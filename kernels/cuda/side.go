package cuda

import (
	"errors"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// SideStream runs a program's own work, such as an all-reduce, beside a device's operations and at a higher priority.
type SideStream struct {
	device *device
	stream driver.Stream
	event  driver.Event
}

// NewSideStream opens one. Close it before the device.
func NewSideStream(device kernels.Device) (*SideStream, error) {
	d, err := opened(device)
	if err != nil {
		return nil, err
	}
	s := &SideStream{device: d}
	err = d.do(func() (err error) {
		if s.stream, err = d.context.NewUrgentStream(); err == nil {
			s.event, err = d.context.NewEvent()
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Use is like [Use], but what calls put on the stream waits only for the device's operations so far, and later ones do not wait for it.
func (s *SideStream) Use(calls func(stream uintptr) error) error {
	return s.device.doNow("SideStream.Use", func() error {
		if err := s.order(s.device.stream, s.stream); err != nil {
			return err
		}
		return calls(uintptr(s.stream))
	})
}

// Join makes the device's later operations wait for all that is on the stream. It does not wait itself.
func (s *SideStream) Join() error {
	return s.device.doNow("SideStream.Join", func() error { return s.order(s.stream, s.device.stream) })
}

func (s *SideStream) order(first, then driver.Stream) error {
	if err := s.device.context.Mark(s.event, first); err != nil {
		return err
	}
	return s.device.context.Follow(then, s.event)
}

// Close frees the stream once its work has run. Calling it again does nothing.
func (s *SideStream) Close() error {
	stream, event := s.stream, s.event
	if s.stream, s.event = 0, 0; stream == 0 {
		return nil
	}
	return s.device.do(func() (err error) {
		if event != 0 {
			err = s.device.context.DestroyEvent(event)
		}
		return errors.Join(err, s.device.context.DestroyStream(stream))
	})
}
