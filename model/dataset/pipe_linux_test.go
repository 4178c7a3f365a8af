package dataset_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

func TestCancellingEndsTheWaitForASilentPipe(t *testing.T) {
	out, in, err := os.Pipe()
	testkit.Check(t, err)
	defer func() { _, _ = out.Close(), in.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		// More than a pipe holds, so reading has begun when the write returns.
		_, _ = fmt.Fprintf(in, "user,item\nu,%1000000s", "")
		cancel()
	}()
	if _, err := dataset.Read(ctx, []string{fmt.Sprint("/dev/fd/", out.Fd())}, dataset.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestABadRowEndsTheReadOfAPipeThatStaysOpen(t *testing.T) {
	out, in, err := os.Pipe()
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, errors.Join(in.Close(), out.Close())) })
	rows := strings.Repeat("u,a\n", 100)
	testkit.Must(in.WriteString("user,item\n" + rows + "u,a,b\n" + rows))(t)
	if _, err := dataset.ReadOn(t.Context(), []string{fmt.Sprint("/dev/fd/", out.Fd())}, dataset.Options{}, 2, 256); err == nil || !strings.Contains(err.Error(), "line 102: 3 cells") {
		t.Error(err)
	}
}
