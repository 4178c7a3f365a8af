package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	shopLog      = "../../testdata/shop.csv"
	shopRequests = "../../testdata/requests.jsonl"
	shopModel    = "../../testdata/shop.model"
	shopModelFP8 = "../../testdata/shop-fp8.model"
)

type result struct {
	status   int
	out, err string
}

func callWith(ctx context.Context, input io.Reader, args ...string) result {
	var out, err bytes.Buffer
	status := run(ctx, args, &console{in: input, out: &out, err: &err})
	return result{status, out.String(), err.String()}
}

// call runs the command in process and checks its exit status.
func call(t *testing.T, wantStatus int, input string, args ...string) result {
	t.Helper()
	got := callWith(t.Context(), strings.NewReader(input), args...)
	if got.status != wantStatus || strings.Contains(got.err, "internal error") {
		t.Fatalf("infer %s: exit status %d, want %d\n%s", strings.Join(args, " "), got.status, wantStatus, got.err)
	}
	return got
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func decodeLines[T any](t *testing.T, text string) []T {
	t.Helper()
	var values []T
	for line := range strings.Lines(text) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		values = append(values, value)
	}
	return values
}

func TestHelp(t *testing.T) {
	for _, command := range []string{"demo", "train", "eval", "recommend", "import", "convert", "inspect", "bench", "devices"} {
		contains(t, call(t, exitSuccess, "", "--help").out, command)
		contains(t, call(t, exitSuccess, "", command, "--help").out, "Usage: infer "+command)
	}
	contains(t, call(t, exitSuccess, "", "help", "train").out, "--max-len")
	contains(t, call(t, exitWrongCall, "").err, "Usage: infer")
}

func TestWrongCallsExitWithTwo(t *testing.T) {
	out := filepath.Join(t.TempDir(), "m.model")
	train := func(flags ...string) []string { return append([]string{"train", "--out", out, shopLog}, flags...) }
	for want, args := range map[string][]string{
		`did you mean "train"`:    {"trian"},
		"See: infer train --help": {"train", shopLog},
		"hstu-large":              train("--preset", "huge"),
		"--max-len":               train("--max-len", "0"),
		"--dropout":               train("--dropout", "1.5"),
		"--rate":                  train("--rate", "NaN"),
		"--epochs":                train("--epochs", "many"),
		"--holdout":               train("--holdout", "first"),
		"--timezone":              train("--timezone", "Mars"),
		"--min-events":            train("--min-events=-1"),
		"--seen":                  train("--seen", "maybe"),
		"--force-fp8":             train("--force-fp8", "--precision", "f32"),
		"cuda:N":                  train("--device", "gpu"),
		"nothing to evaluate":     {"eval", "--model", shopModel, "--holdout", "none", shopLog},
		"--top":                   {"recommend", "--model", shopModel, "--top", "0"},
		"--heads":                 {"import", "--out", out, "checkpoint.pt"},
		"--dtype":                 {"convert", "--model", shopModel, "--out", out, "--dtype", "int4"},
		"--dot":                   {"inspect", "--json", "--dot", shopModel},
	} {
		got := call(t, exitWrongCall, "", args...)
		if contains(t, got.err, want); got.out != "" {
			t.Errorf("%q wrote to stdout: %s", args, got.out)
		}
	}
}

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("broken") }

func TestAPanicBecomesAMessage(t *testing.T) {
	var stderr bytes.Buffer
	if status := run(t.Context(), []string{"inspect", "--json", shopModel}, &console{out: panickingWriter{}, err: &stderr}); status != exitFailure {
		t.Errorf("exit status %d", status)
	}
	contains(t, stderr.String(), "internal error", "broken")
}

func TestDevices(t *testing.T) {
	contains(t, call(t, exitSuccess, "", "devices").out, "cpu", "f32")
	contains(t, call(t, exitSuccess, "", "recommend", "--model", shopModel, shopRequests).err, "using ")
	if got := call(t, exitSuccess, "", "recommend", "--model", shopModel, "--device", "cpu", shopRequests); got.err != "" {
		t.Errorf("a named device was announced: %s", got.err)
	}
	if got := call(t, exitFailure, "", "recommend", "--model", shopModel, "--device", "cuda:99", shopRequests); got.out != "" {
		t.Errorf("cuda fell back: %s", got.out)
	}
}

func TestDemo(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "demo")
	got := call(t, exitSuccess, "", "demo", "--device", "cpu", "--keep", folder)
	contains(t, got.out, "HR@10", "popular", "After Coffee beans, then Hand grinder", "Paper filters")
	if strings.Contains(got.err, "warning") {
		t.Errorf("the demo warns:\n%s", got.err)
	}
	kept := filepath.Join(folder, demoModelFile)
	contains(t, call(t, exitSuccess, "", "recommend", "--device", "cpu", "--model", kept, filepath.Join(folder, demoRequestsFile)).out, "visitor-4", "Bread flour")
	r := evalReport(t, kept, filepath.Join(folder, demoLogFile))
	for _, name := range []string{"popular", "recent", "trending", "repeat"} {
		if rule := r.Baselines[name]; rule.HR10 == 0 || r.HR10 < 1.3*rule.HR10 || r.NDCG10 < 1.2*rule.NDCG10 {
			t.Errorf("the demo's model is not well above %s: %+v", name, r)
		}
	}
	contains(t, call(t, exitFailure, "", "demo", "--keep", folder).err, "already exists")
}
