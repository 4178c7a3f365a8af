package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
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
	printed := run("run", ".", filepath.Join(root, "testdata", "shop.csv"), "gated.model")
	// The most popular items give 0.17.
	words := strings.Fields(printed)
	if hits := testkit.Must(strconv.ParseFloat(words[len(words)-1], 64))(t); !(hits > 0.6) {
		t.Errorf("the model is weak:\n%s", printed)
	}
}

func TestTheBlockFineTunesAndServesWithACache(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		config, options := testkit.Must(model.Preset("hstu"))(t), model.Options{Backend: device}
		config.Architecture, config.Dim, config.Heads, config.MaxLen, config.Epochs = "hstu+gated", 20, 2, 100, 1
		orders := testkit.Must(dataset.Read(t.Context(), []string{"../../testdata/shop.csv"}, dataset.Options{}))(t)
		fitted := func(trainer *train.Trainer) *model.Snapshot {
			testkit.CloseLater(t, trainer)
			testkit.Check(t, trainer.Fit(t.Context(), nil))
			return testkit.Must(trainer.Snapshot())(t)
		}
		parent := fitted(testkit.Must(train.New(config, testkit.Must(orders.Split(dataset.HoldoutLast))(t), train.Options{Options: options}))(t))
		all := testkit.Must(orders.Split(dataset.HoldoutNone))(t)
		child := fitted(testkit.Must(train.FineTune(parent, train.FineTuneConfig(parent), all, train.Tuning{}, train.Options{Options: options}))(t))
		options.CacheBytes = 1 << 20
		m := testkit.Must(child.Open(options))(t)
		testkit.CloseLater(t, m)

		requests := make([]model.Request, 30) // enough that the last block attends from the last rows alone
		for user := range requests {
			for _, item := range orders.Items[user:][:80] {
				requests[user].User, requests[user].History = fmt.Sprint(user), append(requests[user].History, model.Event{Item: item})
			}
		}
		afresh, cached := testkit.Must(m.EmbedBatch(t.Context(), requests))(t), testkit.Must(m.EmbedBatch(t.Context(), requests))(t)
		if off, _ := testkit.Errors(cached[7].Vector, afresh[7].Vector); !(off <= kerneltest.Bound(device, 1e-4, 2e-2)) || m.Stats().CachedEvents == 0 {
			t.Errorf("with %+v, the vectors differ by %.1e", m.Stats(), off)
		}
	})
}
