package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestInspectShowsHowTheLogWasRead(t *testing.T) {
	out, drop := filepath.Join(t.TempDir(), "m.model"), writeFile(t, "drop", "0101\n0102\n0103\n0104\n0105\n0106\n0107\n")
	call(t, exitSuccess, "", slices.Concat(tinyTraining, []string{"--out", out, "--epochs", "1", "--where", "product>0", "--drop-items", drop, shopLog})...)
	contains(t, call(t, exitSuccess, "", "inspect", out).out, `"product>0"`, `"0105","and 2 more"]`)
}

func TestInspectSendsNoEscapeFromALogToTheTerminal(t *testing.T) {
	const wipe = "\x1b[2J"
	out := filepath.Join(t.TempDir(), "m.model")
	log := writeFile(t, "log", "user,item,event,"+wipe+"\n"+strings.Repeat("u,a,view,x\nu,b,"+wipe+",y\n", 3))
	call(t, exitSuccess, "", "train", "--device", "cpu", "--preset", "ranker", "--dim", "8", "--epochs", "1", "--patience", "0", "--holdout", "none",
		"--action", "event", "--task", "wiped="+wipe, "--context", wipe, "--out", out, log)
	shown := call(t, exitSuccess, "", "inspect", out).out
	if contains(t, shown, `"\x1b[2J", view`); strings.Contains(shown, "\x1b") {
		t.Errorf("got %q", shown)
	}
}
