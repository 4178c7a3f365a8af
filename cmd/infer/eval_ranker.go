package main

import (
	"fmt"

	"github.com/transducer/transducer/model/train"
)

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
