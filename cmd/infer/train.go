package main

import (
	"context"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

type trainCommand struct {
	outFlags
	deviceFlag
	seenFlag
	Precision *string `enum:"f32,bf16,fp8" placeholder:"f32|bf16|fp8" help:"What to compute in. The default is the device's own: f32 on the CPU, bf16 on a GPU."`
	ForceFP8  bool    `name:"force-fp8" help:"Use FP8 in every block's linear layers, even those too narrow to gain. Implies --precision fp8."`

	Settings configFlags `embed:"" group:"Model and optimiser:"`
	Reading  logFlags    `embed:"" group:"Reading the logs:"`
	Logs     []string    `arg:"" name:"log" help:"CSV files with a header, or files of user::item::rating::time; plain or gzipped."`
}

func (c *trainCommand) Help() string {
	return "Example: infer train --out shop.model --epochs 20 orders.csv"
}

func (c *trainCommand) Run(ctx context.Context, console *console) error {
	config, err := c.Settings.resolve()
	if err != nil {
		return err
	}
	precision, err := withForcedFP8("--precision", c.Precision, c.ForceFP8)
	if err != nil {
		return err
	}
	if err := c.Reading.check(); err != nil {
		return err
	}
	if err := c.checkWritable(); err != nil {
		return err
	}
	device, err := c.open(console)
	if err != nil {
		return err
	}
	defer func() { _ = device.Close() }()
	split, err := c.Reading.read(ctx, c.Logs, dataset.Options{}, console)
	if err != nil {
		return err
	}
	options := train.Options{
		Options:   model.Options{Backend: device, Logger: console.logger()},
		Precision: precision,
		ForceFP8:  c.ForceFP8,
		Seen:      c.seen(),
	}
	snapshot, err := fit(ctx, config, split, options, console)
	if err != nil {
		return err
	}
	if _, err := c.save(ctx, snapshot, console); err != nil {
		return err
	}
	if precision == "fp8" {
		noteIfNoFP8(snapshot.Describe(), console)
	}
	if len(split.Cases) == 0 {
		return nil
	}
	trained, err := snapshot.Open(options.Options)
	if err != nil {
		return err
	}
	defer func() { _ = trained.Close() }()
	return evaluate(ctx, trained, split, train.EvalOptions{}, false, console)
}

// withForcedFP8 returns the number format that a flag and --force-fp8 ask for together.
func withForcedFP8(flag string, format *string, forced bool) (string, error) {
	switch {
	case forced && format != nil && *format != "fp8":
		return "", usagef("--force-fp8 does not go with %s %s", flag, *format)
	case forced:
		return "fp8", nil
	case format == nil:
		return "", nil
	}
	return *format, nil
}

func fit(ctx context.Context, config model.Config, split *dataset.Split, options train.Options, console *console) (*model.Snapshot, error) {
	trainer, err := train.New(config, split, options)
	if err != nil {
		return nil, err
	}
	defer func() { _ = trainer.Close() }()
	console.notef("training %s: dim %d, blocks %d, heads %d, max-len %d, epochs %d",
		config.Architecture, config.Dim, config.Blocks, config.Heads, config.MaxLen, config.Epochs)
	meter := newMeter(console)
	err = trainer.Fit(ctx, meter.update)
	meter.close()
	if err != nil {
		return nil, err
	}
	return trainer.Snapshot()
}
