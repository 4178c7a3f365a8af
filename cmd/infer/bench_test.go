package main

import (
	"encoding/json"
	"strings"
	"testing"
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
