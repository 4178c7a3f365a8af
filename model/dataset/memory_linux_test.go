package dataset_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

// A limit on the size of files stands for a full disk. The limits stop the chunks, the runs and nothing.
func TestAFullTemporaryFolderIsAnErrorOrTheWholeLog(t *testing.T) {
	if os.Getenv("TRANSDUCER_TEST_ALONE") == "" { // the limit would also stop the log that go test keeps of this process
		alone := exec.Command(testkit.Must(os.Executable())(t), "-test.v", "-test.run=^"+t.Name()+"$")
		alone.Env = append(os.Environ(), "TRANSDUCER_TEST_ALONE=1")
		if output, err := alone.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS")) {
			t.Errorf("%v: %s", err, output)
		}
		return
	}
	var usual syscall.Rlimit
	testkit.Check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	paths, options := write(t, shuffledLog(rand.New(rand.NewPCG(5, 6)), 30_000, 1)), everyColumn
	want := outcome(dataset.Read(t.Context(), paths, options))
	options.Memory = 1
	for limit, fits := range map[uint64]bool{1 << 10: false, 1 << 20: false, 1 << 22: true} {
		testkit.Check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: usual.Max}))
		log, err := dataset.Read(t.Context(), paths, options)
		testkit.Check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
		if fits && outcome(log, err) != want || !fits && !errors.Is(err, syscall.EFBIG) {
			t.Errorf("with files of %d bytes: %v", limit, err)
		}
		log.Close()
	}
}
