package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/transducer/transducer/kernels/cuda"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

type trainCommand struct {
	outFlags
	deviceFlag
	Seen *model.Seen `enum:"auto,drop,keep" placeholder:"auto|drop|keep" help:"Whether items in a user's history may be recommended again. By default, auto, it is keep where users repeat items; with --from, the model's."`
	seenWindowFlag
	Retriever     string  `placeholder:"MODEL" help:"Train a ranker to reorder this model's best items, for --ranker. By default the logs are read as for that model."`
	Precision     *string `enum:"f32,bf16,fp8" placeholder:"f32|bf16|fp8" help:"What to compute in. The default is the device's own: f32 on the CPU, bf16 on a GPU."`
	ForceFP8      bool    `name:"force-fp8" help:"Use FP8 in every block's linear layers, even those too narrow to gain. Implies --precision fp8."`
	Deterministic bool    `help:"Repeat bit for bit on a GPU, at some cost in speed. The CPU always does."`

	Settings    configFlags     `embed:"" group:"Model and optimiser:"`
	Items       catalogueFlags  `embed:"" group:"The catalogue:"`
	Tuning      tuningFlags     `embed:"" group:"Fine-tuning:"`
	Checkpoints checkpointFlags `embed:"" group:"Checkpoints and records:"`
	Records     recordFlags     `embed:"" group:"Checkpoints and records:"`
	Reading     logFlags        `embed:"" group:"Reading the logs (with --from or --resume, by default as before):"`
	Logs        []string        `arg:"" name:"log" help:"Logs: CSV and other tables, sequences, JSON Lines or Parquet; plain, gzip or zstd."`
}

func (c *trainCommand) Help() string {
	return "Example: infer train --out shop.model orders.csv\n\n" +
		"Then, as the log grows: infer train --from shop.model --out shop.model orders.csv"
}

func (c *trainCommand) Run(ctx context.Context, out *console) error {
	if c.SeenWindow && cmp.Or(c.Reading.Holdout, string(dataset.HoldoutAuto)) == string(dataset.HoldoutAuto) {
		return usagef("--seen-window is the paper's rule, and needs a --holdout such as last")
	}
	if err := cmp.Or(c.Reading.check(), c.Tuning.check(c.Settings), c.Records.check()); err != nil {
		return err
	}
	group, err := train.Join(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = group.Close() }()
	if group.Rank() == 0 {
		return c.train(ctx, group, out)
	}
	if err := c.train(ctx, group, &console{out: io.Discard, err: io.Discard}); err != nil {
		return fmt.Errorf("rank %d: %w", group.Rank(), err)
	}
	return nil
}

