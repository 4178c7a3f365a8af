//go:build unix

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
)

const tutorialAddress = "http://127.0.0.1:8080"

var (
	// A step is some commands with their output below them, or output alone, which is the server's.
	tutorialStep = regexp.MustCompile("(?ms)^(?:```sh\n(.*?)^```\n)?```text\n(.*?)^```$")
	// What depends on the weights, and so on the processor's rounding.
	unstableOutput = regexp.MustCompile(`\b[0-9a-f]{8}\b|[-+]?\d+\.\d+|\d+ KiB|"item":"\d+","label":"[^"]+"|"history":[-\d.e]+|` +
		`better$|no clear difference$|worse, but not surely.*`)
	reportRow = regexp.MustCompile(`(?m)^(?:model|popular|recent|trending|repeat) +(0\.\d+) `)
	modelID   = regexp.MustCompile(`(?:wrote live.model: model |serving model |"model":")([0-9a-f]{8})`)
)

// showsOutput reports whether a page's output is the real one, but for its unstable parts and the lines that "..." stands for.
func showsOutput(shown, got string) bool {
	stable := func(line string) string { return unstableOutput.ReplaceAllString(strings.TrimSpace(line), "?") + "\n" }
	var pattern, text strings.Builder
	for line := range strings.Lines(shown) {
		if line == "...\n" {
			pattern.WriteString(`(?:.*\n)*`)
		} else {
			pattern.WriteString(regexp.QuoteMeta(stable(line)))
		}
	}
	for line := range strings.Lines(got) {
		text.WriteString(stable(line))
	}
	return regexp.MustCompile("^" + pattern.String() + "$").MatchString(text.String())
}

// tutorialShell returns what makes a shell in an empty folder, where infer is this binary and sees no GPU.
func tutorialShell(t *testing.T) func(script string) *exec.Cmd {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("the tutorial needs curl")
	}
	bin, folder := t.TempDir(), t.TempDir()
	wrapper := fmt.Sprintf("#!/bin/sh\nexport %s=\"$(printf '%%s\\n' \"$@\")\"\nexec \"$TEST_BINARY\" '-test.run=^TestAsAProcess$'\n", argsVariable)
	testkit.Check(t, os.WriteFile(filepath.Join(bin, "infer"), []byte(wrapper), 0o700))
	environment := append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "TEST_BINARY="+testkit.Must(os.Executable())(t), "CUDA_VISIBLE_DEVICES=", "no_proxy=*")
	return func(script string) *exec.Cmd {
		shell := exec.Command("sh", "-ec", script)
		shell.Dir, shell.Env = folder, environment
		return shell
	}
}

// startTutorialServer returns a function that reads the server's notes up to the next one that names its model.
func startTutorialServer(t *testing.T, server *exec.Cmd) func() string {
	notes, stderr, err := os.Pipe()
	testkit.Check(t, err)
	testkit.CloseLater(t, notes)
	server.Stderr = stderr
	testkit.Check(t, server.Start())
	testkit.Check(t, stderr.Close())
	t.Cleanup(func() {
		testkit.Check(t, server.Process.Signal(syscall.SIGINT))
		testkit.Check(t, server.Wait())
	})
	lines := bufio.NewScanner(notes)
	return func() (said string) {
		testkit.Check(t, notes.SetReadDeadline(time.Now().Add(time.Minute)))
		for !modelID.MatchString(said) && lines.Scan() {
			said += lines.Text() + "\n"
		}
		return said
	}
}

func TestTutorial(t *testing.T) {
	page, shell := readFile(t, "../../docs/tutorial.md"), tutorialShell(t)
	steps := tutorialStep.FindAllStringSubmatch(page, -1)
	if len(steps) == 0 || strings.Count(page, "```sh") != strings.Count(page, "```\n```text") {
		t.Fatalf("found %d steps: each block of commands needs its output right below it", len(steps))
	}
	var serverNotes func() string
	address, written := "", []string{}
	for _, step := range steps {
		var got string
		switch script := step[1]; {
		case script == "":
			got = serverNotes()
		case strings.HasPrefix(script, "infer serve"):
			serverNotes = startTutorialServer(t, shell("exec "+strings.TrimSpace(script)+" --listen 127.0.0.1:0"))
			got = serverNotes()
			address = regexp.MustCompile(`http://\S+`).FindString(got)
			got = strings.Replace(got, address, tutorialAddress, 1)
		default:
			output, err := shell(strings.ReplaceAll(script, tutorialAddress, address)).CombinedOutput()
			if got = string(output); err != nil {
				t.Fatalf("%s%v\n%s", script, err, got)
			}
		}
		if !showsOutput(step[2], got) || strings.Contains(got, "warning") {
			t.Fatalf("%sgives:\n%sbut the page shows:\n%s", step[1], got, step[2])
		}
		if id := modelID.FindStringSubmatch(got); id != nil && strings.HasPrefix(id[0], "wrote") {
			written = append(written, id[1])
		} else if id != nil && id[1] != written[len(written)-1] {
			t.Errorf("%sis answered by model %s, and the models written are %s", step[1], id[1], written)
		}
		var hits []float64
		for _, row := range reportRow.FindAllStringSubmatch(got, 5) {
			hits = append(hits, testkit.Must(strconv.ParseFloat(row[1], 64))(t))
		}
		if hits != nil && hits[0] <= slices.Max(hits[1:]) {
			t.Errorf("%sdoes not beat the rules:\n%s", step[1], got)
		}
	}
	if len(slices.Compact(written)) != 3 {
		t.Errorf("the models written are %s, want a first, a refreshed one and one with a catalogue", written)
	}
}

func TestTutorialCheckFindsFaults(t *testing.T) {
	const got = "read 12 events\nloss 0.25\nwrote model 0a1b2c3d\n"
	for shown, want := range map[string]bool{
		"read 12 events\n...\nwrote model ffff0000\n": true,
		"...\nloss 0.31\n...\n":                       true,
		"read 13 events\n...\n":                       false,
		"read 12 events\nwrote model 0a1b2c3d\n":      false,
		"...\nloss 0.25\n":                            false,
	} {
		if showsOutput(shown, got) != want {
			t.Errorf("%q matches: %t", shown, !want)
		}
	}
}
