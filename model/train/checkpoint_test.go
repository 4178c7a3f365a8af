package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// interrupt cancels a run once it has reported a step, so that it stops after the next.
func interrupt(t *testing.T, trainer *Trainer, after int) error {
	testkit.CloseLater(t, trainer)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	return trainer.Fit(ctx, func(at Progress) {
		if at.Step >= after {
			cancel()
		}
	})
}

func resumed(t *testing.T, split *dataset.Split, options Options) *Trainer {
	t.Helper()
	c := testkit.Must(ReadCheckpoint(options.Checkpoints.Path))(t)
	return testkit.Must(Resume(c, c.Describe().Config, split, options))(t)
}

// checkResumes interrupts a run at every second step.
func checkResumes(t *testing.T, split *dataset.Split, options Options, start func(Options) (*Trainer, error)) {
	unbroken := testkit.Must(start(options))(t)
	want, _ := finished(t, unbroken)
	options.Checkpoints.Path = filepath.Join(t.TempDir(), "run.checkpoint")
	trainer, breaks := testkit.Must(start(options))(t), 0
	for ; ; breaks++ {
		err := interrupt(t, trainer, 0)
		if !errors.Is(err, context.Canceled) {
			testkit.Check(t, err)
			break
		}
		testkit.Check(t, trainer.Close())
		trainer = resumed(t, split, options)
	}
	got := testkit.Must(trainer.Snapshot())(t)
	if breaks < 2 || got.Describe().ID != want.Describe().ID || !slices.Equal(trainer.Curves().Losses, unbroken.Curves().Losses) ||
		len(trainer.Curves().Epochs) != len(unbroken.Curves().Epochs) {
		t.Errorf("after %d breaks, %v differ:\n%+v\nwant\n%+v", breaks, changedTensors(t, got, want), got.Describe().Provenance, want.Describe().Provenance)
	}
}

func TestResumingRepeatsAnUnbrokenRun(t *testing.T) {
	split := splitOf(t, randomEvents(3, 48, 40), dataset.HoldoutLast)
	forEachRecipe(t, func(t *testing.T, device kernels.Device, config model.Config) {
		config.Epochs, config.Batch, config.Accumulate = 2, 8, 2
		options := Options{Options: model.Options{Device: device.Info().ID, Deterministic: true}}
		checkResumes(t, split, options, func(options Options) (*Trainer, error) { return New(config, split, options) })
	})
}

func TestResumingEarlyStoppingAndFineTuning(t *testing.T) {
	split := splitOf(t, randomEvents(3, 48, 12), dataset.HoldoutLast)
	parent, _ := trained(t, smallConfig(t), splitOf(t, cyclicEvents(3, 3), dataset.HoldoutNone), inFP8(onCPU))
	for _, refit := range []bool{false, true} {
		config := stoppingConfig(t)
		config.Epochs, config.Patience, config.Refit = 5, 1, refit
		t.Run(fmt.Sprint("refit ", refit), func(t *testing.T) {
			checkResumes(t, split, inFP8(onCPU), func(options Options) (*Trainer, error) { return New(config, split, options) })
			checkResumes(t, split, onCPU, func(options Options) (*Trainer, error) {
				return FineTune(parent, config, split, Tuning{Retire: []string{"7"}, Freeze: []string{"old-items", "blocks.1"}}, options)
			})
		})
	}
}

func TestDivergingKeepsTheLastGoodCheckpoint(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		config, split, options := smallConfig(t), splitOf(t, cyclicEvents(40, 8), dataset.HoldoutLast), on(device)
		config.Epochs = 3
		options.Checkpoints = Checkpoints{Path: filepath.Join(t.TempDir(), "run.checkpoint"), Steps: 1}
		trainer := testkit.Must(New(config, split, options))(t)
		testkit.CloseLater(t, trainer)
		err := trainer.Fit(t.Context(), func(at Progress) {
			if last := trainer.network.Params[len(trainer.network.Params)-1]; at.Step == 3 { // the end of an epoch, so no step is running
				testkit.Check(t, trainer.state.Set(last, slices.Repeat([]float32{float32(math.NaN())}, last.Len())))
			}
		})
		// No finite loss has followed the checkpoint of step 3.
		again := resumed(t, split, options)
		if kept := len(again.Curves().Losses); !errors.Is(err, ErrDiverged) || kept != 2 {
			t.Errorf("got %v, and the checkpoint of step %d", err, kept)
		}
		if _, steps := finished(t, again); len(steps) != 7 {
			t.Errorf("%d more steps", len(steps))
		}
	})
}

