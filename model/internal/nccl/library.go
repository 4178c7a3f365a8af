package nccl

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Values of ncclDataType_t and ncclRedOp_t.
const (
	int32Type, float32Type = 2, 7
	sumOperation           = 0
)

// errInProgress is no failure: the call goes on, until the communicator's state says how it ended.
var errInProgress = errors.New("the call is in progress")

// config is ncclConfig_t as NCCL 2.14 has it. Later releases give their further fields defaults.
type config struct {
	size           uintptr
	magic, version uint32
	blocking       int32
	padding        int32 // where they have a field, so it holds their "undefined"
}

var nonblocking = config{size: unsafe.Sizeof(config{}), magic: 0xcafebeef, version: 21400, blocking: 0, padding: math.MinInt32}

// uniqueID is ncclUniqueId, of 128 bytes.
type uniqueID [16]uintptr

func (id *uniqueID) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(id)), unsafe.Sizeof(*id))
}

// library is NCCL's functions by name.
type library struct {
	functions map[string]uintptr
	describe  func(result int32) string
}

func load() (*library, error) {
	find, err := openLibrary(cmp.Or(os.Getenv("TRANSDUCER_NCCL"), "libnccl.so.2"))
	if err != nil {
		return nil, fmt.Errorf("training on several GPUs needs NCCL (install it, or set TRANSDUCER_NCCL to the path of libnccl.so.2): %w", err)
	}
	l := &library{functions: map[string]uintptr{}}
	for _, name := range []string{
		"ncclGetErrorString", "ncclGetUniqueId", "ncclCommInitRankConfig", "ncclCommGetAsyncError",
		"ncclCommFinalize", "ncclCommAbort", "ncclCommDestroy", "ncclAllReduce", "ncclAllGather",
	} {
		if l.functions[name], err = find(name); err != nil {
			return nil, fmt.Errorf("the library is not NCCL 2.14 or later: %w", err)
		}
	}
	purego.RegisterFunc(&l.describe, l.functions["ncclGetErrorString"])
	return l, nil
}

//go:uintptrescapes
func (l *library) call(name string, args ...uintptr) error {
	result, _, _ := purego.SyscallN(l.functions[name], args...)
	return l.failure(name, int32(result))
}

func (l *library) failure(call string, result int32) error {
	const success, inProgress = 0, 7
	switch result {
	case success:
		return nil
	case inProgress:
		return errInProgress
	}
	return fmt.Errorf("%s: %s (NCCL error %d; NCCL_DEBUG=WARN says more)", call, l.describe(result), result)
}

// initRank calls ncclCommInitRankConfig(comm, size, id, rank, config), which takes the id by value.
func (l *library) initRank(comm *uintptr, size int, id uniqueID, rank int) error {
	const name = "ncclCommInitRankConfig"
	if runtime.GOARCH != "amd64" { // arm64 passes the address of a copy
		return l.call(name, uintptr(unsafe.Pointer(comm)), uintptr(size), uintptr(unsafe.Pointer(&id)), uintptr(rank), uintptr(unsafe.Pointer(&nonblocking)))
	}
	// The id takes no register. It lies on the stack, where the arguments after the sixth go.
	return l.call(name, uintptr(unsafe.Pointer(comm)), uintptr(size), uintptr(rank), uintptr(unsafe.Pointer(&nonblocking)), 0, 0,
		id[0], id[1], id[2], id[3], id[4], id[5], id[6], id[7], id[8], id[9], id[10], id[11], id[12], id[13], id[14], id[15])
}
