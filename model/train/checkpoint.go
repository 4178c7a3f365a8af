package train

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"maps"
	"strings"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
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
	model *model.Snapshot
	run   runState
}

// What a checkpoint adds to a model file.
const (
	runKey         = "transducer.checkpoint"
	runFormat      = 2            // format 1 lacks the earlier record, and what follows Events in a runState
	momentsPrefix  = "optimizer." // then the moment's name, a dot and the parameter's
	fallbackPrefix = "fallback."
	lossesName     = "run.losses"
	earlierName    = "run.learnt"
	oldCountsName  = "run.old_counts"
)

type runState struct {
	Format int    `json:"format"`
	Events string `json:"events"` // a digest
	// The whole log's, to tell when it has grown.
	LogEnd        int64  `json:"log_end,omitempty"`
	LogEvents     int    `json:"log_events,omitempty"`
	Until         string `json:"until,omitempty"`
	Deterministic bool   `json:"deterministic,omitempty"`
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
	log := t.split.Log
	c := &Checkpoint{run: runState{
		Format: runFormat, Events: t.digest(), LogEnd: log.Summary.Last, LogEvents: log.Events(), Until: log.Options.Until, Deterministic: t.options.Deterministic,
		setup: t.setup, Updates: t.updates, At: t.at, Epochs: t.curves.Epochs,
	}}
	if c.model, err = t.snapshotOf(t.contents, t.ofModel(values), nil); err != nil {
		return nil, err
	}
	text, err := json.Marshal(c.run)
	if err != nil {
		return nil, err
	}
	c.file = &weights.File{Metadata: maps.Clone(inside.File(c.model).Weights.Metadata), Tensors: maps.Clone(inside.File(c.model).Weights.Tensors)}
	c.file.Metadata[runKey], c.file.Tensors[lossesName] = string(text), weights.FromFloat32(t.curves.Losses)
	t.earlier.Store(c.file.Tensors, earlierName)
	if t.oldCounts != nil {
		c.file.Tensors[oldCountsName] = weights.FromInt64(t.oldCounts)
	}
	fallback := t.ofModel(t.fallback)
	for _, p := range t.network.Params {
		if fallback != nil {
			c.file.Tensors[fallbackPrefix+p.Name] = weights.FromFloat32(fallback[p.Name], c.file.Tensors[p.Name].Shape...)
		}
		moments, err := t.state.Moments(p)
		if err != nil {
			return nil, err
		}
		for name, values := range moments {
			if _, err := c.file.Put(momentsPrefix+name+"."+p.Name, weights.F32, values); err != nil {
				return nil, t.diverged(err)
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
	snapshot, err := model.Read(path)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{file: inside.File(snapshot).Weights, model: snapshot}
	text, found := c.file.Metadata[runKey]
	if !found {
		return nil, invalid.Errorf("%s is a finished model, not a checkpoint: it can be fine-tuned, but not resumed", path)
	}
	if err := json.Unmarshal([]byte(text), &c.run); err != nil {
		return nil, invalid.Errorf("%s: the state of its run: %w", path, err)
	}
	if c.run.Format < 1 || c.run.Format > runFormat {
		return nil, invalid.Errorf("%s: the checkpoint has format %d, and this version of Transducer reads formats 1 to %d", path, c.run.Format, runFormat)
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

// Until is the [dataset.Options.Until] that the run's log was read with.
func (c *Checkpoint) Until() string { return c.run.Until }

// Deterministic reports whether the run was so.
func (c *Checkpoint) Deterministic() bool { return c.run.Deterministic }

// digestOf identifies the events to train on, whatever files they came from.
func digestOf(split *dataset.Split) string {
	hash, record := sha256.New(), []byte(strings.Join(split.Log.Items, "\x00")+strings.Join(split.Log.Actions, "\x00"))
	for user := range split.Log.Users {
		history := split.Train(user)
		if split.Holdout == dataset.HoldoutAuto { // which are learnt in the end
			history = split.Log.History(user)
		}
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
