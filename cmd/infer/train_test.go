package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/train"
)

var tinyShape = []string{"train", "--device", "cpu", "--dim", "8", "--blocks", "1", "--max-len", "6", "--negatives", "4", "--epochs", "1"}

// tinyTraining has the paper's settings, and suits a new model alone.
var tinyTraining = slices.Concat(tinyShape, []string{"--preset", "hstu", "--holdout", "last", "--seen", "drop"})

func trainTiny(t *testing.T, args ...string) (path string, got result) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "tiny.model")
	return path, call(t, exitSuccess, "", slices.Concat(tinyTraining, []string{"--out", path}, args)...)
}

type metrics struct {
	HR10   float64 `json:"hr@10"`
	NDCG10 float64 `json:"ndcg@10"`
	MRR    float64
}

type report struct {
	Protocol              string
	Users, Targets, Items int
	metrics
	Baselines map[string]metrics
}

func evalReport(t *testing.T, modelPath string, args ...string) report {
	t.Helper()
	got := call(t, exitSuccess, "", append([]string{"eval", "--json", "--device", "cpu", "--model", modelPath}, args...)...)
	return decodeLines[report](t, got.out)[0]
}

func inspect(t *testing.T, path string) inspection {
	t.Helper()
	return decodeLines[inspection](t, call(t, exitSuccess, "", "inspect", "--json", path).out)[0]
}

func TestEvalAgreesWithTrain(t *testing.T) {
	path, got := trainTiny(t, "--label", "name", shopLog)
	contains(t, got.err, `columns: user "customer", item "product", label "name"`, "epoch 1/1, loss", "tokens/s", "wrote "+path)
	r := evalReport(t, path, shopLog)
	if r.Protocol == "" || r.Users != 700 || r.Targets != 700 || r.Items != 120 || len(r.Baselines) != 4 || r.Baselines["popular"].MRR == 0 {
		t.Errorf("report: %+v", r)
	}
	contains(t, got.out, fmt.Sprintf("%.4f", r.HR10), fmt.Sprintf("%.4f", r.Baselines["popular"].NDCG10))
	if table := call(t, exitSuccess, "", "eval", "--device", "cpu", "--model", path, shopLog).out; table != got.out {
		t.Errorf("eval printed\n%s\nand train\n%s", table, got.out)
	}
}

// basketLog has 30 users who each buy two baskets of two items, and one who buys once.
func basketLog(header string) string {
	log := header + "\nrare,i0,2024-01-01 08:00\n"
	for user := range 30 {
		for event := range 4 {
			log += fmt.Sprintf("u%d,i%d,2024-01-0%d 12:00\n", user, (user+event)%12, 1+event/2)
		}
	}
	return log
}

func TestEvalReadsALogAsTrainDid(t *testing.T) {
	log := writeFile(t, "log.csv", basketLog("wer,was,wann"))
	path, _ := trainTiny(t, "--user", "wer", "--item", "2", "--time", "wann", "--timezone", "Asia/Tokyo", "--min-events", "2", "--holdout", "last-time", log)
	got := call(t, exitSuccess, "", "eval", "--model", path, log)
	contains(t, got.err, "2024-01-02 03:00:00 UTC", "dropped 1 user")
	contains(t, got.out, "30 users, 60 targets")
	contains(t, call(t, exitSuccess, "", "eval", "--model", path, "--min-events", "0", log).err, "of 31 users")
}

func TestABasketIsWarnedOfOnce(t *testing.T) {
	log := writeFile(t, "log.csv", basketLog("user,item,time"))
	path, got := trainTiny(t, log)
	for _, stderr := range []string{got.err, call(t, exitSuccess, "", "eval", "--model", path, log).err} {
		if strings.Count(stderr, "--holdout last-time") != 1 {
			t.Errorf("stderr:\n%s", stderr)
		}
	}
}

func TestEvalRefusesWhatWasTrainedOn(t *testing.T) {
	path, got := trainTiny(t, "--holdout", "none", shopLog)
	if got.out != "" {
		t.Errorf("train without a hold-out printed %s", got.out)
	}
	contains(t, call(t, exitFailure, "", "eval", "--model", path, shopLog).err, "trained")
	if r := evalReport(t, path, "--allow-trained", shopLog); r.Targets != 700 {
		t.Errorf("report: %+v", r)
	}
}

func TestTheOrderOfLogsDoesNotChangeTheModel(t *testing.T) {
	lines := strings.SplitAfter(readFile(t, shopLog), "\n")
	first := writeFile(t, "day1.csv", strings.Join(lines[:600], ""))
	second := writeFile(t, "day2.csv", lines[0]+strings.Join(lines[600:1200], ""))
	forwards, _ := trainTiny(t, first, second)
	backwards, _ := trainTiny(t, second, first)
	if a, b := inspect(t, forwards).ID, inspect(t, backwards).ID; a != b {
		t.Errorf("models %s and %s", a, b)
	}
}

