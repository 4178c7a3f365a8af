package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"infer s":                        "score serve similar",
		"infer help rec":                 "recommend",
		"infer com":                      "completion",
		"infer --v":                      "--version",
		"infer serve --max-h":            "--max-history",
		"infer recommend --output ":      "csv jsonl parquet",
		"infer recommend --device=c":     "cpu cuda",
		"infer recommend --model é --to": "--top",
		"infer recommend --model ":       "",
		"infer completion z":             "zsh",
		"infer absent --":                "--help --version",
	} {
		t.Setenv("COMP_LINE", line)
		if got := strings.Join(slices.Sorted(strings.FieldsSeq(call(t, exitSuccess, "", "complete-line", "infer", "--help", "x").out)), " "); got != want {
			t.Errorf("%q gives %q, want %q", line, got, want)
		}
	}
	t.Setenv("COMP_LINE", "infer dev --help")
	t.Setenv("COMP_POINT", "9")
	contains(t, call(t, exitSuccess, "", "complete-line").out, "devices")
	for shell := range completionScripts {
		contains(t, call(t, exitSuccess, "", "completion", shell).out, "infer complete-line")
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, command := range kong.Must(&commands{}, serveDefaults).Model.Children {
		if !command.Hidden && !regexp.MustCompile(`Examples?:(?s:.*)infer\s+`+command.Name).MatchString(call(t, exitSuccess, "", command.Name, "--help").out) {
			t.Errorf("the help of %s has no example", command.Name)
		}
	}
}

func TestVersion(t *testing.T) {
	if got := call(t, exitSuccess, "", "--version").out; !regexp.MustCompile(`^infer \S+ \(go.*\)\n$`).MatchString(got) {
		t.Errorf("got %q", got)
	}
}