func TestResumeRefusals(t *testing.T) {
	config, events, options := smallConfig(t), cyclicEvents(40, 8), onCPU
	config.Epochs, options.Checkpoints.Path = 3, filepath.Join(t.TempDir(), "run.checkpoint")
	split := splitOf(t, events, dataset.HoldoutLast)
	_ = interrupt(t, testkit.Must(New(config, split, options))(t), 4)
	c := testkit.Must(ReadCheckpoint(options.Checkpoints.Path))(t)

	wider, shorter, slower := config, config, config
	wider.Batch, shorter.Epochs, slower.Rate = 17, 1, 1e-4
	_, err := Resume(c, wider, split, options)
	kerneltest.Refused(t, err, "batch", "16", "17")
	_, err = Resume(c, shorter, split, options)
	kerneltest.Refused(t, err, "epoch 2")
	_, err = Resume(c, config, split, inFP8(options))
	kerneltest.Refused(t, err, "FP8")
	_, err = Resume(c, config, splitOf(t, events, dataset.HoldoutNone), options)
	kerneltest.Refused(t, err, "hold-out")
	events[3].Item = "0"
	_, err = Resume(c, config, splitOf(t, events, dataset.HoldoutLast), options)
	kerneltest.Refused(t, err, "the logs")

	snapshot, steps := finished(t, testkit.Must(Resume(c, slower, split, options))(t))
	if steps[0].Step != 6 || steps[0].Rate != slower.Rate {
		t.Errorf("with a lower rate, the first step is %+v", steps[0])
	}
	testkit.Check(t, snapshot.Save(t.Context(), options.Checkpoints.Path, model.SaveOptions{}))
	_, err = ReadCheckpoint(options.Checkpoints.Path)
	kerneltest.Refused(t, err, "not a checkpoint")
}

func TestTheCheckpointInTestdataResumes(t *testing.T) {
	const path = "../../testdata/tiny.checkpoint"
	config, split, options := smallConfig(t), splitOf(t, cyclicEvents(40, 8), dataset.HoldoutLast), onCPU
	config.Dim, config.Blocks, config.MaxLen, config.Epochs, config.Patience = 8, 1, 5, 3, 3
	options.Checkpoints.Path = filepath.Join(t.TempDir(), "copy")
	testkit.Check(t, os.WriteFile(options.Checkpoints.Path, testkit.Must(os.ReadFile(path))(t), 0o600))
	trainer := resumed(t, split, options)
	got, gotSteps := finished(t, trainer)
	want, wantSteps := trained(t, config, split, onCPU)
	checkSameLosses(t, trainer.lease.Device, gotSteps, wantSteps[5:]) // another processor may round otherwise
	if !reflect.DeepEqual(got.Describe().Config, want.Describe().Config) || len(trainer.Curves().Epochs) != 3 {
		t.Errorf("%+v after %+v", got.Describe().Config, trainer.Curves())
	}
	testkit.Must(model.Read(path))(t)
}

// stagedRun is that of testdata/tiny-blend.checkpoint, which was written in its second stage. It leaves nothing to be chosen.
func stagedRun(t *testing.T) (model.Config, *dataset.Split) {
	config := smallConfig(t)
	config.Dim, config.Blocks, config.MaxLen, config.Epochs, config.Blend = 8, 1, 5, 2, true
	return config, splitOf(t, cyclicEvents(40, 12), dataset.HoldoutAuto)
}

func TestTheCheckpointOfFormat2Resumes(t *testing.T) {
	config, split := stagedRun(t)
	c := testkit.Must(ReadCheckpoint("../../testdata/tiny-blend.checkpoint"))(t)
	trainer := testkit.Must(Resume(c, config, split, onCPU))(t)
	got, gotSteps := finished(t, trainer)
	_, wantSteps := trained(t, config, split, onCPU)
	checkSameLosses(t, trainer.lease.Device, gotSteps, wantSteps[gotSteps[0].Step-1:])
	if about := got.Describe(); c.run.Format != 2 || c.run.At.Stage != validationStage || about.Provenance.Events != 40*12 || about.Blend.Drop == "unfitted" {
		t.Errorf("from %+v to %+v", c.run, about)
	}
}
