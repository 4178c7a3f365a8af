package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

type evalCommand struct {
	Model        string `required:"" placeholder:"MODEL" help:"The model file."`
	JSON         bool   `help:"Print one JSON object."`
	Cutoffs      []int  `placeholder:"K" help:"The lengths of list to judge besides 10, such as 1,5,200. The default is 50."`
	TargetAction string `placeholder:"ACTION,…|all" help:"Take only the events with these actions as targets. The default is those that the model predicts."`
	AllowTrained bool   `xor:"trained" help:"Evaluate even on targets that a model was trained on."`
	SkipTrained  bool   `xor:"trained" help:"Leave out the targets that a model was trained on, instead of refusing."`
	deviceFlag
	seenFlag
	seenWindowFlag
	rankerFlag

	Gate    gateFlags `embed:"" group:"Comparing with an old model:"`
	Reading logFlags  `embed:"" group:"Reading the logs (by default as for training):"`
	Logs    []string  `arg:"" name:"log" help:"Logs that hold the users' histories and the events to predict."`
}

type gateFlags struct {
	Against   string  `placeholder:"MODEL" help:"An old model to judge on the same targets. The exit status is 3 if the new one is surely worse."`
	Metric    string  `placeholder:"NAME" help:"What to compare by: ndcg@K, hr@K or mrr. The default is ndcg@10."`
	Tolerance float64 `placeholder:"FALL" help:"The fall in that metric that is no regression, such as 0.005. The default is 0."`
}

func (c *evalCommand) Help() string {
	return "Example: infer eval --model new.model --against old.model --holdout 2024-01-31 orders.csv"
}

func (c *evalCommand) check(options train.EvalOptions) error {
	switch err := options.Validate(); {
	case err != nil:
		return usageError{err}
	case c.Reading.Holdout == string(dataset.HoldoutNone):
		return usagef("--holdout none leaves nothing to evaluate")
	case c.Gate.Against == "" && c.Gate != gateFlags{} && (c.Ranker == "" || c.Gate.Tolerance != 0):
		return usagef("--metric and --tolerance need --against")
	}
	return c.Reading.check()
}

func (c *evalCommand) Run(ctx context.Context, console *console) error {
	options := train.EvalOptions{
		Seen: c.seen(), SeenWindow: c.SeenWindow, Cutoffs: c.Cutoffs, AllowTrained: c.AllowTrained, SkipTrained: c.SkipTrained,
		TargetAction: c.TargetAction, Metric: c.Gate.Metric, Tolerance: c.Gate.Tolerance,
	}
	if err := c.check(options); err != nil {
		return err
	}
	m, err := c.load(ctx, c.Model, console)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	if c.Gate.Against != "" {
		if options.Against, err = loadModel(ctx, c.Gate.Against, model.Options{Beside: m, Logger: console.logger()}); err != nil {
			return err
		}
		defer func() { _ = options.Against.Close() }()
	}

	if options.Ranker, err = c.loadRanker(ctx, m, console); err != nil {
		return err
	}
	defer closeIfOpen(options.Ranker)

	trained := cmp.Or(options.Ranker, m).Describe().Provenance
	defaults, err := remembered(cmp.Or(c.Ranker, c.Model), trained)
	if err != nil {
		return err
	}
	// A model that has learnt its own hold-out is judged on later days or, without any, by the report that it keeps.
	keepsReport := trained.Holdout == string(dataset.HoldoutAuto) || trained.Holdout == string(dataset.HoldoutNone) && trained.Report != nil
	if keepsReport {
		c.Reading.Holdout = cmp.Or(c.Reading.Holdout, string(dataset.HoldoutAuto))
	} else if trained.Holdout != string(dataset.HoldoutNone) {
		c.Reading.Holdout = cmp.Or(c.Reading.Holdout, trained.Holdout)
	}
	if c.TargetAction != "" {
		defaults.Action = cmp.Or(defaults.Action, dataset.AutoAction)
	}
	split, err := c.Reading.read(ctx, c.Logs, defaults, console)
	if err != nil {
		return err
	}
	if split.Holdout != dataset.HoldoutAuto || c.AllowTrained {
		return evaluate(ctx, m, split, options, c.JSON, console)
	}
	return c.evaluateUnlearnt(ctx, m, split, options, console)
}

// evaluateUnlearnt is the hold-out auto: the days after all that the models have learnt or, without any, what else they lack.
func (c *evalCommand) evaluateUnlearnt(ctx context.Context, m *model.Model, auto *dataset.Split, options train.EvalOptions, console *console) (err error) {
	options.SkipTrained = true
	holdouts := []dataset.Holdout{dataset.HoldoutAuto, dataset.HoldoutLast}
	if day := train.DayAfter(auto.Log, m, options.Against, options.Ranker); day != "" {
		holdouts = slices.Insert(holdouts, 0, day)
	}
	for _, holdout := range holdouts {
		split, splitErr := auto.Log.Split(holdout)
		if splitErr != nil {
			continue
		}
		if err = evaluate(ctx, m, split, options, c.JSON, console); !errors.Is(err, train.ErrNoTargets) {
			return err
		}
	}
	about := cmp.Or(options.Ranker, m).Describe().Provenance
	switch {
	case about.Report == nil || !errors.Is(err, train.ErrLearnt):
		return err
	case options.Against != nil || c.Cutoffs != nil || c.SeenWindow || c.TargetAction != "" && c.TargetAction != m.Describe().Config.TargetAction || c.seen() != "" && c.seen() != m.Describe().Provenance.Seen:
		return errors.New("the model has learnt every event of this log, and the report that it keeps has no other --against, --cutoffs, --target-action or --seen: " +
			"give a log with later days, or train with a --holdout such as a date")
	}
	return printStoredReport(about.Report, "the model has learnt every event of this log, so this is the report that train stored before it learnt the newest", c.JSON, console)
}

func printStoredReport(stored json.RawMessage, note string, asJSON bool, console *console) error {
	if stored == nil {
		return nil
	}
	var report train.Report
	if err := json.Unmarshal(stored, &report); err != nil {
		return fmt.Errorf("the model's report: %w", err)
	}
	console.notef("%s", note)
	return printReport(&report, asJSON, console)
}

func evaluate(ctx context.Context, m *model.Model, split *dataset.Split, options train.EvalOptions, asJSON bool, console *console) error {
	report, err := train.Evaluate(ctx, m, split, options)
	if err != nil {
		return err
	}
	return printReport(report, asJSON, console)
}

func printReport(report *train.Report, asJSON bool, console *console) (err error) {
	if console.achieve(report); report.TrainedTargets > 0 {
		console.notef("%d held-out targets are left out, since a model was trained on them", report.TrainedTargets)
	}
	for _, warning := range report.Warnings {
		console.warn(warning)
	}
	if asJSON {
		err = console.printJSON(report)
	} else {
		err = console.print(reportPage(report))
	}
	if c := report.Against; err == nil && c != nil && c.Regressed {
		return regressionError{fmt.Errorf("a regression: %s fell by %.4f, and surely by more than the tolerance of %g", c.Metric, -c.Difference, c.Tolerance)}
	}
	return err
}
