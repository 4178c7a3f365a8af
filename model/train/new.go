package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/lease"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/internal/ranks"
	"github.com/transducer/transducer/model/internal/recipe"
	"github.com/transducer/transducer/model/internal/vocab"
)

// New initialises a model of the split's items, to be trained on the split by
// [Trainer.Fit]. It logs warnings about what in the log may mislead.
func New(config model.Config, split *dataset.Split, options Options) (*Trainer, error) {
	provenance, err := provenanceOf(split)
	if err != nil {
		return nil, err
	}
	vocabulary, err := vocab.New(split.Log.Items, split.Log.Labels, nil)
	if err != nil {
		return nil, err
	}
	t := &Trainer{contents: newContents(config, provenance, vocabulary), items: vocabulary.Len(), split: split}
	return t.open(options, func() error { return t.load(nil) })
}

func newContents(config model.Config, provenance model.Provenance, vocabulary *vocab.Vocabulary) contents {
	return contents{modelfile.Contents{Vocabulary: vocabulary}, config, provenance}
}

func provenanceOf(split *dataset.Split) (model.Provenance, error) {
	if split == nil || split.Log == nil {
		return model.Provenance{}, invalid.Errorf("there is no log to train on")
	}
	log := split.Log
	howRead, err := json.Marshal(log.Options)
	return model.Provenance{Log: howRead, Holdout: string(split.Holdout), Timed: log.Timed, LogStart: log.Summary.First}, err
}

// NewForItems initialises a model of these items, for a caller that brings its own batches to [Trainer.Step].
func NewForItems(config model.Config, items []string, options Options) (*Trainer, error) {
	vocabulary, err := vocab.New(slices.Clone(items), nil, nil)
	if err != nil {
		return nil, err
	}
	return newWithoutLog(config, vocabulary.Len(), vocabulary, options)
}

// NewForCount is [NewForItems] for so many items, whose ids are their numbers from 0 in decimal.
func NewForCount(config model.Config, items int, options Options) (*Trainer, error) {
	if err := vocab.CheckLen(items); err != nil {
		return nil, err
	}
	return newWithoutLog(config, items, nil, options)
}

func newWithoutLog(config model.Config, items int, vocabulary *vocab.Vocabulary, options Options) (*Trainer, error) {
	t := &Trainer{contents: newContents(config, model.Provenance{Timed: true}, vocabulary), items: items}
	return t.open(options, func() error { return t.load(nil) })
}

// open completes a trainer that has its contents, setup and split. fill gives the weights their values.
func (t *Trainer) open(options Options, fill func() error) (_ *Trainer, err error) {
	provenance := &t.contents.Provenance
	provenance.Source = "trained"
	provenance.Seen, err = inside.ChooseSeen(options.Seen, cmp.Or(provenance.Seen, model.SeenDrop))
	if err := cmp.Or(t.contents.Config.Validate(), err, options.checkPrecision()); err != nil {
		return nil, err
	}
	t.contents.Shape, t.contents.Timed = inside.Shape(t.contents.Config), provenance.Timed
	t.checkpoints, t.group, t.windows, t.deterministic = options.Checkpoints, options.Group, t.newWindows(), options.Deterministic
	t.digest = sync.OnceValue(func() string { return digestOf(t.split) })
	if t.split != nil {
		if err := t.study(); err != nil {
			return nil, err
		}
	}
	if t.lease, err = lease.New(options.Device, options.Deterministic, options.Backend, options.Logger); err != nil {
		return nil, err
	}
	t.arena = graph.NewArena(t.lease.Device)
	if err = t.build(options); err == nil {
		err = fill()
	}
	if err != nil {
		return nil, errors.Join(err, t.release())
	}
	if t.split != nil {
		for _, warning := range splitWarnings(t.split, t.objective.seen()) {
			t.lease.Logger.Warn(warning)
		}
	}
	return t, nil
}

// build declares the network and gives it memory.
func (t *Trainer) build(options Options) (err error) {
	config, retired := t.contents.Config, int(t.windows.retired)
	if t.objective = (&nextItem{Trainer: t}); config.Architecture == arch.Ranker {
		if t.objective, err = t.newTaskObjective(); err != nil {
			return err
		}
	}
	t.network, t.spec = t.contents.Declare(t.items), t.contents.Features()
	t.negatives = layers.UniformNegatives{
		PerToken: config.Negatives, First: arch.FirstItemRow + retired, Count: t.items - retired, Stream: arch.NegativesStream,
	}.Forward
	if err := t.setPrecision(options); err != nil {
		return err
	}
	training := layers.TrainOptions{Table: t.network.Items.IDs(), Sparse: config.TableOptimizer == recipe.Adagrad}
	if err := t.freeze(&training); err != nil {
		return err
	}
	if t.group.Size() > 1 {
		if t.link, err = ranks.Connect(t.group.peers, t.lease.Device); err != nil {
			return err
		}
		training.Ranks = t.link
	}
	t.state, err = layers.NewTrainable(t.lease.Device, t.network.Params, training)
	return err
}
