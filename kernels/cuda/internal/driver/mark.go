package driver

import (
	"unsafe"

	"github.com/ebitengine/purego"
)

var (
	cuEventSynchronize = newEntry("cuEventSynchronize")
	cuStreamWaitEvent  = newEntry("cuStreamWaitEvent")
	cuStreamQuery      = newEntry("cuStreamQuery")
	cuMemcpyDtoDAsync  = newEntry("cuMemcpyDtoDAsync_v2")
)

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

// Follow holds back a stream's later work until an event's present place is reached, if it has one.
func (*Context) Follow(stream Stream, event Event) error {
	return cuStreamWaitEvent.call(uintptr(stream), uintptr(event), 0)
}

// Idle reports whether a stream has done all its work, and without a fault.
func (*Context) Idle(stream Stream) bool {
	result, _, _ := purego.SyscallN(cuStreamQuery.address, uintptr(stream))
	return int32(result) == 0
}

// CopyOnDevice queues a copy within the card's memory.
func (*Context) CopyOnDevice(dst, src Pointer, bytes int, stream Stream) error {
	return cuMemcpyDtoDAsync.call(uintptr(dst), uintptr(src), uintptr(bytes), uintptr(stream))
}