func TestFlagsOverrideTheConfigFileAndItThePreset(t *testing.T) {
	config := writeFile(t, "config.json", "\ufeff{\"dim\": 64, \"heads\": 2,\r\n\"dropout\": 0.5, \"seed\": 7}")
	path, _ := trainTiny(t, "--config", config, "--dropout", "0", "--seen", "keep", "--plain", shopLog)
	about := inspect(t, path)
	if c := about.Config; c.Dim != 8 || c.Heads != 2 || c.Dropout != 0 || c.Seed != 7 || c.Batch != 128 {
		t.Errorf("config: %+v", c)
	}
	if about.Compressed || about.Provenance.Seen != model.SeenKeep {
		t.Errorf("compressed %v, seen %q", about.Compressed, about.Provenance.Seen)
	}
}

func TestBadConfigFiles(t *testing.T) {
	for content, want := range map[string]string{
		"{\n\"dim\": 8,\n}":  "line 3: not JSON",
		"dim: 8":             "line 1: not JSON",
		"{\n\"dim\": \"8\"}": "line 2: dim must be a whole number",
		`{"dimension": 8}`:   `unknown field "dimension"; the settings are architecture, dim,`,
		`[]`:                 "one object",
		`{"batch": -1}`:      "batch",
	} {
		got := call(t, exitFailure, "", "train", "--out", filepath.Join(t.TempDir(), "m"), "--config", writeFile(t, "config.json", content), shopLog)
		contains(t, got.err, "config.json", want)
	}
}

func TestTrainingInFP8(t *testing.T) {
	narrow, got := trainTiny(t, "--precision", "fp8", shopLog)
	contains(t, got.err, "--force-fp8")
	contains(t, call(t, exitSuccess, "", "inspect", narrow).out, "blocks.0.uvqk, blocks.0.output (bf16 on a GPU)")
	forced, _ := trainTiny(t, "--force-fp8", shopLog)
	if about := inspect(t, forced); len(about.FP8Layers) != 2 || len(about.WideLayers) != 0 {
		t.Errorf("FP8 layers %q, others %q", about.FP8Layers, about.WideLayers)
	}
}

func TestABadOutIsFoundBeforeTheLogIsRead(t *testing.T) {
	log := writeFile(t, "day1.csv", "user,item\nu,a\n")
	for out, want := range map[string]string{
		filepath.Join(t.TempDir(), "missing", "m.model"): "cannot be written",
		t.TempDir(): "is a folder",
		log:         "is not a model",
	} {
		contains(t, call(t, exitFailure, "", "train", "--out", out, "missing.csv").err, want)
	}
	if readFile(t, log) != "user,item\nu,a\n" {
		t.Error("the log was changed")
	}
}

// tripwire cancels when a given text is written to it.
type tripwire struct {
	bytes.Buffer
	text   string
	cancel context.CancelFunc
}

func (w *tripwire) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(w.text)) {
		w.cancel()
	}
	return w.Buffer.Write(p)
}

func TestAnInterruptLeavesTheOldModelOrTheFinishedOne(t *testing.T) {
	old := readFile(t, shopModel)
	for stage, finished := range map[string]bool{"training hstu": false, "took": true} {
		path := writeFile(t, "old.model", old)
		ctx, cancel := context.WithCancel(t.Context())
		stderr := &tripwire{text: stage, cancel: cancel}
		status := run(ctx, slices.Concat(tinyTraining, []string{"--out", path, shopLog}), &console{out: stderr, err: stderr})
		cancel()
		contains(t, stderr.String(), "interrupted")
		files, err := os.ReadDir(filepath.Dir(path))
		if inspect(t, path); status != exitFailure || (readFile(t, path) != old) != finished || err != nil || len(files) != 1 {
			t.Errorf("at %q: exit status %d, files %v, %v", stage, status, files, err)
		}
	}
}

func TestLogsThatCannotBeTrainedOn(t *testing.T) {
	for content, want := range map[string]string{
		"user,item,time\nu,a,1\nu,b,soon\n": `log.csv: line 3: column "time": "soon"`,
		"user,item\nu,a\nv,b\n":             "events",
	} {
		out := filepath.Join(t.TempDir(), "m.model")
		contains(t, call(t, exitFailure, "", "train", "--preset", "hstu", "--out", out, writeFile(t, "log.csv", content)).err, want)
		if _, err := os.Stat(out); err == nil {
			t.Error("a model was written")
		}
	}
}

func TestProgress(t *testing.T) {
	for terminal, want := range map[bool]string{false: "left\n", true: "25% |"} {
		var stderr bytes.Buffer
		m := newMeter(&console{err: &stderr})
		now := m.start
		m.terminal, m.now = terminal, func() time.Time { return now }
		for step := 1; step <= 10; step++ {
			now = now.Add(time.Second)
			m.update(train.Progress{Epoch: 1, Epochs: 4, Step: step, Steps: 40, EpochLoss: 2.5, Tokens: 300})
		}
		contains(t, stderr.String(), "epoch 1/4, loss 2.500, 300 tokens/s, 30s left", want)
		if !terminal && (strings.Count(stderr.String(), "\n") != 1 || strings.ContainsAny(stderr.String(), "\r\x1b")) {
			t.Errorf("a log file would hold %q", stderr.String())
		}
	}
}
