package main

import (
	"path/filepath"
	"slices"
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
	contains(t, got.err, `dropped nothing: it has ids such as "101", and the log such as "0101"`)
}

func TestInspectShowsHowTheLogWasRead(t *testing.T) {
	out, drop := filepath.Join(t.TempDir(), "m.model"), writeFile(t, "drop", "0101\n0102\n0103\n0104\n0105\n0106\n0107\n")
	call(t, exitSuccess, "", slices.Concat(tinyTraining, []string{"--out", out, "--epochs", "1", "--where", "product>0", "--drop-items", drop, shopLog})...)
	contains(t, call(t, exitSuccess, "", "inspect", out).out, `"product>0"`, `"0105","and 2 more"]`)
}
