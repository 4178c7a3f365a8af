//go:build !race

package stacks

import (
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"
)

// The limit holds these threads with stacks of 2 MiB, and not with the usual 8.
func TestManyThreadsFitInALimitOnData(t *testing.T) {
	const threads = 100
	if os.Getenv("STACKS_LIMITED") == "" {
		command := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -d 655360 && STACKS_LIMITED=1 exec "$0" -test.run "$1"`, os.Args[0], t.Name())
		if out, err := command.CombinedOutput(); err != nil {
			t.Errorf("%v: %.500s", err, out)
		}
		return
	}
	var started sync.WaitGroup
	started.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			started.Done()
			<-t.Context().Done()
		}()
	}
	started.Wait()
}
