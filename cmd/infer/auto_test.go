package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/cmd/infer/internal/shop"
	"github.com/transducer/transducer/internal/testkit"
)

func demoLog(t *testing.T) string {
	log := "user,item,time\n"
	var text strings.Builder
	for _, event := range shop.Events() {
		fmt.Fprintf(&text, "%s,%s,%d\n", event.User, event.Item, event.Time.Unix())
	}
	return writeFile(t, "log.csv", log+text.String())
}

func TestANightlyJobWithNoFlags(t *testing.T) {
	log, path := demoLog(t), filepath.Join(t.TempDir(), "m.model")
	first := call(t, exitSuccess, "", "train", "--device", "cpu", "--out", path, "--epochs", "6", "--until", "2025-06-20", log)
	contains(t, first.err, "chose seen keep", "chose loss", "has since learnt")
	stored := call(t, exitSuccess, "", "eval", "--model", path, "--until", "2025-06-20", log)
	if contains(t, stored.err, "the report that train stored"); stored.out != first.out || !strings.Contains(first.out, "trending") {
		t.Errorf("eval printed\n%s\nand train\n%s", stored.out, first.out)
	}
	contains(t, call(t, exitFailure, "", "eval", "--model", path, "--until", "2025-06-20", "--cutoffs", "3", log).err, "later days")
	contains(t, call(t, exitSuccess, "", "eval", "--model", path, log).out, "2025-06-21: each distinct user")
	explained := call(t, exitSuccess, `{"history":["0201"],"explain":true}`, "recommend", "--model", path).out
	contains(t, explained, `"terms":{"sequence":`, `"trend":`, `"history":`)

	old, nightly := readFile(t, path), []string{"train", "--device", "cpu", "--from", path, "--out", path, log}
	harmful := slices.Concat(nightly, []string{"--rate", "3", "--epochs", "5"})
	contains(t, call(t, exitRegressed, "", harmful...).err, "neither has learnt", "a regression", "--force")
	for _, holdout := range []string{"2025-06-26", "auto"} {
		contains(t, call(t, exitRegressed, "", append(harmful, "--holdout", holdout)...).err, "a regression")
	}
	if files := testkit.Must(os.ReadDir(filepath.Dir(path)))(t); readFile(t, path) != old || len(files) != 1 {
		t.Errorf("the model was replaced, or the folder has %v", files)
	}
	call(t, exitSuccess, "", "train", "--device", "cpu", "--from", path, "--out", path+"2", "--rate", "3", "--epochs", "5", "--force", log)

	was := inspect(t, path)
	contains(t, call(t, exitSuccess, "", append(nightly, "--epochs", "0")...).err, "refreshing the counts and items")
	if is := inspect(t, path); is.Untrained == 0 || is.Items != was.Items+is.Untrained || is.Provenance.TrainedThrough != was.Provenance.TrainedThrough {
		t.Errorf("from %+v to %+v", was, is)
	}
	contains(t, call(t, exitRegressed, "", harmful...).err, "of the network alone") // the blend has counted the new events
	call(t, exitSuccess, "", nightly...)
	if is := inspect(t, path); is.Untrained != 0 || is.Provenance.TrainedThrough != is.Blend.CountedThrough {
		t.Errorf("got %+v", is)
	}
}

func TestAModelWithoutABlendCanGainOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.model")
	tune := []string{"train", "--device", "cpu", "--from", shopModel, "--out", path, shopLog, "--epochs", "0"}
	contains(t, call(t, exitWrongCall, "", tune...).err, "--blend adds one")
	contains(t, call(t, exitWrongCall, "", "train", "--out", path, "--epochs", "0", shopLog).err, "--epochs")
	call(t, exitSuccess, "", append(tune, "--blend")...)
	contains(t, call(t, exitSuccess, "", "inspect", path).out, "blend", "format 2")
	contains(t, call(t, exitSuccess, `{"history":[]}`, "recommend", "--model", path).out, `"fallback":"trending"`)
}

func TestATinyLogSaysWhatWasNotMeasured(t *testing.T) {
	path, log := filepath.Join(t.TempDir(), "m.model"), writeFile(t, "log.csv", "user,item\nu,a\nu,b\nv,b\nv,c\n")
	contains(t, call(t, exitSuccess, "", "train", "--out", path, log).err, "too small to validate on", "quality was not measured")
	contains(t, call(t, exitSuccess, `{"history":["a"]}`, "recommend", "--model", path).out, `"items":[{"item":"b"`)
}

func TestASecondModelIsRefused(t *testing.T) {
	contains(t, call(t, exitWrongCall, "", "recommend", "--model", shopModel, "--model", shopModelFP8).err, "--model is given twice")
}

// The fingerprints in a stored model must go on matching their events.
func TestTheStoredBlendKnowsWhatItHasLearntAndCounted(t *testing.T) {
	const stored = "../../testdata/shop-blend.model"
	out := filepath.Join(t.TempDir(), "m.model")
	contains(t, call(t, exitFailure, "", "train", "--from", stored, "--out", out, "--until", "2025-05-31", shopLog).err, "nothing new")
	call(t, exitSuccess, "", "train", "--device", "cpu", "--from", stored, "--out", out, "--epochs", "0", shopLog)
	sameAnswers(t, recommend(t, out, "", shopRequests), recommend(t, stored, "", shopRequests))
}
