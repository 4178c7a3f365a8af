// Package train trains models on logs that package dataset has read, and evaluates them.
package train

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// Options says where and how a model is trained.
type Options struct {
	model.Options
	// Precision is empty for the device's own ("f32" on the CPU, "bf16" on a GPU),
	// or "fp8" for the linear layers that are wide enough to gain. Master weights are always f32.
	Precision string
	// ForceFP8 puts every block's linear layers in FP8, however narrow. It needs the precision "fp8".
	ForceFP8 bool
	// Seen is stored in the model; the default is [model.SeenDrop].
	Seen model.Seen
}

// Trainer holds a model in training, with its optimiser. It is not safe for concurrent use.
type Trainer struct {
	contents core.Contents
	split    *dataset.Split // nil without a log

	lease     core.Lease
	network   *arch.Network
	state     *layers.Trainable // nil once closed
	optimizer layers.AdamW
	negatives func(*graph.Builder, layers.Tokens) *graph.Value
	arena     *graph.Arena
	plans     graph.Cache[batch.Capacity, *stepPlan]
}

// New initialises a model of the split's items, to be trained on the split by
// [Trainer.Fit]. It logs warnings about what in the log may mislead.
func New(config model.Config, split *dataset.Split, options Options) (*Trainer, error) {
	if split == nil {
		return nil, core.Invalidf("there is no log to train on")
	}
	log := split.Log
	howRead, err := json.Marshal(log.Options)
	if err != nil {
		return nil, err
	}
	provenance := model.Provenance{
		Log: howRead, Holdout: string(split.Holdout), Timed: log.Timed, LogStart: log.Summary.First, TrainedThrough: split.Through,
	}
	counts := make([]int64, len(log.Items))
	for user := range log.Users {
		items := split.Train(user).Items
		for _, item := range items {
			counts[item]++
		}
		provenance.Events += len(items)
		if len(items) >= minEvents {
			provenance.Users++
		}
	}
	if provenance.Users == 0 {
		return nil, core.Invalidf("there is nothing to train on: with the hold-out %q, no user has %d events left", split.Holdout, minEvents)
	}
	vocabulary, err := vocab.New(log.Items, log.Labels, counts)
	if err != nil {
		return nil, err
	}
	t, err := newTrainer(core.Contents{Config: config, Provenance: provenance, Vocabulary: vocabulary}, options)
	if err != nil {
		return nil, err
	}
	t.split = split
	for _, warning := range splitWarnings(split, t.contents.Provenance.Seen) {
		t.lease.Logger.Warn(warning)
	}
	return t, nil
}

// NewForItems initialises a model of these items, for a caller that brings its own batches to [Trainer.Step].
func NewForItems(config model.Config, items []string, options Options) (*Trainer, error) {
	vocabulary, err := vocab.New(append([]string(nil), items...), nil, nil)
	if err != nil {
		return nil, err
	}
	return newTrainer(core.Contents{Config: config, Provenance: model.Provenance{Timed: true}, Vocabulary: vocabulary}, options)
}

func newTrainer(contents core.Contents, options Options) (*Trainer, error) {
	config := contents.Config
	seen, err := core.ChooseSeen(options.Seen, model.SeenDrop)
	if err := cmp.Or(config.Validate(), err, options.checkPrecision()); err != nil {
		return nil, err
	}
	lease, err := core.NewLease(options.Device, options.Deterministic, options.Backend, options.Logger)
	if err != nil {
		return nil, err
	}
	contents.Provenance.Source, contents.Provenance.Seen = "trained", seen
	items := contents.Vocabulary.Len()
	t := &Trainer{
		contents: contents, lease: lease, network: arch.New(config, items), arena: graph.NewArena(lease.Device),
		optimizer: layers.AdamW{Beta1: 0.9, Beta2: 0.98, Eps: 1e-8, WeightDecay: config.WeightDecay},
		negatives: layers.UniformNegatives{PerToken: config.Negatives, First: arch.FirstItemRow, Count: items, Stream: arch.NegativesStream}.Forward,
	}
	if err = t.setPrecision(options); err == nil {
		t.state, err = layers.NewTrainable(lease.Device, t.network.Params)
	}
	if err != nil {
		return nil, errors.Join(err, lease.Close())
	}
	for i, p := range t.network.Params {
		if err := t.state.Set(p, p.Draw(rand.New(rand.NewPCG(config.Seed, uint64(i))))); err != nil {
			return nil, errors.Join(err, t.Close())
		}
	}
	return t, nil
}

func (o Options) checkPrecision() error {
	switch o.Precision {
	case "fp8":
		return nil
	case "", "f32", "bf16":
		if o.ForceFP8 {
			return arch.Fieldf("precision", "forcing FP8 needs the precision fp8")
		}
		return nil
	}
	return arch.Fieldf("precision", "%q is not f32, bf16 or fp8", o.Precision)
}

func (t *Trainer) setPrecision(options Options) error {
	info := t.Device()
	own := info.Float.String()
	t.contents.Provenance.Precision = own
	if options.Precision != "fp8" {
		if options.Precision != "" && options.Precision != own {
			return arch.Fieldf("precision", "%s computes in %s, not %s", info.ID, own, options.Precision)
		}
		return nil
	}
	if !t.network.ChooseFP8(true, options.ForceFP8) {
		t.lease.Logger.Warn("no linear layer is wide enough to gain from FP8, so all stay in " + own + " (--force-fp8 overrides this)")
		return nil
	}
	t.contents.Provenance.Precision = "fp8"
	return nil
}

// Device describes the device that training runs on.
func (t *Trainer) Device() kernels.Info { return t.lease.Device.Info() }

// Snapshot returns the model as it is now: FP8 layers as their codes and scales, all else in f32.
func (t *Trainer) Snapshot() (*model.Snapshot, error) {
	if t.state == nil {
		return nil, model.ErrClosed
	}
	snapshot, err := core.NewSnapshot(t.contents, t.network.Params, func(file *weights.File, p *layers.Param) error {
		values, err := t.state.Values(p)
		if err != nil {
			return err
		}
		dtype := weights.F32
		if t.network.IsFP8(p) {
			dtype = weights.E4M3
		}
		_, err = file.Put(p.Name, dtype, values, p.Shape()...)
		return err
	})
	return (*model.Snapshot)(snapshot), err
}

// Save writes the [Trainer.Snapshot] to a model file.
func (t *Trainer) Save(ctx context.Context, path string, options model.SaveOptions) error {
	snapshot, err := t.Snapshot()
	if err != nil {
		return err
	}
	return snapshot.Save(ctx, path, options)
}

// Close frees the trainer. Later calls return [model.ErrClosed].
func (t *Trainer) Close() error {
	if t.state == nil {
		return nil
	}
	t.plans.Free()
	t.arena.Free()
	t.state.Free()
	t.state = nil
	return t.lease.Close()
}
