package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

type tuningFlags struct {
	From       string   `placeholder:"MODEL" help:"Start from this model's weights and settings, for 2 epochs at a rate of at most 0.001 and with --holdout none unless told otherwise. It may be --out."`
	Since      string   `placeholder:"DATE|all" help:"Predict the events from then on, with earlier ones as context. The default is the events that the model has not learnt, whatever their time."`
	Vocabulary *string  `enum:"keep,new" placeholder:"keep|new" help:"Add the log's items to the model's (the default), or replace them. A model imported without --items needs this."`
	Retire     string   `placeholder:"FILE" help:"Items, one id a line, that are never to be recommended again."`
	Revive     string   `placeholder:"FILE" help:"Retired items that may be recommended again."`
	Force      bool     `help:"Write the new model even if it is worse than the one it comes from."`
	Freeze     []string `placeholder:"PART" help:"What must not change: items, old-items, positions, blocks, or one such as blocks.0."`
}

const sinceAll = "all"

func (f tuningFlags) check(settings configFlags) error {
	switch {
	case f.From == "" && (f.Since != "" || f.Vocabulary != nil || f.Retire != "" || f.Revive != "" || f.Freeze != nil || f.Force):
		return usagef("--since, --vocabulary, --retire, --revive, --freeze and --force are for fine-tuning, and need --from")
	case f.From != "" && settings.Preset != "":
		return usagef("--preset does not go with --from, whose model has its own settings")
	}
	_, err := f.withSince(train.Tuning{}, dataset.Options{})
	return err
}

// withSince reads --since in a log's zone.
func (f tuningFlags) withSince(tuning train.Tuning, reading dataset.Options) (_ train.Tuning, err error) {
	if tuning.AllEvents = f.Since == sinceAll; f.Since != "" && !tuning.AllEvents {
		if tuning.Since, err = reading.ParseTime(f.Since); err != nil {
			return tuning, usagef("--since: %v", err)
		}
	}
	return tuning, nil
}

// start is what a run begins from: a checkpoint, else a model, else nothing.
type start struct {
	checkpoint        *train.Checkpoint
	parent, retriever *model.Snapshot
	flags             tuningFlags
	settings          configFlags
	tuning            train.Tuning

	config  model.Config
	reading dataset.Options
}

// readStart reads all that the flags name but the logs. It also settles the default hold-out.
func (c *trainCommand) readStart(ctx context.Context, console *console) (_ *start, err error) {
	s := &start{flags: c.Tuning, settings: c.Settings}
	if c.Tuning.From != "" {
		if err := s.readParent(ctx); err != nil {
			return nil, err
		}
	}
	if c.Retriever != "" {
		if s.retriever, err = readModel(ctx, c.Retriever); err != nil {
			return nil, err
		}
	}
	if path := c.Checkpoints.beside(c.Out).Path; c.Checkpoints.Resume {
		if s.checkpoint, err = train.ReadCheckpoint(path); errors.Is(err, fs.ErrNotExist) {
			console.notef("there is no checkpoint at %s, so training starts from the beginning", path)
		} else if err != nil {
			return nil, err
		}
	}
	var inherited *model.Config
	var earlier model.Provenance
	switch {
	case s.checkpoint != nil:
		about := s.checkpoint.Describe()
		inherited, earlier = &about.Config, about.Provenance
		c.Reading.Holdout = cmp.Or(c.Reading.Holdout, earlier.Holdout)
		c.Reading.Until, c.Deterministic = cmp.Or(c.Reading.Until, s.checkpoint.Until()), c.Deterministic || s.checkpoint.Deterministic()
	case s.parent != nil:
		inherited, earlier = new(train.FineTuneConfig(s.parent)), s.parent.Describe().Provenance
		c.Reading.Holdout = cmp.Or(c.Reading.Holdout, string(dataset.HoldoutNone))
	case s.retriever != nil:
		s.settings.Preset = cmp.Or(s.settings.Preset, "ranker")
		fallthrough
	default:
		c.Reading.Holdout = cmp.Or(c.Reading.Holdout, string(dataset.HoldoutAuto))
	}
	if s.reading, err = dataset.Remembered(earlier.Log); err != nil {
		return nil, err
	}
	if inherited == nil && s.retriever != nil {
		if s.reading, err = remembered(c.Retriever, s.retriever.Describe().Provenance); err != nil {
			return nil, err
		}
		if c.Settings.Task != nil {
			s.reading.Action = cmp.Or(s.reading.Action, dataset.AutoAction)
		}
	}
	s.config, err = s.settings.resolve(inherited)
	s.reading.Columns = s.config.Columns()
	if inherited == nil && (s.config.Auto || s.config.TargetAction != "") {
		s.reading.Action = dataset.AutoAction
	}
	return s, err
}

func (s *start) readParent(ctx context.Context) (err error) {
	if s.parent, err = readModel(ctx, s.flags.From); err != nil {
		return err
	}
	s.tuning = train.Tuning{Vocabulary: *cmp.Or(s.flags.Vocabulary, new(string)), Freeze: s.flags.Freeze}
	if s.tuning.Retire, err = readIDs(ctx, s.flags.Retire); err != nil {
		return err
	}
	s.tuning.Revive, err = readIDs(ctx, s.flags.Revive)
	return err
}

func (s *start) trainer(split *dataset.Split, options train.Options, console *console) (*train.Trainer, error) {
	tuning := s.tuning
	if s.checkpoint != nil {
		trainer, err := s.resume(split, tuning, options)
		// A job that always resumes must not be stopped for good by a run of an earlier night.
		canRestart := s.parent != nil || s.checkpoint.Describe().Provenance.From == ""
		if !errors.Is(err, model.ErrInvalid) || !canRestart || !s.checkpoint.IsOutgrownBy(split.Log) {
			return trainer, err
		}
		console.notef("the log has grown since %s was written, and this is another run (%v), so training starts from the beginning", options.Checkpoints.Path, err)
		if err := s.forgetCheckpoint(); err != nil {
			return nil, err
		}
	}
	if s.parent != nil {
		return train.FineTune(s.parent, s.config, split, tuning, options)
	}
	options.Seen = cmp.Or(options.Seen, model.SeenAuto)
	return train.New(s.config, split, options)
}

func (s *start) resume(split *dataset.Split, tuning train.Tuning, options train.Options) (*train.Trainer, error) {
	if s.parent != nil {
		if err := s.checkpoint.CheckTuning(s.parent, tuning); err != nil {
			return nil, fmt.Errorf("%s: %w", options.Checkpoints.Path, err)
		}
	}
	return train.Resume(s.checkpoint, s.config, split, options)
}

func (s *start) forgetCheckpoint() (err error) {
	var inherited *model.Config
	if s.checkpoint = nil; s.parent != nil {
		inherited = new(train.FineTuneConfig(s.parent))
	}
	s.config, err = s.settings.resolve(inherited)
	return err
}