func (c *trainCommand) train(ctx context.Context, group *train.Group, console *console) (err error) {
	options := train.Options{ForceFP8: c.ForceFP8, Seen: seenFlag{c.Seen}.seen(), Checkpoints: c.Checkpoints.beside(c.Out), Group: group}
	if options.Precision, err = withForcedFP8("--precision", c.Precision, c.ForceFP8); err != nil {
		return err
	}
	if group.Rank() == 0 {
		release, err := c.claim(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	start, err := c.readStart(ctx, console)
	if err != nil {
		return err
	}
	if options.Retriever = start.retriever; group.Rank() == 0 {
		if err := c.checkOutputs(console); err != nil {
			return err
		}
	}
	if options.Options, err = c.openFor(group, console); err != nil {
		return err
	}
	if options.Backend != nil {
		defer func() { _ = options.Backend.Close() }()
	}
	if err := c.Items.addTo(ctx, &options, c.Reading.over(start.reading)); err != nil {
		return err
	}
	c.Reading.group = group
	split, err := c.Reading.read(ctx, c.Logs, start.reading, console)
	if err != nil {
		return err
	}
	if start.tuning, err = c.Tuning.withSince(start.tuning, split.Log.Options); err != nil {
		return err
	}
	snapshot, err := c.produce(ctx, start, split, options, console)
	if err != nil || snapshot == nil {
		return err
	}
	if console.achieve(snapshot); options.Precision == "fp8" {
		noteIfNoFP8(snapshot.Describe(), console)
	}
	return c.evaluateTrained(ctx, snapshot, split, options, console)
}

// openFor opens this rank's device, so that a wrong one is found before the logs are read.
func (c *trainCommand) openFor(group *train.Group, console *console) (model.Options, error) {
	flag := c.deviceFlag
	if group != nil && (flag.Device == "auto" || flag.Device == "cuda") {
		cards, _ := cuda.Devices() // opening the device says what is wrong
		if cards = slices.DeleteFunc(cards, func(card cuda.Card) bool { return !card.Supported }); len(cards) > 0 {
			flag.Device = deviceName(fmt.Sprintf("cuda:%d", cards[group.LocalRank()%len(cards)].Ordinal))
		}
	}
	device, err := flag.open(console)
	if err != nil {
		return model.Options{}, err
	}
	if group != nil {
		console.notef("training on %d ranks; the first is on %s", group.Size(), device.Info().ID)
	}
	if c.Deterministic { // that mode is chosen as a device is opened
		return model.Options{Device: device.Info().ID, Deterministic: true, Logger: console.logger()}, device.Close()
	}
	return model.Options{Backend: device, Logger: console.logger()}, nil
}

// produce trains. Rank 0 then writes the model and returns it.
func (c *trainCommand) produce(ctx context.Context, start *start, split *dataset.Split, options train.Options, console *console) (*model.Snapshot, error) {
	trainer, err := start.trainer(split, options, console)
	if field, found := errors.AsType[*model.FieldError](err); found {
		return nil, asFlagError(field)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = trainer.Close() }()
	gate := gate{start, split, console}
	if err := gate.before(ctx, options); err != nil {
		return nil, err
	}
	if options.Group.Rank() > 0 {
		if err := trainer.Fit(ctx, nil); err != nil {
			return nil, err
		}
		return nil, gate.after(ctx, trainer)
	}
	if start.checkpoint != nil {
		console.notef("resuming %s after step %d", options.Checkpoints.Path, len(trainer.Curves().Losses))
	}
	record, err := c.Records.open(trainer, console)
	if err != nil {
		return nil, err
	}
	defer record.close()
	if err := fit(ctx, trainer, record.step, console); err != nil {
		noteCheckpoint(options.Checkpoints.Path, console)
		return nil, err
	}
	if err := gate.after(ctx, trainer); err != nil {
		if errors.As(err, &regressionError{}) {
			err = errors.Join(err, removeCheckpoint(options.Checkpoints.Path))
		}
		return nil, err
	}
	snapshot, err := trainer.Snapshot()
	if err != nil {
		return nil, err
	}
	noteBestEpoch(snapshot.Describe(), trainer.Curves(), console)
	// A finished run is worth the moment that saving takes, and a second signal still ends the process.
	if _, err := c.save(context.WithoutCancel(ctx), snapshot, console); err != nil {
		c.keepUnsent(context.WithoutCancel(ctx), snapshot, options.Checkpoints.Path, console)
		return nil, err
	}
	return snapshot, removeCheckpoint(options.Checkpoints.Path)
}

// fit shows a run's progress, and passes it to record unless that is nil.
func fit(ctx context.Context, trainer *train.Trainer, record func(train.Progress), console *console) error {
	if config := trainer.Config(); config.Epochs > 0 {
		console.notef("training %s: dim %d, blocks %d, heads %d, max-len %d, epochs %d",
			config.Architecture, config.Dim, config.Blocks, config.Heads, config.MaxLen, config.Epochs)
	}
	meter := newMeter(console)
	defer meter.close()
	return trainer.Fit(ctx, func(progress train.Progress) {
		meter.update(progress)
		console.achieve(progress)
		if record != nil {
			record(progress)
		}
	})
}

func noteBestEpoch(about model.Description, curves train.Curves, console *console) {
	if best := about.Provenance.BestEpoch; best > 0 && best <= len(curves.Epochs) && curves.Epochs[best-1].Validation != nil {
		console.notef("epoch %d was the best on the validation events: %s", best, listMetrics(curves.Epochs[best-1].Validation))
	}
}

const learntSince = "the report is on the newest events, which the model has since learnt too"

// evaluateTrained prints a new model's figures on those of the held-out events that are new to it.
func (c *trainCommand) evaluateTrained(ctx context.Context, snapshot *model.Snapshot, split *dataset.Split, options train.Options, console *console) error {
	if split.Holdout == dataset.HoldoutAuto && len(split.Cases) == 0 {
		console.warn(fmt.Sprintf("the model's quality was not measured: fewer than %d users have an event to hold out after an earlier one", dataset.MinCases))
	}
	if stored := snapshot.Describe().Provenance.Report; len(split.Cases) == 0 {
		return nil
	} else if split.Holdout == dataset.HoldoutAuto {
		return printStoredReport(stored, learntSince, false, console)
	}
	trained, err := snapshot.Open(options.Options)
	if err != nil {
		return err
	}
	defer func() { _ = trained.Close() }()
	measured, how := trained, train.EvalOptions{SkipTrained: true, SeenWindow: c.SeenWindow}
	if options.Retriever != nil {
		if measured, err = options.Retriever.Open(model.Options{Beside: trained}); err != nil {
			return err
		}
		defer closeIfOpen(measured)
		how.Ranker = trained
	}
	err = evaluate(ctx, measured, split, how, false, console)
	if errors.Is(err, train.ErrNoTargets) {
		console.notef("%v", err)
		return nil
	}
	return err
}
