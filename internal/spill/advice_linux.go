package spill

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/transducer/transducer/internal/number"
)

// wantHugePages saves most of the faults of filling memory, which can take longer than the work on it.
func wantHugePages(bytes []byte) {
	const hugePage = 2 << 20
	if len(bytes) >= 2*hugePage {
		advise(bytes, mostSegment, unix.MADV_HUGEPAGE)
	}
}

// Prefetch starts to read values that are in a file, and nothing around them.
func Prefetch[T any](values []T) {
	const mostRead = 128 << 10 // by one call, on a disk with the usual settings
	advise(number.View[byte](values), mostRead, unix.MADV_WILLNEED)
}

func advise(bytes []byte, step int, advice uintptr) {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(bytes)))
	end := start + uintptr(len(bytes))
	for at := start &^ uintptr(os.Getpagesize()-1); at < end && len(bytes) > 0; at += uintptr(step) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, at, min(uintptr(step), end-at), advice)
	}
}
