package main

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestCommandsAnswerAlikePastMemory(t *testing.T) {
	const spilled = "do not fit in --memory"
	out := filepath.Join(t.TempDir(), "m.model")
	for _, args := range [][]string{
		{"train", "--device", "cpu", "--preset", "hstu", "--dim", "8", "--blocks", "1", "--epochs", "1", "--holdout", "last", "--out", out, shopLog},
		{"eval", "--device", "cpu", "--model", out, "--json", shopLog},
		{"recommend", "--device", "cpu", "--model", out, "--logs", shopLog},
		{"histories", shopLog},
	} {
		want, got := call(t, exitSuccess, "", args...), call(t, exitSuccess, "", append(args, "--memory", "1KiB")...)
		if contains(t, got.err, spilled); got.out != want.out || got.out == "" || strings.Contains(want.err, spilled) {
			t.Errorf("%s gives\n%.500s\nand in memory\n%.500s%s", args[0], got.out, want.out, want.err)
		}
	}
	contains(t, call(t, exitWrongCall, "", "histories", "--memory", "lots", shopLog).err, "--memory", "512MiB")
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	contains(t, call(t, exitFailure, "", "histories", "--memory", "1KiB", shopLog).err, "--memory", "TMPDIR")
}
