package main

import (
	"cmp"
	"context"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

type evalCommand struct {
	Model        string `required:"" placeholder:"MODEL" help:"The model file."`
	JSON         bool   `help:"Print one JSON object."`
	AllowTrained bool   `help:"Evaluate even on targets from the time that the model was trained on, as for a log of other users."`
	deviceFlag
	seenFlag

	Reading logFlags `embed:"" group:"Reading the logs (by default as for training):"`
	Logs    []string `arg:"" name:"log" help:"Logs that hold the users' histories and the events to predict."`
}

func (c *evalCommand) Help() string { return "Example: infer eval --model shop.model orders.csv" }

func (c *evalCommand) Run(ctx context.Context, console *console) error {
	if err := c.Reading.check(); err != nil {
		return err
	}
	if c.Reading.Holdout == string(dataset.HoldoutNone) {
		return usagef("--holdout none leaves nothing to evaluate")
	}
	m, err := c.load(c.Model, console)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()

	trained := m.Describe().Provenance
	defaults, err := remembered(c.Model, trained)
	if err != nil {
		return err
	}
	if trained.Holdout != string(dataset.HoldoutNone) {
		c.Reading.Holdout = cmp.Or(c.Reading.Holdout, trained.Holdout)
	}
	split, err := c.Reading.read(ctx, c.Logs, defaults, console)
	if err != nil {
		return err
	}
	return evaluate(ctx, m, split, train.EvalOptions{Seen: c.seen(), AllowTrained: c.AllowTrained}, c.JSON, console)
}

func evaluate(ctx context.Context, m *model.Model, split *dataset.Split, options train.EvalOptions, asJSON bool, console *console) error {
	report, err := train.Evaluate(ctx, m, split, options)
	if err != nil {
		return err
	}
	for _, warning := range report.Warnings {
		console.warn(warning)
	}
	if asJSON {
		return console.printJSON(report)
	}
	var p page
	p.linef("%s", report.Protocol)
	p.linef("%d users, %d targets, %d items", report.Users, report.Targets, report.Items)
	if report.UnknownTargets > 0 {
		p.linef("targets that the model does not know count as misses: %d", report.UnknownTargets)
	}
	p.linef("\n\tHR@10\tNDCG@10\tMRR")
	row := func(name string, metrics train.Metrics) {
		p.linef("%s\t%.4f\t%.4f\t%.4f", name, metrics.HR10, metrics.NDCG10, metrics.MRR)
	}
	row("model", report.Metrics)
	row("popular", report.Baselines.Popular)
	row("recent", report.Baselines.Recent)
	row("repeat", report.Baselines.Repeat)
	return console.print(&p)
}
