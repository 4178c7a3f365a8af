// Package driver binds the CUDA driver API. It opens the driver's library at run
// time, so a binary needs neither cgo nor a toolkit, and starts without a GPU.
package driver

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"
)

// Handles of the driver's objects.
type (
	Pointer  uint64
	Module   uintptr
	Function uintptr
	Stream   uintptr
	Event    uintptr
	Graph    uintptr // instantiated
)

// binding is the part of the driver that gorgonia.org/cu also covers. A program
// built with -tags cu goes through that package for it, and so shares its
// contexts, memory and streams with ours.
type binding interface {
	makeCurrent() error
	releaseContext() error

	Alloc(bytes int) (Pointer, error)
	Free(Pointer) error
	FreeMemory() (int, error)
	Zero(dst Pointer, bytes int, stream Stream) error
	CopyToDevice(dst Pointer, pinned []byte, stream Stream) error
	CopyToHost(pinned []byte, src Pointer, stream Stream) error

	NewStream() (Stream, error)
	Wait(Stream) error
	DestroyStream(Stream) error

	LoadModule(image []byte) (Module, error)
	Function(module Module, name string) (Function, error)
	UnloadModule(Module) error
}

// Context is the primary context of one card. Its methods, but for Do and
// Release, must be called inside Do.
type Context struct {
	binding
}

// Card describes one GPU.
type Card struct {
	Name            string
	Memory          int
	Major, Minor    int
	Multiprocessors int
	Driver          Version
}

// Cards lists the GPUs by ordinal.
func Cards() ([]Card, error) {
	if err := load(); err != nil {
		return nil, err
	}
	var count int32
	if err := cuDeviceGetCount.call(uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	cards := make([]Card, count)
	for ordinal := range cards {
		var err error
		if cards[ordinal], err = describe(uintptr(ordinal)); err != nil {
			return nil, err
		}
	}
	return cards, nil
}

func describe(ordinal uintptr) (Card, error) {
	const multiprocessorCount, capabilityMajor, capabilityMinor = 16, 75, 76
	var (
		name                          [256]byte
		memory                        uint64
		major, minor, multiprocessors int32
		version                       Version
	)
	err := errors.Join(
		cuDriverGetVersion.call(uintptr(unsafe.Pointer(&version))),
		cuDeviceGetName.call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), ordinal),
		cuDeviceTotalMem.call(uintptr(unsafe.Pointer(&memory)), ordinal),
		cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&major)), capabilityMajor, ordinal),
		cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&minor)), capabilityMinor, ordinal),
		cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&multiprocessors)), multiprocessorCount, ordinal),
	)
	return Card{goString(&name[0]), int(memory), int(major), int(minor), int(multiprocessors), version}, err
}

// Retain opens the primary context of a card that Cards listed.
func Retain(ordinal int) (*Context, error) {
	bound, err := retain(ordinal)
	if err != nil {
		return nil, fmt.Errorf("opening GPU %d: %w", ordinal, err)
	}
	return &Context{bound}, nil
}

// Do runs calls on one thread, on which the context is current.
func (c *Context) Do(calls func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := c.makeCurrent(); err != nil {
		return err
	}
	return calls()
}

// Release drops the reference that Retain took.
func (c *Context) Release() error { return c.releaseContext() }

// AllocPinned returns page-locked host memory, which copies reach without staging.
func (*Context) AllocPinned(bytes int) ([]byte, error) {
	var memory *byte
	if err := cuMemAllocHost.call(uintptr(unsafe.Pointer(&memory)), uintptr(bytes)); err != nil {
		return nil, err
	}
	return unsafe.Slice(memory, bytes), nil
}

// FreePinned frees what AllocPinned returned.
func (*Context) FreePinned(memory []byte) error {
	return cuMemFreeHost.call(uintptr(unsafe.Pointer(unsafe.SliceData(memory))))
}
