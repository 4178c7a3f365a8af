package train

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/weights"
)

// Checkpoints says where and how often [Trainer.Fit] saves its state. Each checkpoint replaces the one before.
type Checkpoints struct {
	Path     string        // empty for none
	Steps    int           // between two checkpoints; 0 for no such rule
	Interval time.Duration // likewise
}

// Checkpoint is a run in progress. Its file is a model in f32, with more tensors and metadata.
type Checkpoint struct {
	file  *weights.File
	model *core.Snapshot
	run   runState
}

// What a checkpoint adds to a model file.
const (
	runKey         = "transducer.checkpoint"
	runFormat      = 1
	momentsPrefix  = "optimizer." // then the moment's name, a dot and the parameter's
	fallbackPrefix = "fallback."
	lossesName     = "run.losses"
	oldCountsName  = "run.old_counts"
)

type runState struct {
	Format int    `json:"format"`
	Events string `json:"events"` // a digest
	setup
	Updates int64      `json:"updates"`
	At      position   `json:"at"`
	Epochs  []Progress `json:"epochs"`
}

// checkpoint copies the trainer's state. It fails with [ErrDiverged] if that is not finite.
func (t *Trainer) checkpoint() (*Checkpoint, error) {
	values, err := t.values()
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{run: runState{Format: runFormat, Events: t.digest(), setup: t.setup, Updates: t.updates, At: t.at, Epochs: t.curves.Epochs}}
	diverged := func(err error) error {
		return fmt.Errorf("%w at step %d: %v; try a lower rate", ErrDiverged, t.updates, err)
	}
	if c.model, err = t.snapshotOf(values, nil); err != nil {
		return nil, diverged(err)
	}
	text, err := json.Marshal(c.run)
	if err != nil {
		return nil, err
	}
	c.file = &weights.File{Metadata: maps.Clone(c.model.File().Metadata), Tensors: maps.Clone(c.model.File().Tensors)}
	c.file.Metadata[runKey], c.file.Tensors[lossesName] = string(text), weights.FromFloat32(t.curves.Losses)
	if t.oldCounts != nil {
		c.file.Tensors[oldCountsName] = weights.FromInt64(t.oldCounts)
	}
	for _, p := range t.network.Params {
		if t.fallback != nil {
			c.file.Tensors[fallbackPrefix+p.Name] = weights.FromFloat32(t.fallback[p.Name], p.Shape()...)
		}
		moments, err := t.state.Moments(p)
		if err != nil {
			return nil, err
		}
		for name, values := range moments {
			if _, err := c.file.Put(momentsPrefix+name+"."+p.Name, weights.F32, values); err != nil {
				return nil, diverged(err)
			}
		}
	}
	return c, nil
}

// write leaves the tensors plain: f32 hardly shrinks, and a job that is told to stop has little time.
func (c *Checkpoint) write(ctx context.Context, path string) error {
	_, err := weights.Write(ctx, path, c.file, weights.Options{Plain: true})
	return err
}

// ReadCheckpoint reads a file that [Trainer.Fit] wrote, and checks that it is whole.
func ReadCheckpoint(path string) (*Checkpoint, error) {
	snapshot, err := core.ReadSnapshot(path)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{file: snapshot.File(), model: snapshot}
	text, found := c.file.Metadata[runKey]
	if !found {
		return nil, core.Invalidf("%s is a finished model, not a checkpoint: fine-tune it with --from", path)
	}
	if err := json.Unmarshal([]byte(text), &c.run); err != nil {
		return nil, core.Invalidf("%s: the state of its run: %w", path, err)
	}
	if c.run.Format != runFormat {
		return nil, core.Invalidf("%s: the checkpoint has format %d, and this version of Transducer reads format %d", path, c.run.Format, runFormat)
	}
	return c, nil
}

// IsCheckpoint tells a checkpoint from any other file by its header.
func IsCheckpoint(path string) (bool, error) {
	header, err := weights.ReadHeader(path)
	return err == nil && header.Metadata[runKey] != "", err
}

// Describe returns a summary of the model in training.
func (c *Checkpoint) Describe() model.Description { return c.model.Describe() }

// CheckTuning refuses a checkpoint of any other run than the fine-tuning of this model in this way.
func (c *Checkpoint) CheckTuning(from *model.Snapshot, tuning Tuning) error {
	const advice = "resume it with the flags that it had, or start afresh without --resume"
	if was, is := c.model.Contents().Provenance.From, from.Describe().ID; was != is {
		return core.Invalidf("the checkpoint is not of a run from model %s: %s", is, advice)
	}
	if tuning.digest() != c.run.Tuning {
		return core.Invalidf("the checkpoint's run had another --since, --vocabulary, --retire, --revive or --freeze: %s", advice)
	}
	return nil
}

