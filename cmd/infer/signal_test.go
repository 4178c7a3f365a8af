//go:build unix

package main

import (
	"net"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
)

// startSlowToStop starts a process that takes the given time to end after a signal.
func startSlowToStop(t *testing.T, delay string) *exec.Cmd {
	free := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	testkit.Check(t, free.Close())
	process, _ := startProcess(t, nil, "serve", "--device", "cpu", "--model", shopModel, "--listen", free.Addr().String(), "--drain-delay", delay)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if connection, err := net.Dial("tcp", free.Addr().String()); err == nil {
			testkit.Check(t, connection.Close())
			return process
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestTwoSignalsTogetherAreOneRequestToStop(t *testing.T) {
	process := startSlowToStop(t, "200ms")
	testkit.Check(t, process.Process.Signal(syscall.SIGTERM))
	time.Sleep(20 * time.Millisecond) // or the system merges them
	testkit.Check(t, process.Process.Signal(syscall.SIGTERM))
	testkit.Check(t, process.Wait())
}

func TestALaterSignalEndsTheProcess(t *testing.T) {
	process := startSlowToStop(t, "1m")
	go func() {
		for process.Process.Signal(syscall.SIGTERM) == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}()
	if err := process.Wait(); process.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("it ended with %v", err)
	}
}
