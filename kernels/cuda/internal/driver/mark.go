package driver

import "unsafe"

var cuEventSynchronize = newEntry("cuEventSynchronize")

// NewEvent returns an event that marks a place in a stream, and takes no time stamp.
func (*Context) NewEvent() (event Event, err error) {
	const disableTiming = 2
	err = cuEventCreate.call(uintptr(unsafe.Pointer(&event)), disableTiming)
	return event, err
}

// Mark moves an event to the present end of a stream.
func (*Context) Mark(event Event, stream Stream) error {
	return cuEventRecord.call(uintptr(event), uintptr(stream))
}

// Await waits until the event's stream has come to it.
func (*Context) Await(event Event) error { return cuEventSynchronize.call(uintptr(event)) }

// DestroyEvent frees what NewEvent returned.
func (*Context) DestroyEvent(event Event) error { return cuEventDestroy.call(uintptr(event)) }
