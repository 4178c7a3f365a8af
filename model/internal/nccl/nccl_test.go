//go:build linux

package nccl

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ebitengine/purego"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
)

// standIn calls the functions that testdata/stand_in.c has for the test.
type standIn func(name string) int32

func useStandIn(t *testing.T) standIn {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("needs a C compiler")
	}
	path := filepath.Join(t.TempDir(), "stand_in.so")
	if output, err := exec.Command("cc", "-shared", "-fPIC", "-o", path, "testdata/stand_in.c").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Setenv("TRANSDUCER_NCCL", path)
	find := testkit.Must(openLibrary(path))(t)
	return func(name string) int32 {
		result, _, _ := purego.SyscallN(testkit.Must(find(name))(t))
		return int32(result)
	}
}

// open gives every rank the id that the stand-in gives rank 0.
func (s standIn) open(ctx context.Context, rank int, patience time.Duration) (*Comm, error) {
	c := &Comm{patience: patience, card: card{
		use:     func(calls func(uintptr) error) error { return calls(99) },
		address: func(t kernels.Tensor) (uintptr, error) { return uintptr(t.Offset), nil },
		wait:    func() error { s("awaitStream"); return nil },
		side:    &standInSide{},
	}}
	return c, c.open(ctx, rank, 5, func(id []byte) ([]byte, error) {
		for i := 0; rank != 0 && i < len(id); i++ {
			id[i] = byte(i)
		}
		return id, nil
	})
}

type standInSide struct{ calls []string }

func (s *standInSide) note(call string) error { s.calls = append(s.calls, call); return nil }
func (s *standInSide) Join() error            { return s.note("join") }
func (s *standInSide) Close() error           { return s.note("close") }

func (s *standInSide) Use(calls func(uintptr) error) error {
	return errors.Join(s.note("use"), calls(99))
}

func listAt(offset, length int) kernels.Tensor {
	return kernels.Tensor{Offset: offset, Type: kernels.F32, Rows: 1, Cols: length, Stride: length}
}

func TestCalls(t *testing.T) {
	const sound, neverLaunched, neverEnds, cutOff, blocks, lonelyRank = 6, 12, 13, 14, 15, 4
	const short = 500 * time.Millisecond
	library := useStandIn(t)
	bereft, fail := context.WithCancelCause(t.Context())
	fail(errors.New("rank 2 has ended"))
	run := func(name string, stillOpen int32, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			test(t)
			if open, breaches := library("isOpen"), library("countBreaches"); open != stillOpen || breaches > 0 {
				t.Errorf("%d communicators are open, and NCCL's rules were broken %d times", open, breaches)
			}
		})
	}
	open := func(t *testing.T) *Comm { return testkit.Must(library.open(t.Context(), 0, short))(t) }

	run("calls in progress are waited for", 0, func(t *testing.T) {
		for _, rank := range []int{0, 3} {
			c := testkit.Must(library.open(t.Context(), rank, patience))(t)
			testkit.Check(t, c.AllReduce(t.Context(), listAt(256, sound)))
			testkit.Check(t, c.AllGather(bereft, listAt(256, sound), listAt(512, 30))) // a rank may finish first, and leave
			testkit.Check(t, c.Close())
		}
	})
	run("started sums go on the side stream, which is joined once", 0, func(t *testing.T) {
		c := open(t)
		for range 2 {
			testkit.Check(t, c.StartAllReduce(t.Context(), listAt(256, sound)))
		}
		testkit.Check(t, errors.Join(c.FinishAllReduces(t.Context()), c.Close()))
		if got := c.side.(*standInSide).calls; !slices.Equal(got, []string{"use", "use", "join", "close"}) {
			t.Errorf("the side stream got %v", got)
		}
	})
	run("a started sum that never ends is stopped by a dead rank, or by closing", 0, func(t *testing.T) {
		c := open(t)
		testkit.Check(t, c.StartAllReduce(t.Context(), listAt(256, neverEnds)))
		testkit.Fails(t, c.FinishAllReduces(bereft), "rank 2 has ended")
		c = open(t)
		testkit.Check(t, errors.Join(c.StartAllReduce(t.Context(), listAt(256, neverEnds)), c.Close()))
		library("awaitStream")
	})
	run("a refusal names the call", 0, func(t *testing.T) {
		testkit.Fails(t, open(t).AllReduce(t.Context(), listAt(256, 7)), "ncclAllReduce: invalid argument")
	})
	run("a dead rank ends the opening", 0, func(t *testing.T) {
		_, err := library.open(bereft, lonelyRank, short)
		testkit.Fails(t, err, "rank 2 has ended")
	})
	run("a dead rank ends the wait", 0, func(t *testing.T) {
		for _, count := range []int{neverLaunched, neverEnds} {
			c := open(t)
			testkit.Fails(t, c.AllReduce(bereft, listAt(256, count)), "rank 2 has ended")
			testkit.Fails(t, c.AllReduce(t.Context(), listAt(256, sound)), "earlier failure")
			testkit.Check(t, c.Close())
		}
	})
	run("a broken network ends the wait", 0, func(t *testing.T) {
		testkit.Fails(t, open(t).AllReduce(t.Context(), listAt(256, cutOff)), "between the GPUs: system error")
	})
	run("a call that blocks is left behind, not aborted", 1, func(t *testing.T) {
		testkit.Fails(t, open(t).AllReduce(bereft, listAt(256, blocks)), "rank 2 has ended")
		library("unblock")
	})
}

func TestAMissingLibrarySaysWhatToDo(t *testing.T) {
	t.Setenv("TRANSDUCER_NCCL", filepath.Join(t.TempDir(), "libnccl.so.2"))
	_, err := load()
	testkit.Fails(t, err, "TRANSDUCER_NCCL")
}
