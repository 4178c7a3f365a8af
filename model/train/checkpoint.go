package train

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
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
