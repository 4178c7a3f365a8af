package main

import (
	"path/filepath"
	"testing"
)

func TestAnEmptyFileNameIsAWrongCall(t *testing.T) {
	out := filepath.Join(t.TempDir(), "m.model")
	for flag, args := range map[string][]string{
		"--token-file": {"serve", "--model", "missing.model"},
		"--allow":      {"recommend", "--model", shopModel},
		"--from":       {"train", "--out", out, "missing.csv"},
		"--retire":     {"train", "--from", shopModel, "--out", out, "missing.csv"},
		"--against":    {"eval", "--model", shopModel, shopLog},
		"--items":      {"import", "--heads", "1", "--out", out, "missing.pt"},
		"--out":        {"convert", "--model", shopModel},
	} {
		contains(t, call(t, exitWrongCall, "", append(args, flag, "")...).err, flag+" is empty", "See: infer "+args[0])
	}
	call(t, exitSuccess, "", "histories", "--drop-items", "", shopLog)
}

func TestADropListThatMatchesNothingIsWarnedOf(t *testing.T) {
	got := call(t, exitSuccess, "", "histories", "--drop-items", writeFile(t, "drop", "101\n"), shopLog)
	contains(t, got.err, `--drop-items has 1 id that the log does not: "101"; the log has ids such as "0201"`)
}
