package stacks

import (
	"runtime"
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"
)

// stackBytes is glibc's own size where the stack has no limit, so drivers must do with it.
const stackBytes = 2 << 20

func init() {
	const unlimited = ^uint64(0)
	var data, stack syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &data) != nil || syscall.Getrlimit(syscall.RLIMIT_STACK, &stack) != nil || data.Cur == unlimited || stack.Cur <= stackBytes {
		return
	}
	attributes := new([16]uint64) // more than a pthread_attr_t
	for _, name := range []string{"pthread_attr_init", "pthread_attr_setstacksize", "pthread_setattr_default_np"} {
		function, err := purego.Dlsym(purego.RTLD_DEFAULT, name)
		if err != nil {
			return
		}
		if failure, _, _ := purego.SyscallN(function, uintptr(unsafe.Pointer(attributes)), stackBytes); int32(failure) != 0 {
			return
		}
	}
	runtime.KeepAlive(attributes)
}
