package driver

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Version is the newest CUDA that a driver supports, such as 12040 for 12.4.
type Version int32

func (v Version) String() string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

// entry is one function of the driver's library.
type entry struct {
	name    string
	address uintptr
}

var entries []*entry

func newEntry(name string) *entry {
	e := &entry{name: name}
	entries = append(entries, e)
	return e
}

var (
	cuInit                  = newEntry("cuInit")
	cuDriverGetVersion      = newEntry("cuDriverGetVersion")
	cuGetErrorString        = newEntry("cuGetErrorString")
	cuDeviceGetCount        = newEntry("cuDeviceGetCount")
	cuDeviceGetName         = newEntry("cuDeviceGetName")
	cuDeviceTotalMem        = newEntry("cuDeviceTotalMem_v2")
	cuDeviceGetAttribute    = newEntry("cuDeviceGetAttribute")
	cuMemAllocHost          = newEntry("cuMemAllocHost_v2")
	cuMemFreeHost           = newEntry("cuMemFreeHost")
	cuFuncSetAttribute      = newEntry("cuFuncSetAttribute")
	cuLaunchKernelEx        = newEntry("cuLaunchKernelEx")
	cuTensorMapEncodeTiled  = newEntry("cuTensorMapEncodeTiled")
	cuStreamBeginCapture    = newEntry("cuStreamBeginCapture_v2")
	cuStreamEndCapture      = newEntry("cuStreamEndCapture")
	cuGraphInstantiate      = newEntry("cuGraphInstantiateWithFlags")
	cuGraphDestroy          = newEntry("cuGraphDestroy")
	cuGraphLaunch           = newEntry("cuGraphLaunch")
	cuGraphExecDestroy      = newEntry("cuGraphExecDestroy")
	cuEventCreate           = newEntry("cuEventCreate")
	cuEventRecord           = newEntry("cuEventRecord")
	cuEventElapsedTime      = newEntry("cuEventElapsedTime")
	cuEventDestroy          = newEntry("cuEventDestroy_v2")
	cuOccupancyActiveBlocks = newEntry("cuOccupancyMaxActiveBlocksPerMultiprocessor")
)

// load finds every entry. All are in CUDA 12.0, even those that only Hopper uses.
var load = sync.OnceValue(func() error {
	find, err := openLibrary()
	if err != nil {
		return fmt.Errorf("no NVIDIA driver: %w", err)
	}
	for _, e := range entries {
		if e.address, err = find(e.name); err != nil {
			return fmt.Errorf("the NVIDIA driver is older than release 525: %w", err)
		}
	}
	return cuInit.call(0)
})

//go:uintptrescapes
func (e *entry) call(args ...uintptr) error {
	result, _, _ := purego.SyscallN(e.address, args...)
	return failure(e.name, int32(result))
}

func goString(text *byte) string {
	length := 0
	for text != nil && *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	return string(unsafe.Slice(text, length))
}
