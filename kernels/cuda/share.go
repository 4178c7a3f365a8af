package cuda

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

func opened(given kernels.Device) (*device, error) {
	d, ok := given.(*device)
	if !ok {
		return nil, fmt.Errorf("%w: the device is not one that cuda.Open returned", kernels.ErrInvalid)
	}
	if d.context == nil {
		return nil, errClosed
	}
	return d, nil
}

// Borrow lets a device's operations use a program's own memory, without a copy. The memory must be of
// the card's primary context, start on a multiple of 16 bytes, and outlast the Buffer. Freeing that waits
// for the device, and leaves the memory alone. Borrow a range only once, or overlaps go unchecked.
func Borrow(device kernels.Device, address uintptr, bytes int) (kernels.Buffer, error) {
	d, err := opened(device)
	if err != nil {
		return nil, err
	}
	if address == 0 || address%vectorBytes != 0 || bytes < 0 {
		return nil, fmt.Errorf("%w: cannot borrow %d bytes at %#x: want a size, and an address that is a multiple of %d", kernels.ErrInvalid, bytes, address, vectorBytes)
	}
	return &buffer{device: d, address: driver.Pointer(address), size: bytes, holders: 1, borrowed: true}, nil
}

// Address returns where a tensor starts on the card, for a program's own kernels and libraries.
func Address(device kernels.Device, t kernels.Tensor) (uintptr, error) {
	d, err := opened(device)
	if err == nil {
		err = check.Span(t.Buffer, t.Offset, t.Bytes())
	}
	if err != nil {
		return 0, err
	}
	address, err := d.locate(t.Buffer, t.Offset)
	return uintptr(address), err
}

// Use runs calls on a thread on which the device's context is current. What they put
// on the CUstream that they are given runs in order with the device's operations.
func Use(device kernels.Device, calls func(stream uintptr) error) error {
	d, err := opened(device)
	if err != nil {
		return err
	}
	return d.do(func() error { return calls(uintptr(d.stream)) })
}
