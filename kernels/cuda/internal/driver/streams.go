package driver

import "unsafe"

var cuStreamCreateWithPriority = newEntry("cuStreamCreateWithPriority")

// NewUrgentStream returns a stream whose blocks start before those that wait on others.
func (*Context) NewUrgentStream() (stream Stream, err error) {
	const nonBlocking = 1
	highest := -100 // the driver clamps it
	err = cuStreamCreateWithPriority.call(uintptr(unsafe.Pointer(&stream)), nonBlocking, uintptr(highest))
	return stream, err
}
