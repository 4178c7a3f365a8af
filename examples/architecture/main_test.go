package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
)

// The example is built as a module of its own, to which ours shows only its exported names.
func TestLearnsFromAnotherModule(t *testing.T) {
	const module = "github.com/transducer/transducer"
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("needs the go command")
	}
	root, folder := testkit.Must(filepath.Abs("../.."))(t), t.TempDir()
	for _, path := range []string{"main.go", "../../go.mod", "../../go.sum"} {
		testkit.Check(t, os.WriteFile(filepath.Join(folder, filepath.Base(path)), testkit.Must(os.ReadFile(path))(t), 0o600))
	}
	run := func(arguments ...string) string {
		command := exec.CommandContext(t.Context(), "go", arguments...)
		command.Dir, command.Env, command.Stderr = folder, append(os.Environ(), "GOWORK=off"), t.Output()
		return string(testkit.Must(command.Output())(t))
	}
	run("mod", "edit", "-module=example.invalid/other", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	printed := run("run", ".")
	// Without attention the next item is a guess among about 33, for a loss near 3.5.
	words := strings.Fields(printed)
	if last := testkit.Must(strconv.ParseFloat(words[len(words)-1], 64))(t); !(last < 2.5) {
		t.Errorf("the loss stayed high:\n%s", printed)
	}
}
