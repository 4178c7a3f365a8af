package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/cmd/infer/internal/bench"
)

func TestBenchCommand(t *testing.T) {
	call := func(wantStatus int, args ...string) string {
		t.Helper()
		var out, notes strings.Builder
		if status := run(t.Context(), append([]string{"bench", "--device", "cpu"}, args...), &console{out: &out, err: &notes}); status != wantStatus {
			t.Fatalf("bench %v: status %d, want %d\n%s", args, status, wantStatus, &notes)
		}
		return out.String()
	}
	var line struct {
		Case, Pass, Device string
		Micros             float64
	}
	out := call(exitSuccess, "--json", "R1/small")
	if err := json.Unmarshal([]byte(out), &line); err != nil || line.Case != "R1" || line.Pass != "small" || line.Device == "" || line.Micros <= 0 {
		t.Errorf("got %q and %v", out, err)
	}
	if out := call(exitWrongCall, "R1/small", "H0"); out != "" {
		t.Errorf("an unknown case must be refused before anything runs, got %q", out)
	}
}

func TestBenchOfAWholeJob(t *testing.T) {
	passes := func(name string) (passes []string) {
		t.Helper()
		var out, notes strings.Builder
		if status := run(t.Context(), []string{"bench", "--device", "cpu", "--json", name}, &console{out: &out, err: &notes}); status != exitSuccess {
			t.Fatalf("%s: status %d\n%s", name, status, &notes)
		}
		for line := range strings.Lines(out.String()) {
			var m bench.Measurement
			if err := json.Unmarshal([]byte(line), &m); err != nil || m.Micros <= 0 {
				t.Errorf("got %q and %v", line, err)
			}
			passes = append(passes, m.Pass)
		}
		return passes
	}
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	if got := passes("job:12k,1k,1k"); !slices.Equal(got, []string{"read", "epoch", "save", "eval", "recommend"}) {
		t.Errorf("got the passes %v", got)
	}
	if got := passes("job:12k,1k,1k/read"); !slices.Equal(got, []string{"read"}) {
		t.Errorf("got the passes %v", got)
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("the job left %v", left)
	}
}
