package train

import (
	"context"
	"errors"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/internal/lease"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/ranks"
)

// Options says where and how a model is trained.
type Options struct {
	model.Options
	// Precision is empty for the device's own ("f32" on the CPU, "bf16" on a GPU),
	// or "fp8" for the linear layers that are wide enough to gain. Master weights are always f32.
	Precision string
	// ForceFP8 puts every block's linear layers in FP8, however narrow. It needs the precision "fp8".
	ForceFP8 bool
	// Seen is stored in the model; the default is that of the model that is fine-tuned, else
	// [model.SeenAuto] for a config that is Auto, else [model.SeenDrop].
	Seen        model.Seen
	Checkpoints Checkpoints
	// Catalogue, if set, gives the items attributes, and adds those that have no events. It updates any that the model has, as [UpdateCatalogue] does.
	Catalogue *dataset.Catalogue
	// Features lists the catalogue's columns to learn from, each as "COLUMN" or "COLUMN:KIND", or is "none". An entry that ends in
	// ":rules" is not learnt from, and leaves the other columns as they were. By default a column's name and values decide.
	Features []string
	// Retriever, if set, is the model whose candidates a ranker learns to reorder, for a [model.Chain].
	// If it has learnt the log's newest events, Fit first trains a stand-in for it without those.
	Retriever *model.Snapshot
	// Group, if set, shares each step among its ranks. Close leaves it open.
	Group *Group
}

// Trainer holds a model in training, with its optimiser. It is not safe for concurrent use.
type Trainer struct {
	contents contents // a trainer from NewForCount has no Vocabulary until its first snapshot
	items    int      // of the network
	training inTraining
	setup

	given             *dataset.Split  // nil without a log
	split, validation *dataset.Split  // those of the stage; the second is nil unless it validates
	parent            *model.Snapshot // while a blend is still to be fitted with its network
	retrieval         *retrieval      // nil unless a ranker is trained for a retriever
	source            source          // likewise
	census            census
	earlier           *learnt.Record // what the model had learnt before this run
	lacking           selection      // the log's events that are not in that
	spec              *features.Spec
	windows           windows
	digest            func() string // of the split
	spareExamples     []example     // for the next Step, since fresh memory is slow to write

	updates  int64 // since the optimiser was fresh
	at       position
	curves   Curves
	fallback parameters // what early stopping goes back to: the best epoch or, for a refit, the start
	options  Options
	newItems Options // their catalogue and features, until the model has taken those in

	lease     lease.Lease
	group     *Group
	link      *ranks.Link
	network   *arch.Network
	state     *layers.Trainable // nil once closed
	objective objective
	negatives func(*graph.Builder, layers.Tokens) *graph.Value
	arena     *graph.Arena
	plans     graph.Cache[planKey, *stepPlan]
}

// contents is all of a model but its weights.
type contents struct {
	modelfile.Contents
	Config     model.Config
	Provenance model.Provenance
}

func contentsOf(s *model.Snapshot) contents {
	about := s.Describe()
	return contents{inside.File(s).Contents, about.Config, about.Provenance}
}

// setup is what a run is fixed to besides its model's contents.
type setup struct {
	FP8Layers []string `json:"fp8_layers,omitempty"` // the weights that the model stores in FP8
	Freeze    []string `json:"freeze,omitempty"`
	Tuning    string   `json:"tuning,omitempty"`  // a digest
	Listing   string   `json:"listing,omitempty"` // a digest of Options.Catalogue
	Features  []string `json:"features,omitempty"`
	// Of the model that is fine-tuned: how many items it gave, their counts, and the time it was trained through.
	OldItems   int   `json:"old_items,omitempty"`
	OldThrough int64 `json:"old_through,omitempty"`
	// Unlearnt says that the run predicts the events that the model lacks. Otherwise they are those from Provenance.Since on.
	Unlearnt bool `json:"unlearnt,omitempty"`
	// OldHeld names the hold-outs of a parent that has no record of its events, in the order in which it applied them.
	OldHeld []dataset.Holdout `json:"old_held,omitempty"`
	// Barred lists the items to retire that the model lacks, so that no later stage adds them.
	Barred []string `json:"barred,omitempty"`
	// StageEvents counts those that the earlier stages predicted.
	StageEvents int `json:"stage_events,omitempty"`
	oldCounts   []int64
	relists     bool // whether items are retired, revived or described anew, which needs no new event
}

// Config is the run's, with all that it chose from the log.
func (t *Trainer) Config() model.Config { return t.contents.Config }

// Device describes the device that training runs on.
func (t *Trainer) Device() kernels.Info { return t.lease.Device.Info() }

// Snapshot returns the model as it is now: FP8 layers as their codes and scales, all else in f32.
// It fails with [ErrDiverged] if the model cannot give finite scores.
func (t *Trainer) Snapshot() (*model.Snapshot, error) {
	if t.state == nil {
		return nil, model.ErrClosed
	}
	values, err := t.values()
	if err != nil {
		return nil, err
	}
	return t.snapshotOf(t.contents, t.ofModel(values), t.FP8Layers)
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
	if t.arena == nil {
		return nil
	}
	return t.release()
}

func (t *Trainer) release() (err error) {
	if t.link != nil {
		err = t.link.Close()
	}
	t.freeNetwork()
	if t.source != nil {
		t.source.close()
	}
	t.arena.Free()
	t.arena = nil
	return errors.Join(err, t.lease.Close())
}

func (t *Trainer) freeNetwork() {
	t.plans.Free()
	if t.state != nil {
		t.state.Free()
		t.state = nil
	}
}
