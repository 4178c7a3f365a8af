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
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/ranks"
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
	t := &Trainer{contents: core.Contents{Config: config, Provenance: provenance, Vocabulary: vocabulary}, items: vocabulary.Len(), split: split}
	return t.open(options, func() error { return t.load(nil) })
}

func provenanceOf(split *dataset.Split) (model.Provenance, error) {
	if split == nil || split.Log == nil {
		return model.Provenance{}, core.Invalidf("there is no log to train on")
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
	t := &Trainer{contents: core.Contents{Config: config, Provenance: model.Provenance{Timed: true}, Vocabulary: vocabulary}, items: items}
	return t.open(options, func() error { return t.load(nil) })
}

// open completes a trainer that has its contents, setup and split. fill gives the weights their values.
func (t *Trainer) open(options Options, fill func() error) (_ *Trainer, err error) {
	provenance := &t.contents.Provenance
	provenance.Source = "trained"
	provenance.Seen, err = core.ChooseSeen(options.Seen, cmp.Or(provenance.Seen, model.SeenDrop))
	if err := cmp.Or(t.contents.Config.Validate(), err, options.checkPrecision()); err != nil {
		return nil, err
	}
	t.checkpoints, t.group, t.windows = options.Checkpoints, options.Group, newWindows(t.contents)
	t.digest = sync.OnceValue(func() string { return digestOf(t.split) })
	if t.split != nil {
		if err := t.study(); err != nil {
			return nil, err
		}
	}
	if t.lease, err = core.NewLease(options.Device, options.Deterministic, options.Backend, options.Logger); err != nil {
		return nil, err
	}
	t.arena = graph.NewArena(t.lease.Device)
	if err = t.build(options); err == nil {
		err = fill()
	}
	if err != nil {
		return nil, errors.Join(err, t.release())
	}
	if seen := provenance.Seen; t.split != nil {
		if t.contents.Signals != nil { // a ranker scores whatever it is given
			seen = model.SeenKeep
		}
		for _, warning := range splitWarnings(t.split, seen) {
			t.lease.Logger.Warn(warning)
		}
	}
	return t, nil
}

// study cuts the events to train on into examples, and records them in the model's contents.
func (t *Trainer) study() (err error) {
	trained := t.split
	if t.contents.Config.Patience > 0 && !t.at.Refit {
		if t.validation, err = holdOutValidation(t.split, t.OldThrough); err != nil {
			return err
		}
		trained = t.validation
	}
	if t.corpus, err = newCorpus(trained, t.contents); err != nil {
		return err
	}
	since := t.windows.since
	if onlyRelists := t.relists && since > trained.Through; len(t.corpus.examples) == 0 && !onlyRelists {
		return nothingToTrainOn(trained, t.contents.Config, since)
	}
	counts := slices.Clone(t.corpus.counts)
	for item, count := range t.oldCounts {
		counts[item] += count
	}
	t.contents.Vocabulary = t.contents.Vocabulary.WithCounts(counts)
	provenance := &t.contents.Provenance
	provenance.Users, provenance.Events, provenance.TrainedThrough = t.corpus.users, t.corpus.events, trained.Through
	if t.OldThrough != 0 {
		provenance.TrainedThrough = max(trained.Through, t.OldThrough)
	}
	return nil
}

// build declares the network and gives it memory.
func (t *Trainer) build(options Options) (err error) {
	config, retired := t.contents.Config, int(t.windows.retired)
	if t.objective = (&nextItem{Trainer: t}); config.Architecture == arch.Ranker {
		if t.objective, err = t.newTaskObjective(); err != nil {
			return err
		}
	}
	t.network = t.contents.Network(t.items)
	t.negatives = layers.UniformNegatives{
		PerToken: config.Negatives, First: arch.FirstItemRow + retired, Count: t.items - retired, Stream: arch.NegativesStream,
	}.Forward
	if err := t.setPrecision(options); err != nil {
		return err
	}
	training := layers.TrainOptions{Table: t.network.Items, Sparse: config.TableOptimizer == arch.Adagrad}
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
