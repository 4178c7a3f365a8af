package driver

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/transducer/transducer/kernels"
)

// ErrOutOfMemory matches the driver's failure to allocate.
var ErrOutOfMemory = errors.New("out of device memory")

// fatal holds the results after which a context is unusable: those that the driver's API
// documents as sticky, and those that report broken hardware or a driver that has gone.
var fatal = map[int32]string{
	4:   "DEINITIALIZED",
	214: "ECC_UNCORRECTABLE",
	220: "NVLINK_UNCORRECTABLE",
	226: "CONTAINED",
	700: "ILLEGAL_ADDRESS",
	702: "LAUNCH_TIMEOUT",
	709: "CONTEXT_IS_DESTROYED",
	710: "ASSERT",
	714: "HARDWARE_STACK_ERROR",
	715: "ILLEGAL_INSTRUCTION",
	716: "MISALIGNED_ADDRESS",
	717: "INVALID_ADDRESS_SPACE",
	718: "INVALID_PC",
	719: "LAUNCH_FAILED",
	721: "TENSOR_MEMORY_LEAK",
	806: "MPS_RPC_FAILURE",
	810: "MPS_CLIENT_TERMINATED",
	911: "EXTERNAL_DEVICE",
	999: "UNKNOWN",
}

// failure turns a CUresult into an error.
func failure(call string, result int32) error {
	const success, outOfMemory = 0, 2
	switch result {
	case success:
		return nil
	case outOfMemory:
		return fmt.Errorf("%s: %w", call, ErrOutOfMemory)
	}
	if name, lost := fatal[result]; lost {
		return fmt.Errorf("%w: %s: %s (CUDA error %d, %s)", kernels.ErrDeviceLost, call, errorText(result), result, name)
	}
	return fmt.Errorf("%s: %s (CUDA error %d)", call, errorText(result), result)
}

// errorText asks the driver what a result means. Tests, which have no driver, replace it.
var errorText = func(result int32) string {
	var text *byte
	_, _, _ = purego.SyscallN(cuGetErrorString.address, uintptr(result), uintptr(unsafe.Pointer(&text)))
	return goString(text)
}
