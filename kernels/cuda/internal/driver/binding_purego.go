//go:build !cu

package driver

import "unsafe"

var (
	cuPrimaryCtxRetain  = newEntry("cuDevicePrimaryCtxRetain")
	cuPrimaryCtxRelease = newEntry("cuDevicePrimaryCtxRelease_v2")
	cuCtxSetCurrent     = newEntry("cuCtxSetCurrent")
	cuMemAlloc          = newEntry("cuMemAlloc_v2")
	cuMemFree           = newEntry("cuMemFree_v2")
	cuMemGetInfo        = newEntry("cuMemGetInfo_v2")
	cuMemsetD8Async     = newEntry("cuMemsetD8Async")
	cuMemcpyHtoDAsync   = newEntry("cuMemcpyHtoDAsync_v2")
	cuMemcpyDtoHAsync   = newEntry("cuMemcpyDtoHAsync_v2")
	cuStreamCreate      = newEntry("cuStreamCreate")
	cuStreamSynchronize = newEntry("cuStreamSynchronize")
	cuStreamDestroy     = newEntry("cuStreamDestroy_v2")
	cuModuleLoadData    = newEntry("cuModuleLoadData")
	cuModuleGetFunction = newEntry("cuModuleGetFunction")
	cuModuleUnload      = newEntry("cuModuleUnload")
)

type puregoBinding struct {
	ordinal, context uintptr
}

func retain(ordinal int) (binding, error) {
	b := &puregoBinding{ordinal: uintptr(ordinal)}
	return b, cuPrimaryCtxRetain.call(uintptr(unsafe.Pointer(&b.context)), b.ordinal)
}

func (b *puregoBinding) makeCurrent() error    { return cuCtxSetCurrent.call(b.context) }
func (b *puregoBinding) releaseContext() error { return cuPrimaryCtxRelease.call(b.ordinal) }

func (*puregoBinding) Alloc(bytes int) (pointer Pointer, err error) {
	err = cuMemAlloc.call(uintptr(unsafe.Pointer(&pointer)), uintptr(bytes))
	return pointer, err
}

func (*puregoBinding) Free(pointer Pointer) error { return cuMemFree.call(uintptr(pointer)) }

func (*puregoBinding) FreeMemory() (int, error) {
	var free, total uint64
	err := cuMemGetInfo.call(uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return int(free), err
}

func (*puregoBinding) Zero(dst Pointer, bytes int, stream Stream) error {
	return cuMemsetD8Async.call(uintptr(dst), 0, uintptr(bytes), uintptr(stream))
}

func (*puregoBinding) CopyToDevice(dst Pointer, pinned []byte, stream Stream) error {
	return cuMemcpyHtoDAsync.call(uintptr(dst), uintptr(unsafe.Pointer(&pinned[0])), uintptr(len(pinned)), uintptr(stream))
}

func (*puregoBinding) CopyToHost(pinned []byte, src Pointer, stream Stream) error {
	return cuMemcpyDtoHAsync.call(uintptr(unsafe.Pointer(&pinned[0])), uintptr(src), uintptr(len(pinned)), uintptr(stream))
}

func (*puregoBinding) NewStream() (stream Stream, err error) {
	const nonBlocking = 1
	err = cuStreamCreate.call(uintptr(unsafe.Pointer(&stream)), nonBlocking)
	return stream, err
}

func (*puregoBinding) Wait(stream Stream) error { return cuStreamSynchronize.call(uintptr(stream)) }

func (*puregoBinding) DestroyStream(stream Stream) error {
	return cuStreamDestroy.call(uintptr(stream))
}

func (*puregoBinding) LoadModule(image []byte) (module Module, err error) {
	err = cuModuleLoadData.call(uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&image[0])))
	return module, err
}

func (*puregoBinding) Function(module Module, name string) (function Function, err error) {
	terminated := append([]byte(name), 0)
	err = cuModuleGetFunction.call(uintptr(unsafe.Pointer(&function)), uintptr(module), uintptr(unsafe.Pointer(&terminated[0])))
	return function, err
}

func (*puregoBinding) UnloadModule(module Module) error { return cuModuleUnload.call(uintptr(module)) }
