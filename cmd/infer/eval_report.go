package main

import (
	"fmt"
	"strings"

	"github.com/transducer/transducer/model/train"
)

func reportPage(report *train.Report) *page {
	var p page
	p.linef("%s", report.Protocol)
	p.linef("%d users, %d targets, %d items", report.Users, report.Targets, report.Items)
	if report.Tasks == nil {
		addRetrieval(&p, report)
	} else if report.UnknownTargets > 0 {
		p.linef("events of items that the model does not know are left out: %d", report.UnknownTargets)
	}
	for _, task := range report.Tasks {
		addTask(&p, task)
	}
	if c := report.Gain; c != nil {
		p.linef("\nthe chain's %s against its retriever's: %+.4f, 95%% interval %+.4f to %+.4f: %s", c.Metric, c.Difference, c.Low, c.High, verdict(c))
	}
	if c := report.Against; c != nil {
		p.linef("\n%s", describeComparison(c))
	}
	return &p
}

func addRetrieval(p *page, report *train.Report) {
	if report.UnknownTargets > 0 {
		p.linef("targets that the model cannot recommend count as misses: %d", report.UnknownTargets)
	}
	switch report.Blend {
	case "", "fitted":
	case "unfitted":
		p.linef("the blend has standard weights, since there were too few events to fit it on")
	default:
		p.linef("the blend falls back: on validation events it did best as %s", report.Blend)
	}
	var columns []string
	for _, cutoff := range report.Cutoffs {
		columns = append(columns, fmt.Sprint("HR@", cutoff), fmt.Sprint("NDCG@", cutoff))
	}
	columns = append(columns, "MRR")
	addScores(p, "", report.Scores, append(columns, "coverage@10"))
	if report.New.Targets > 0 && report.Repeated.Targets > 0 {
		addScores(p, fmt.Sprintf("%d new to the user", report.New.Targets), report.New, columns)
		addScores(p, fmt.Sprintf("%d repeated", report.Repeated.Targets), report.Repeated, columns)
	}
	if untrained := report.Untrained; untrained.Targets > report.UnknownTargets {
		addScores(p, fmt.Sprintf("%d never trained on", untrained.Targets), untrained, columns)
		addRow(p, "model, among only such items", report.AmongUntrained, columns)
	}
}

func addScores(p *page, title string, scores train.Scores, columns []string) {
	p.linef("\n%s\t%s", title, strings.Join(columns, "\t"))
	row := func(name string, metrics train.Metrics) { addRow(p, name, metrics, columns) }
	if _, isChain := scores.Retriever.Get("mrr"); isChain {
		row("chain", scores.Metrics)
		row("retriever", scores.Retriever)
	} else {
		row("model", scores.Metrics)
	}
	row("old model", scores.Old)
	row("popular", scores.Baselines.Popular)
	row("recent", scores.Baselines.Recent)
	row("trending", scores.Baselines.Trending)
	row("repeat", scores.Baselines.Repeat)
}

// addRow leaves out metrics that were not measured.
func addRow(p *page, name string, metrics train.Metrics, columns []string) {
	for _, column := range columns {
		value, measured := metrics.Get(strings.ToLower(column))
		if !measured {
			return
		}
		name += fmt.Sprintf("\t%.4f", value)
	}
	p.linef("%s", name)
}

func describeComparison(c *train.Comparison) string {
	return fmt.Sprintf("%s against %s: %+.4f, 95%% interval %+.4f to %+.4f: %s", c.Metric, c.Model, c.Difference, c.Low, c.High, verdict(c))
}

func verdict(c *train.Comparison) string {
	switch {
	case c.Regressed:
		return "a regression"
	case c.High < 0:
		return "worse, but not surely by more than the tolerance"
	case c.Low > 0:
		return "better"
	}
	return "no clear difference"
}

func addTask(p *page, task train.TaskScores) {
	columns := [...]string{"auc", "logloss"}
	if task.Regression {
		columns = [...]string{"rmse", "mae"}
		p.linef("\n%s: %d targets\tRMSE\tMAE", task.Name, task.Targets)
	} else {
		p.linef("\n%s: %d of %d positive\tAUC\tlog loss", task.Name, task.Positives, task.Targets)
	}
	row := func(name string, metrics train.TaskMetrics) {
		if len(metrics) == 0 {
			return
		}
		for _, column := range columns {
			if value, measured := metrics[column]; measured {
				name += fmt.Sprintf("\t%.4f", value)
			} else {
				name += "\t-"
			}
		}
		p.linef("%s", name)
	}
	row("model", task.TaskMetrics)
	row("old model", task.Old)
	row("item means", task.Baselines["item"])
	row("item and user means", task.Baselines["item+user"])
}