// Resume returns a trainer whose [Trainer.Fit] ends as the checkpoint's run would have: bit for
// bit on the CPU, and on a GPU if both are deterministic. split must hold the same events to train on.
// config must be the checkpoint's, except that Rate, TableRate, Clip and Epochs may change.
func Resume(c *Checkpoint, config model.Config, split *dataset.Split, options Options) (*Trainer, error) {
	if c == nil || split == nil {
		return nil, core.Invalidf("resuming needs a checkpoint and its log")
	}
	contents := c.model.Contents()
	allowed := &contents.Config
	allowed.Rate, allowed.TableRate, allowed.Clip, allowed.Epochs = config.Rate, config.TableRate, config.Clip, config.Epochs
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkSame(*allowed, config, "the checkpoint has %s, and resuming cannot change that to %s"), c.checkSplit(split)); err != nil {
		return nil, err
	}
	t := &Trainer{contents: contents, items: contents.Vocabulary.Len(), setup: c.run.setup, split: split, updates: c.run.Updates, at: c.run.At}
	if !t.at.Refit && t.at.Epoch >= config.Epochs {
		return nil, core.Invalidf("the checkpoint is in epoch %d, and the run is to have only %d", t.at.Epoch+1, config.Epochs)
	}
	if counts, found := c.file.Tensors[oldCountsName]; found {
		var err error
		if t.oldCounts, err = counts.Int64(); err != nil || len(t.oldCounts) != t.items {
			return nil, core.Invalidf("the checkpoint's tensor %q is not a count for each item", oldCountsName)
		}
	}
	return t.open(options, func() error {
		if !slices.Equal(t.FP8Layers, c.run.FP8Layers) {
			return arch.Fieldf("precision", "the checkpoint has %d layers in FP8, and resuming cannot change that to %d", len(c.run.FP8Layers), len(t.FP8Layers))
		}
		if err := t.restore(c); err != nil {
			return fmt.Errorf("the checkpoint: %w", err)
		}
		return nil
	})
}

func (c *Checkpoint) checkSplit(split *dataset.Split) error {
	if was := c.model.Contents().Provenance.Holdout; was != string(split.Holdout) {
		return core.Invalidf("the checkpoint has the hold-out %q, and resuming cannot change that to %q", was, split.Holdout)
	}
	if digestOf(split) != c.run.Events {
		return core.Invalidf("the logs do not hold the events that the checkpoint was trained on: give the same files and filters, or start afresh without --resume")
	}
	return nil
}

func (t *Trainer) restore(c *Checkpoint) error {
	params := t.network.Params
	if at := t.at; at.Epoch < 0 || at.Batch < 0 || at.Batch >= t.epochSteps() {
		return core.Invalidf("epoch %d has no step %d", at.Epoch+1, at.Batch+1)
	}
	values, err := readParameters(c.file, "", params)
	if err != nil {
		return err
	}
	if err := t.load(values); err != nil {
		return err
	}
	if _, found := c.file.Tensors[fallbackPrefix+params[0].Name]; found {
		if t.fallback, err = readParameters(c.file, fallbackPrefix, params); err != nil {
			return err
		}
	}
	for _, p := range params {
		moments, err := t.state.Moments(p) // zeros, which show what the optimiser keeps
		if err != nil {
			return err
		}
		for name, zeros := range moments {
			if moments[name], err = c.file.Float32(momentsPrefix+name+"."+p.Name, len(zeros)); err != nil {
				return err
			}
		}
		if err := t.state.SetMoments(p, moments); err != nil {
			return err
		}
	}
	t.curves.Epochs = c.run.Epochs
	t.curves.Losses, err = c.file.Float32(lossesName)
	return err
}

// digestOf identifies the events to train on, whatever files they came from.
func digestOf(split *dataset.Split) string {
	hash, record := sha256.New(), []byte(strings.Join(split.Log.Items, "\x00")+strings.Join(split.Log.Actions, "\x00"))
	for user := range split.Log.Users {
		history := split.Train(user)
		record = binary.AppendUvarint(record, uint64(len(history.Items)))
		for i, item := range history.Items {
			record = binary.AppendVarint(binary.AppendUvarint(record, uint64(item)), history.Times[i])
		}
		for _, action := range history.Actions {
			record = binary.AppendUvarint(record, uint64(action))
		}
		for i, cell := range history.Cells {
			record = append(append(record, split.Log.Columns[i%len(split.Log.Columns)][cell]...), 0)
		}
		hash.Write(record)
		record = record[:0]
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
