//go:build cu

package driver

import (
	"reflect"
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
	return &cuBinding{device, context}, translate("cuDevicePrimaryCtxRetain", err)
}

// recast converts between our handles and cu's, which are structs of one hidden pointer.
func recast[To, From any](handle From) To { return *(*To)(unsafe.Pointer(&handle)) }

// translate gives an error of cu, which is a CUresult of a hidden type, the meaning that it has without cu.
func translate(call string, err error) error {
	if reflect.TypeOf(err) != reflect.TypeOf(cu.Success) {
		return err
	}
	return failure(call, int32(reflect.ValueOf(err).Int()))
}

func (b *cuBinding) makeCurrent() error {
	return translate("cuCtxSetCurrent", cu.SetCurrentContext(b.context))
}
func (b *cuBinding) releaseContext() error {
	return translate("cuDevicePrimaryCtxRelease", b.device.ReleasePrimaryCtx())
}

func (*cuBinding) Alloc(bytes int) (Pointer, error) {
	pointer, err := cu.MemAlloc(int64(bytes))
	return Pointer(pointer), translate("cuMemAlloc", err)
}

func (*cuBinding) Free(pointer Pointer) error {
	return translate("cuMemFree", cu.MemFree(cu.DevicePtr(pointer)))
}

func (*cuBinding) FreeMemory() (int, error) {
	free, _, err := cu.MemInfo()
	return int(free), translate("cuMemGetInfo", err)
}

func (*cuBinding) Zero(dst Pointer, bytes int, stream Stream) error {
	return translate("cuMemsetD8Async", cu.MemsetD8Async(cu.DevicePtr(dst), 0, int64(bytes), recast[cu.Stream](stream)))
}

func (*cuBinding) CopyToDevice(dst Pointer, pinned []byte, stream Stream) error {
	return translate("cuMemcpyHtoDAsync", cu.MemcpyHtoDAsync(cu.DevicePtr(dst), unsafe.Pointer(&pinned[0]), int64(len(pinned)), recast[cu.Stream](stream)))
}

func (*cuBinding) CopyToHost(pinned []byte, src Pointer, stream Stream) error {
	return translate("cuMemcpyDtoHAsync", cu.MemcpyDtoHAsync(unsafe.Pointer(&pinned[0]), cu.DevicePtr(src), int64(len(pinned)), recast[cu.Stream](stream)))
}

func (*cuBinding) NewStream() (Stream, error) {
	stream, err := cu.MakeStream(cu.NonBlocking)
	return recast[Stream](stream), translate("cuStreamCreate", err)
}

func (*cuBinding) Wait(stream Stream) error {
	return translate("cuStreamSynchronize", recast[cu.Stream](stream).Synchronize())
}

func (*cuBinding) DestroyStream(stream Stream) error {
	theirs := recast[cu.Stream](stream)
	return translate("cuStreamDestroy", theirs.Destroy())
}

func (*cuBinding) LoadModule(image []byte) (Module, error) {
	module, err := cu.LoadData(string(image))
	return recast[Module](module), translate("cuModuleLoadData", err)
}

func (*cuBinding) Function(module Module, name string) (Function, error) {
	function, err := recast[cu.Module](module).Function(name)
	return recast[Function](function), translate("cuModuleGetFunction", err)
}

func (*cuBinding) UnloadModule(module Module) error {
	return translate("cuModuleUnload", recast[cu.Module](module).Unload())
}
