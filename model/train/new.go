package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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

// New initialises a model, to be trained on a split by [Trainer.Fit]. It logs
// what it chooses for a config that is Auto, and warnings about what in the log may mislead.
func New(config model.Config, split *dataset.Split, options Options) (*Trainer, error) {
	return newLike(config, split, options, modelfile.Contents{})
}

// newLike is New with the catalogue of another model, if that has one.
func newLike(config model.Config, split *dataset.Split, options Options, like modelfile.Contents) (*Trainer, error) {
	provenance, err := provenanceOf(split)
	if err != nil {
		return nil, err
	}
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if config.Epochs == 0 && !config.Auto {
		return nil, inside.Fieldf("epochs", "0 is only for fine-tuning, where it refreshes a model's counts and items")
	}
	if config.Auto {
		options.Seen = cmp.Or(options.Seen, model.SeenAuto)
	}
	if config.TargetAction, err = chooseTargetAction(config, split.Log, options.Logger); err != nil {
		return nil, err
	}
	if split, err = targeting(split, config); err != nil {
		return nil, err
	}
	t := &Trainer{contents: newContents(config, provenance, nil), setup: setup{Features: options.Features}, given: split, split: split, newItems: options}
	if like.Catalogue != nil {
		t.contents.Vocabulary, t.contents.Catalogue = like.Vocabulary, like.Catalogue
	}
	if _, err := t.learnActions(split); err != nil {
		return nil, err
	}
	return t.open(options, t.startAfresh, func() error { return t.load(nil) })
}

// startAfresh settles a new run's config and items. With a blend, nothing depends on the events that are held out.
func (t *Trainer) startAfresh() (err error) {
	config, log := &t.contents.Config, t.split.Log
	if t.noteLeading(); config.Auto {
		if *config = t.chooseSettings(); config.Validate() != nil {
			return config.Validate()
		}
	}
	if !config.Blend && (t.contents.Catalogue != nil || t.options.Catalogue != nil || t.options.Features != nil) {
		_, err = t.grow(nil, t.split, nil, nil)
		return err
	}
	if !config.Blend {
		t.contents.Vocabulary, err = vocab.New(log.Items, log.Labels, nil)
		t.items = len(log.Items)
		return err
	}
	trained := t.split
	if t.validation = t.blendValidation(); t.validation != nil {
		trained = t.validation
	} else {
		t.lease.Logger.Warn(fmt.Sprintf("the log is too small to validate on, with fewer than %d users who come back: "+
			"training cannot stop early, and the blend has standard weights instead of fitted ones", dataset.MinCases))
	}
	t.contents.Blend = t.newBlend()
	_, err = t.grow(nil, trained, nil, nil)
	return err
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
	if config.Auto || config.Blend || config.TargetAction != "" || options.Seen == model.SeenAuto {
		return nil, invalid.Errorf("Config.Auto, Config.Blend, Config.TargetAction and Options.Seen=auto need a log: start from a preset such as hstu")
	}
	if options.Catalogue != nil || options.Features != nil {
		return nil, invalid.Errorf("Options.Catalogue and Options.Features need a log")
	}
	t := &Trainer{contents: newContents(config, model.Provenance{Timed: true}, vocabulary), items: items}
	return t.open(options, nil, func() error { return t.load(nil) })
}

// open completes a trainer that has its contents, setup and splits. Once the device is
// known, settle, unless nil, may change those. fill then gives the weights their values.
func (t *Trainer) open(options Options, settle, fill func() error) (_ *Trainer, err error) {
	provenance, asked := &t.contents.Provenance, options.Seen
	if provenance.Source = cmp.Or(provenance.Source, "trained"); asked == model.SeenAuto {
		asked = ""
	}
	provenance.Seen, err = inside.ChooseSeen(asked, cmp.Or(provenance.Seen, model.SeenDrop))
	if err := cmp.Or(t.contents.Config.Validate(), err, options.checkPrecision()); err != nil {
		return nil, err
	}
	if t.lease, err = lease.New(options.Device, options.Deterministic, options.Backend, options.Logger); err != nil {
		return nil, err
	}
	t.options, t.group, t.arena = options, options.Group, graph.NewArena(t.lease.Device)
	t.digest = sync.OnceValue(func() string { return digestOf(t.given) })
	if options.Seen == model.SeenAuto && t.contents.Config.Architecture != arch.Ranker {
		provenance.Seen = t.chooseSeen()
	}
	if settle != nil {
		err = settle()
	}
	if err == nil {
		err = t.settleRetriever()
	}
	if err == nil {
		err = t.beginStage(fill)
	}
	if err != nil {
		return nil, errors.Join(err, t.release())
	}
	if t.given != nil {
		for _, warning := range splitWarnings(t.given, t.objective.seen()) {
			t.lease.Logger.Warn(warning)
		}
	}
	return t, nil
}

func (t *Trainer) beginStage(fill func() error) error {
	t.contents.Shape, t.contents.Timed = inside.Shape(t.contents.Config), t.contents.Provenance.Timed
	if err := t.chooseItems(); err != nil {
		return err
	}
	if t.windows = t.newWindows(); t.split != nil {
		if err := t.study(); err != nil {
			return err
		}
	}
	if err := t.build(t.options); err != nil {
		return err
	}
	return fill()
}

// build declares the network and gives it memory.
func (t *Trainer) build(options Options) (err error) {
	config, retired := t.contents.Config, int(t.windows.retired)
	if t.objective = (&nextItem{Trainer: t}); config.Architecture == arch.Ranker {
		if t.objective, err = t.newTaskObjective(); err != nil {
			return err
		}
	}
	t.network, t.spec = t.trained().Declare(t.items), t.trained().Features()
	t.negatives = layers.UniformNegatives{
		PerToken: config.Negatives, First: arch.FirstItemRow + retired, Count: t.items - retired, Stream: arch.NegativesStream,
	}.Forward
	if err := t.setPrecision(options); err != nil {
		return err
	}
	training := layers.TrainOptions{Table: t.network.Items.IDs(), Sparse: t.hasSparseTable()}
	if err := t.freeze(&training); err != nil {
		return err
	}
	if t.group.Size() > 1 && t.link == nil {
		if t.link, err = ranks.Connect(t.group.peers, t.lease.Device); err != nil {
			return err
		}
	}
	if t.link != nil {
		training.Ranks, training.BucketBytes = t.link, t.group.bucketBytes
	}
	if t.state, err = layers.NewTrainable(t.lease.Device, t.network.Params, training); err != nil {
		return err
	}
	return t.network.Items.Train(t.state, t.idDropout(), featureDropout)
}

func (t *Trainer) hasSparseTable() bool { return t.contents.Config.TableOptimizer == recipe.Adagrad }
