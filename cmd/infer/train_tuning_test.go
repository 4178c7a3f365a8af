package main

import (
	"context"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
)

func TestANightlyRefresh(t *testing.T) {
	const header = "wer,was,wann,name\n"
	past := writeFile(t, "past.csv", strings.ReplaceAll(strings.Replace(basketLog("wer,was,wann"), "\n", ",name\n", 1), ":00\n", ":00,Old\n"))
	today := writeFile(t, "today.csv", header+"u1,fresh,2024-01-03 00:30,Fresh\nu2,fresh,2024-01-03 10:00,Fresh\nu2,i3,2024-01-03 11:00,Old\n")
	path, _ := trainTiny(t, "--user", "wer", "--item", "was", "--time", "wann", "--label", "name", "--timezone", "Asia/Tokyo", "--holdout", "none", "--seen", "keep", past)
	old := inspect(t, path)
	contains(t, call(t, exitSuccess, "", "eval", "--model", path, "--holdout", "2024-01-03", past, today).out, "3 targets")

	tune := []string{"train", "--device", "cpu", "--from", path, past, today, "--out"}
	contains(t, call(t, exitSuccess, "", append(tune, path+"2", "--since", "2024-01-03")...).err, "on 3 events since 2024-01-02T15:00:00Z")
	got := call(t, exitSuccess, "", append(tune, path, "--retire", writeFile(t, "gone.txt", "\ufeffi4\r\ni5 \r\ni99\r\n"))...)
	contains(t, got.err, "on 3 events", "12 kept, 1 new, 2 retired", `"i99"`, "epoch 2/2")
	if now := inspect(t, path); now.Provenance.From != old.ID || now.Provenance.Holdout != "none" || now.Config.Dim != old.Config.Dim || got.out != "" {
		t.Errorf("%+v, and %q on stdout", now, got.out)
	}
	replies := call(t, exitSuccess, `{"history":["i4"],"top":50}`, "recommend", "--model", path).out
	if contains(t, replies, `"item":"fresh","label":"Fresh"`); strings.Count(replies, "score") != 11 || strings.Contains(replies, "i4") {
		t.Errorf("two of 13 items are retired: %s", replies)
	}
	contains(t, call(t, exitFailure, "", "eval", "--model", path, "--holdout", "2024-01-03", past, today).err, "trained")
	contains(t, call(t, exitFailure, "", append(tune, path)...).err, "nothing new")

	revive := []string{path, "--revive", writeFile(t, "back.txt", "i4\n"), "--metrics", path + ".jsonl", "--plot", path + ".svg"}
	contains(t, call(t, exitSuccess, "", append(tune, revive...)...).err, "on 0 events", "13 kept, 0 new, 1 retired")
	_, oldItems, _ := strings.Cut(replies, `"items"`)
	revived := call(t, exitSuccess, `{"history":["i4"],"top":50,"exclude":["i4"]}`, "recommend", "--model", path).out
	if !strings.HasSuffix(revived, oldItems) {
		t.Errorf("with no new event the scores changed from %s to %s", replies, revived)
	}
}

func TestWrongCallsOfTrain(t *testing.T) {
	out, log := filepath.Join(t.TempDir(), "m.model"), writeFile(t, "log.csv", readFile(t, shopLog))
	for says, flags := range map[string][]string{
		"need --from":                   {"--since", "2024-01-01"},
		"--preset does not go":          {"--from", shopModel, "--preset", "hstu"},
		"--since:":                      {"--from", shopModel, "--since", "yesterday"},
		"--dim: the model has":          {"--from", shopModel, "--dim", "9"},
		"--freeze:":                     {"--from", shopModel, "--since", "all", "--freeze", "head"},
		"--schedule:":                   {"--schedule", "step"},
		"--table-rate:":                 {"--table-rate", "11"},
		"needs --patience":              {"--preset", "hstu", "--refit"},
		"nor a number of steps":         {"--checkpoint-every", "often"},
		".png, .svg or .pdf":            {"--plot", "loss.txt"},
		"--metrics " + log + " is a":    {"--metrics", log},
		"--checkpoint " + out + " is a": {"--checkpoint", out},
	} {
		contains(t, call(t, exitWrongCall, "", slices.Concat([]string{"train", "--out", out, log}, flags)...).err, says)
	}
	other := writeFile(t, "other.csv", "user,item\n")
	for _, flag := range []string{"--metrics", "--checkpoint"} {
		contains(t, call(t, exitFailure, "", "train", "--out", out, flag, other, log).err, "left as it is")
	}
}

