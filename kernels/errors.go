package kernels

import (
	"errors"
	"fmt"
)

// ErrInvalid marks arguments that were refused before anything ran.
var ErrInvalid = errors.New("invalid input")

// ErrDeviceLost marks a fault after which a device can do no more work, such as a bad address
// in a kernel or an uncorrectable memory error. Only a new process can use the card again.
var ErrDeviceLost = errors.New("the device is lost")

// OutOfMemoryError reports an allocation that the device could not satisfy.
type OutOfMemoryError struct {
	Device       string
	Needed, Free int // bytes
}

func (e *OutOfMemoryError) Error() string {
	const mebibyte = 1 << 20
	return fmt.Sprintf("out of memory on %s: %.1f MiB needed, %.1f MiB free",
		e.Device, float64(e.Needed)/mebibyte, float64(e.Free)/mebibyte)
}
