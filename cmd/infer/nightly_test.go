package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/train"
)

func TestARunThatDivergesOnItsLastStepsWritesNothing(t *testing.T) {
	out := writeFile(t, "m.model", readFile(t, shopModel))
	flags := "train --device cpu --preset sasrec --max-len 20 --batch 1024 --holdout none --rate 10 --weight-decay 1 --epochs 9"
	contains(t, call(t, exitFailure, "", append(strings.Fields(flags), "--out", out, shopLog)...).err, "diverged", "--rate")
	if readFile(t, out) != readFile(t, shopModel) {
		t.Error("the old model was replaced")
	}
}

func TestEvalTakesTargetsThatWereSplitOffBefore(t *testing.T) {
	const trainLog, testLog = "../../testdata/logs/presplit.train.csv", "../../testdata/logs/presplit.test.csv"
	path, _ := trainTiny(t, "--holdout", "none", trainLog)
	contains(t, call(t, exitSuccess, "", "eval", "--model", path, "--holdout", "last", trainLog, testLog).out, "12 users, 12 targets")
	contains(t, call(t, exitFailure, "", "eval", "--model", path, "--holdout", "last", trainLog).err, "trained on 12 of these 12")
}

func TestTheAdviceUnderAgainstSuitsBothModels(t *testing.T) {
	early, _ := trainTiny(t, "--holdout", "2025-03-01", shopLog)
	late, _ := trainTiny(t, "--holdout", "2025-04-01", shopLog)
	whole, _ := trainTiny(t, "--holdout", "none", shopLog)
	compare := []string{"eval", "--device", "cpu", "--tolerance", "0.9", shopLog, "--model", early, "--against"}
	contains(t, call(t, exitFailure, "", append(compare, late)...).err, "the old model was trained on", "later days with --holdout 2025-04-01")
	call(t, exitSuccess, "", append(compare, late, "--holdout", "2025-04-01")...)
	contains(t, call(t, exitSuccess, "", append(compare, late, "--skip-trained")...).err, "targets are left out")
	if got := call(t, exitFailure, "", append(compare, whole)...); strings.Contains(got.err, "later days") {
		t.Errorf("the log has no day that is new to both: %s", got.err)
	}
}

func TestOneCommandAtATimeWritesAModel(t *testing.T) {
	out := writeFile(t, "m.model", readFile(t, shopModel))
	link := filepath.Join(t.TempDir(), "link")
	testkit.Check(t, os.Symlink(out, link))
	release := testkit.Must((&outFlags{Out: out}).claim(t.Context()))(t)
	for _, args := range [][]string{{"train", "--from", out, "--out", out, shopLog}, {"convert", "--model", out, "--out", link}, {"import", "--heads", "1", "--out", out, "a.pt"}} {
		contains(t, call(t, exitFailure, "", args...).err, "another command is writing")
	}
	release()
	call(t, exitSuccess, "", "convert", "--model", out, "--out", out)
	if files := testkit.Must(os.ReadDir(filepath.Dir(out)))(t); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
}

// interrupted runs train until it has taken a step.
func interrupted(t *testing.T, out string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	testkit.Check(t, os.RemoveAll(out+".jsonl"))
	if got := callWith(&cancelledLater{Context: ctx, cancel: cancel, path: out + ".jsonl"}, nil, append(args, "--metrics", out+".jsonl")...); !strings.Contains(got.err, "interrupted") {
		t.Fatal(got.err)
	}
}

func TestAJobThatAlwaysResumesOutlivesAnInterrupt(t *testing.T) {
	out := filepath.Join(t.TempDir(), "m.model")
	job := slices.Clip(slices.Concat(tinyShape, []string{"--holdout", "none", "--batch", "8", "--out", out, "--resume", shopLog}))
	interrupted(t, out, append(job, "--until", "2025-03-01", "--deterministic")...)
	if c := testkit.Must(train.ReadCheckpoint(out + ".checkpoint"))(t); !c.Deterministic() {
		t.Error("the checkpoint has lost --deterministic")
	}
	contains(t, call(t, exitSuccess, "", job...).err, "--until dropped", "resuming")

	interrupted(t, out, append(job, "--until", "2025-03-01")...)
	contains(t, call(t, exitSuccess, "", append(job, "--until", "2025-04-01")...).err, "the log has grown", "goes on with its weights")

	nightly := slices.Clip(append(job, "--from", out))
	interrupted(t, out, append(nightly, "--until", "2025-04-20")...)
	contains(t, call(t, exitSuccess, "", append(nightly, "--until", "2025-05-01")...).err, "goes on with its weights")
	interrupted(t, out, append(nightly, "--until", "2025-05-20")...)
	retire := writeFile(t, "gone.txt", "0101\n")
	contains(t, call(t, exitSuccess, "", append(nightly, "--until", "2026-01-01", "--retire", retire)...).err, "starts from the beginning", "1 retired")
	contains(t, call(t, exitFailure, "", nightly...).err, "nothing new")
}
