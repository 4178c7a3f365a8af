//go:build unix

package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
)

const argsVariable = "TRANSDUCER_TEST_ARGS"

// TestAsAProcess is the command itself, for the tests that need a process of its own.
func TestAsAProcess(t *testing.T) {
	args := os.Getenv(argsVariable)
	if args == "" {
		t.Skip("only other tests run it")
	}
	os.Args = append(os.Args[:1], strings.Split(args, "\n")...)
	main()
}

func startProcess(t *testing.T, environment []string, args ...string) (*exec.Cmd, *bytes.Buffer) {
	process, output := exec.CommandContext(t.Context(), testkit.Must(os.Executable())(t), "-test.run=^TestAsAProcess$"), &bytes.Buffer{}
	process.Env = slices.Concat(os.Environ(), environment, []string{argsVariable + "=" + strings.Join(args, "\n")})
	process.Stdout, process.Stderr = output, output
	testkit.Check(t, process.Start())
	return process, output
}

func awaitFile(t *testing.T, path string) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if _, err := os.Stat(path); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func lossesIn(t *testing.T, path string) (losses []float32) {
	t.Helper()
	for i, line := range decodeLines[metricsLine](t, readFile(t, path)) {
		if losses = append(losses, line.Loss); line.Step != i+1 {
			t.Fatalf("line %d of the metrics log is of step %d", i+1, line.Step)
		}
	}
	return losses
}

func TestResumingAfterASignal(t *testing.T) {
	run := func(out string, more ...string) []string {
		return slices.Concat(tinyTraining, []string{"--out", out, "--metrics", out + ".jsonl", "--batch", "4", shopLog}, more)
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		// The first run is too long to finish, and the second sets the length.
		out := filepath.Join(t.TempDir(), "m.model")
		process, output := startProcess(t, nil, run(out, "--epochs", "100000", "--checkpoint-every", "7")...)
		awaitFile(t, out+".checkpoint")
		testkit.Check(t, process.Process.Signal(signal))
		if exit, failed := errors.AsType[*exec.ExitError](process.Wait()); !failed || signal != syscall.SIGKILL && exit.ExitCode() != exitFailure {
			t.Fatalf("%v: %v\n%s", signal, exit, output)
		} else if signal != syscall.SIGKILL {
			contains(t, output.String(), "interrupted", "--resume")
		}
		epochs := fmt.Sprint(2 + strings.Count(readFile(t, out+".jsonl"), "ends_epoch"))
		contains(t, call(t, exitSuccess, "", run(out, "--resume", "--epochs", epochs)...).err, "resuming")

		unbroken := filepath.Join(t.TempDir(), "m.model")
		contains(t, call(t, exitSuccess, "", run(unbroken, "--resume", "--epochs", epochs)...).err, "no checkpoint")
		if readFile(t, out) != readFile(t, unbroken) || !slices.Equal(lossesIn(t, out+".jsonl"), lossesIn(t, unbroken+".jsonl")) {
			t.Errorf("%v: the model or its metrics differ from an unbroken run's", signal)
		}
		if _, err := os.Stat(out + ".checkpoint"); err == nil {
			t.Errorf("%v: the checkpoint is still there", signal)
		}
	}
}

func startRanks(t *testing.T, args func(rank int) []string) (processes []*exec.Cmd, outputs []*bytes.Buffer) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	port := listener.Addr().(*net.TCPAddr).Port
	testkit.Check(t, listener.Close())
	for rank := range 2 {
		environment := fmt.Sprintf("RANK=%d LOCAL_RANK=%[1]d WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=%d", rank, port)
		process, output := startProcess(t, strings.Fields(environment), slices.Concat(tinyTraining, args(rank))...)
		processes, outputs = append(processes, process), append(outputs, output)
	}
	return processes, outputs
}

func TestOnlyRankZeroWrites(t *testing.T) {
	folders := []string{t.TempDir(), t.TempDir()}
	processes, outputs := startRanks(t, func(rank int) []string {
		return []string{"--out", filepath.Join(folders[rank], "m.model"), "--metrics", filepath.Join(folders[rank], "m.jsonl"), "--checkpoint-every", "2", shopLog}
	})
	if err := errors.Join(processes[0].Wait(), processes[1].Wait()); err != nil {
		t.Fatalf("%v\n%s%s", err, outputs[0], outputs[1])
	}
	contains(t, outputs[0].String(), "2 ranks", "wrote", "HR@10")
	if files := testkit.Must(os.ReadDir(folders[1]))(t); len(files) > 0 || outputs[1].Len() > 0 {
		t.Errorf("rank 1 wrote %v, and %q", files, outputs[1])
	}
	alone := filepath.Join(t.TempDir(), "m.jsonl")
	trainTiny(t, "--metrics", alone, shopLog)
	if ofLargest, _ := testkit.Errors(lossesIn(t, filepath.Join(folders[0], "m.jsonl")), lossesIn(t, alone)); !(ofLargest < 1e-4) {
		t.Errorf("the losses of two ranks and of one differ by %.1e", ofLargest)
	}
}

func TestASignalToOneRankEndsBoth(t *testing.T) {
	for signal, says := range map[syscall.Signal]string{syscall.SIGTERM: "interrupted", syscall.SIGKILL: "rank 1"} {
		out := filepath.Join(t.TempDir(), "m.model")
		processes, outputs := startRanks(t, func(int) []string {
			return []string{"--out", out, "--epochs", "100000", "--checkpoint-every", "2", shopLog}
		})
		awaitFile(t, out+".checkpoint")
		testkit.Check(t, processes[1].Process.Signal(signal))
		if first, second := processes[0].Wait(), processes[1].Wait(); first == nil || second == nil {
			t.Errorf("%v: the ranks end with %v and %v", signal, first, second)
		}
		contains(t, outputs[0].String(), says, "--resume")
	}
}
