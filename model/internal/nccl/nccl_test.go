//go:build linux

package nccl

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
)

func useStandIn(t *testing.T) {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("needs a C compiler")
	}
	path := filepath.Join(t.TempDir(), "stand_in.so")
	if output, err := exec.Command("cc", "-shared", "-fPIC", "-o", path, "testdata/stand_in.c").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Setenv("TRANSDUCER_NCCL", path)
}

func openStandIn(t *testing.T, rank int, share func([]byte) ([]byte, error)) *Comm {
	c := &Comm{patience: 50 * time.Millisecond, card: card{
		use:     func(calls func(uintptr) error) error { return calls(99) },
		address: func(t kernels.Tensor) (uintptr, error) { return uintptr(t.Offset), nil },
		wait:    func() error { return nil },
	}}
	testkit.Check(t, c.open(t.Context(), rank, 5, share))
	return c
}

func listAt(offset, length int) kernels.Tensor {
	return kernels.Tensor{Offset: offset, Type: kernels.F32, Rows: 1, Cols: length, Stride: length}
}

func TestCalls(t *testing.T) {
	useStandIn(t)
	var id []byte
	keep := func(own []byte) ([]byte, error) { id = own; return own, nil }

	t.Run("arguments arrive", func(t *testing.T) {
		for _, c := range []*Comm{openStandIn(t, 0, keep), openStandIn(t, 3, func([]byte) ([]byte, error) { return id, nil })} {
			testkit.Check(t, c.AllReduce(t.Context(), listAt(256, 6)))
			testkit.Check(t, c.AllGather(t.Context(), listAt(256, 6), listAt(512, 30)))
			testkit.Check(t, c.Close())
		}
	})
	t.Run("a refusal names the call", func(t *testing.T) {
		testkit.Fails(t, openStandIn(t, 0, keep).AllReduce(t.Context(), listAt(256, 7)), "ncclAllReduce: invalid argument")
	})
	t.Run("a dead rank ends the wait", func(t *testing.T) {
		c := openStandIn(t, 0, keep)
		ctx, fail := context.WithCancelCause(t.Context())
		fail(errors.New("rank 2 has ended"))
		testkit.Fails(t, c.AllReduce(ctx, listAt(256, 13)), "rank 2 has ended")
		testkit.Fails(t, c.AllReduce(t.Context(), listAt(256, 6)), "earlier failure")
		testkit.Check(t, c.Close())
	})
	t.Run("a broken network ends the wait", func(t *testing.T) {
		testkit.Fails(t, openStandIn(t, 0, keep).AllReduce(t.Context(), listAt(256, 14)), "between the GPUs: system error")
	})
}

func TestAMissingLibrarySaysWhatToDo(t *testing.T) {
	t.Setenv("TRANSDUCER_NCCL", filepath.Join(t.TempDir(), "libnccl.so.2"))
	_, err := load()
	testkit.Fails(t, err, "TRANSDUCER_NCCL")
}
