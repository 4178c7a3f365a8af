//go:build cu

package driver

import (
	"errors"
	"unsafe"

	"gorgonia.org/cu"
)

type cuBinding struct {
	device  cu.Device
	context cu.CUContext
}

func retain(ordinal int) (binding, error) {
	device := cu.Device(ordinal)
	context, err := device.RetainPrimaryCtx()
	return &cuBinding{device, context}, err
}

// recast converts between our handles and cu's, which are structs of one hidden pointer.
func recast[To, From any](handle From) To { return *(*To)(unsafe.Pointer(&handle)) }

func (b *cuBinding) makeCurrent() error    { return cu.SetCurrentContext(b.context) }
func (b *cuBinding) releaseContext() error { return b.device.ReleasePrimaryCtx() }

func (*cuBinding) Alloc(bytes int) (Pointer, error) {
	pointer, err := cu.MemAlloc(int64(bytes))
	if errors.Is(err, cu.OutOfMemory) {
		err = ErrOutOfMemory
	}
	return Pointer(pointer), err
}

func (*cuBinding) Free(pointer Pointer) error { return cu.MemFree(cu.DevicePtr(pointer)) }

func (*cuBinding) FreeMemory() (int, error) {
	free, _, err := cu.MemInfo()
	return int(free), err
}

func (*cuBinding) Zero(dst Pointer, bytes int, stream Stream) error {
	return cu.MemsetD8Async(cu.DevicePtr(dst), 0, int64(bytes), recast[cu.Stream](stream))
}

func (*cuBinding) CopyToDevice(dst Pointer, pinned []byte, stream Stream) error {
	return cu.MemcpyHtoDAsync(cu.DevicePtr(dst), unsafe.Pointer(&pinned[0]), int64(len(pinned)), recast[cu.Stream](stream))
}

func (*cuBinding) CopyToHost(pinned []byte, src Pointer, stream Stream) error {
	return cu.MemcpyDtoHAsync(unsafe.Pointer(&pinned[0]), cu.DevicePtr(src), int64(len(pinned)), recast[cu.Stream](stream))
}

func (*cuBinding) NewStream() (Stream, error) {
	stream, err := cu.MakeStream(cu.NonBlocking)
	return recast[Stream](stream), err
}

func (*cuBinding) Wait(stream Stream) error { return recast[cu.Stream](stream).Synchronize() }

func (*cuBinding) DestroyStream(stream Stream) error {
	theirs := recast[cu.Stream](stream)
	return theirs.Destroy()
}

func (*cuBinding) LoadModule(image []byte) (Module, error) {
	module, err := cu.LoadData(string(image))
	return recast[Module](module), err
}

func (*cuBinding) Function(module Module, name string) (Function, error) {
	function, err := recast[cu.Module](module).Function(name)
	return recast[Function](function), err
}

func (*cuBinding) UnloadModule(module Module) error { return recast[cu.Module](module).Unload() }
