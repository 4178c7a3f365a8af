package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/train"
	"github.com/transducer/transducer/weights"
)

type checkpointFlags struct {
	Resume          bool               `help:"Go on from the checkpoint, if there is one, to the result of an unbroken run."`
	Checkpoint      string             `placeholder:"FILE" help:"Where the run's state is kept until the model is written. The default is --out with .checkpoint added, or for s3:// a file in the working folder."`
	CheckpointEvery checkpointInterval `default:"5m" placeholder:"5m|STEPS" help:"A time or a number of steps; by default 5m. With 0, only an interrupt writes a checkpoint."`
}

type checkpointInterval struct {
	steps int
	time  time.Duration
}

func (i *checkpointInterval) UnmarshalText(text []byte) (err error) {
	*i = checkpointInterval{}
	if i.steps, err = strconv.Atoi(string(text)); err != nil {
		i.time, err = time.ParseDuration(string(text))
	}
	if err != nil || i.steps < 0 || i.time < 0 {
		return fmt.Errorf("%q is neither a time such as 90s or 5m nor a number of steps", text)
	}
	return nil
}

// localName stands for an object in the working folder. Its checksum keeps eu/shop.model apart from us/shop.model.
func localName(out string) string {
	if !isRemote(out) {
		return out
	}
	return fmt.Sprintf("%s.%08x", filepath.Base(out), crc32.ChecksumIEEE([]byte(out)))
}

// keepUnsent saves a model that could not be uploaded beside its checkpoint, so that the training is not lost.
func (f *outFlags) keepUnsent(ctx context.Context, snapshot *model.Snapshot, checkpoint string, console *console) {
	path := filepath.Join(filepath.Dir(checkpoint), snapshot.Describe().ID+"-"+filepath.Base(f.Out))
	if isRemote(f.Out) && snapshot.Save(ctx, path, model.SaveOptions{Plain: f.Plain}) == nil {
		console.notef("the new model is kept in %s; to upload it: infer convert --model %s --out %s", path, path, f.Out)
	}
}

func (f checkpointFlags) beside(out string) train.Checkpoints {
	return train.Checkpoints{Path: cmp.Or(f.Checkpoint, localName(out)+".checkpoint"), Steps: f.CheckpointEvery.steps, Interval: f.CheckpointEvery.time}
}

// checkOutputs finds, before the work is done, a file that cannot be written or must not be.
func (c *trainCommand) checkOutputs(console *console) error {
	checkpoint := c.Checkpoints.beside(c.Out).Path
	if c.Retriever != "" && sameFile(c.Out, c.Retriever) {
		return usagef("--out %s would replace the retriever with its ranker", c.Out)
	}
	taken := append([]string{c.Out, c.Retriever, c.Tuning.From, c.Tuning.Retire, c.Tuning.Revive, c.Settings.Config, c.Items.Catalogue}, c.Logs...)
	for _, output := range []struct {
		flag, path string
		check      func(path string) error // of a file that is there
	}{
		{"--checkpoint", checkpoint, checkIsCheckpoint},
		{"--metrics", c.Records.Metrics, checkIsMetrics},
		{"--plot", c.Records.Plot, nil},
	} {
		if output.path == "" {
			continue
		} else if isRemote(output.path) {
			return usagef("%s %s must be a file on this machine", output.flag, output.path)
		}
		for _, other := range taken {
			if other != "" && sameFile(output.path, other) {
				return usagef("%s %s is a file that this command uses for something else", output.flag, output.path)
			}
		}
		taken = append(taken, output.path)
		if err := checkReplaceable(output.path, output.check); err != nil {
			return fmt.Errorf("%s %s: %w", output.flag, output.path, err)
		}
	}
	if _, err := os.Stat(checkpoint); err == nil && !c.Checkpoints.Resume {
		console.warn(checkpoint + " holds an unfinished run, which this one will replace; --resume would continue it")
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB)
	}
	a, errA = filepath.Abs(a)
	b, errB = filepath.Abs(b)
	return errA == nil && errB == nil && a == b
}

func checkReplaceable(path string, check func(path string) error) error {
	switch info, err := os.Stat(path); {
	case err != nil:
		return probeFolder("it", path)
	case info.IsDir():
		return errors.New("it is a folder; name a file")
	case check != nil && info.Mode().IsRegular() && info.Size() > 0:
		return check(path)
	}
	return nil
}

func checkIsCheckpoint(path string) error {
	if found, err := train.IsCheckpoint(path); !found && !errors.Is(err, weights.ErrDamaged) {
		return errors.New("it exists and is not a checkpoint; it was left as it is")
	}
	return nil
}

func noteCheckpoint(path string, console *console) {
	if found, _ := train.IsCheckpoint(path); found {
		console.notef("the last good checkpoint is %s: add --resume to go on from it", path)
	}
}

func removeCheckpoint(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil
	}
	return os.Remove(path)
}