func TestResumingAFineTuningTakesItsFlagsFromTheCheckpoint(t *testing.T) {
	out := filepath.Join(t.TempDir(), "m.model")
	short := []string{"train", "--device", "cpu", "--out", out, shopLog}
	whole := slices.Concat(short, []string{"--from", shopModel, "--since", "all", "--freeze", "blocks", "--epochs", "1", "--batch", "200"})
	call(t, exitSuccess, "", whole...)
	want := readFile(t, out)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if status := run(&cancelledLater{Context: ctx, cancel: cancel, path: out + ".jsonl"}, append(whole, "--metrics", out+".jsonl"), &console{out: &strings.Builder{}, err: &strings.Builder{}}); status != exitFailure {
		t.Fatalf("exit status %d", status)
	}
	contains(t, call(t, exitFailure, "", append(whole, "--resume", "--freeze", "items")...).err, "another --since")
	contains(t, call(t, exitFailure, "", append(short, "--resume", "--from", shopModelFP8)...).err, "not of a run from model")
	contains(t, call(t, exitWrongCall, "", append(short, "--resume", "--seed", "5")...).err, "--seed: the checkpoint has")
	contains(t, call(t, exitSuccess, "", append(short, "--resume")...).err, "after step 2")
	if readFile(t, out) != want {
		t.Error("the resumed run gives another model")
	}
}

// cancelledLater is cancelled once a file has content.
type cancelledLater struct {
	context.Context
	cancel context.CancelFunc
	path   string
}

func (c *cancelledLater) Err() error {
	if info, err := os.Stat(c.path); err == nil && info.Size() > 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestMetricsAndPlots(t *testing.T) {
	base := filepath.Join(t.TempDir(), "run")
	flags := []string{"--metrics", base + ".jsonl", "--epochs", "3", "--patience", "3", "--refit", "--clip", "1", "--warmup", "2", shopLog, "--plot"}
	_, got := trainTiny(t, append(flags, base+".svg")...)
	contains(t, got.err, "was the best on the validation events: hr@10", "refit epoch")
	contains(t, readFile(t, base+".svg"), "Training loss", "ndcg@10", "refit")

	trainTiny(t, append(flags, base+".PNG")...)
	testkit.Must(png.Decode(strings.NewReader(readFile(t, base+".PNG"))))(t)
	lines := decodeLines[metricsLine](t, readFile(t, base+".jsonl"))
	first, sixth, last := lines[0], lines[5], lines[len(lines)-1]
	if first.Rate != 0.0005 || first.Norm == 0 || first.Time.IsZero() || !sixth.EndsEpoch || sixth.Validation["hr@10"] == 0 || !last.Refit || last.Step != len(lines) {
		t.Errorf("%+v\n%+v\n%+v", first, sixth, last)
	}
}

func TestCuttingAMetricsLog(t *testing.T) {
	const two = "{\"step\":1}\n{\"step\":2}\n"
	for _, rest := range []string{"", "{\"step\":3}\n{\"step\":4}\n", `{"step":3,"lo`} {
		path := writeFile(t, "m.jsonl", two+rest)
		if testkit.Check(t, cutMetrics(path, 2)); readFile(t, path) != two {
			t.Errorf("of %q, %q is left", two+rest, readFile(t, path))
		}
	}
}
