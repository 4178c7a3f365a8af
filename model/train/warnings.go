package train

import (
	"fmt"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/inside"
)

// The shares of a log from which a trait of it is worth a warning.
const (
	manyTied    = 0.01
	manyRepeats = 0.1
	manyUnknown = 0.1
)

// splitWarnings says what in a log makes this hold-out or this policy mislead.
func splitWarnings(split *dataset.Split, seen model.Seen) (warnings []string) {
	if tied, cases := split.Tied, len(split.Cases); split.Holdout == dataset.HoldoutLast && float64(tied) > manyTied*float64(cases) {
		warnings = append(warnings, fmt.Sprintf(
			"for %d of %d users the last event shares its time with others, as in a basket: the hold-out \"last\" leaks the basket "+
				"into the history and flatters the model; use Split.Holdout=last-time", tied, cases))
	}
	if seen != model.SeenDrop {
		return warnings
	}
	if share := split.Log.RepeatShare(); share >= manyRepeats {
		warnings = append(warnings, fmt.Sprintf(
			"%.0f%% of the events repeat an item of the same user, and seen items are never recommended; use Options.Seen=keep to allow them", 100*share))
	}
	return warnings
}

func provenanceWarnings(who string, about model.Description, log *dataset.Log, leak eval.Leak) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	provenance := about.Provenance
	if provenance.Timed && !log.Timed && inside.Shape(about.Config).ReadsTimes() {
		warn("%s was trained with times and the log has none: its events count as simultaneous", who)
	}
	if about.Actions != nil && log.Actions == nil {
		warn("%s reads actions and the log has none: name their column with Options.Action", who)
	}
	if leak.Possible {
		warn("%s was trained through %s, and does not recognise this log: if it holds the same events under other ids or times, the model may have been trained on these targets", who, formatTime(provenance.TrainedThrough))
	}
	if provenance.RowIDs {
		warn("%s was imported without ImportOptions.Items, so its ids are row numbers: these figures hold only if the log's ids are too", who)
	}
	return warnings
}

func (r *Report) baselineWarnings() []string {
	name, best := "popular", r.Baselines.Popular
	if r.Baselines.Recent.NDCG10 > best.NDCG10 {
		name, best = "recent", r.Baselines.Recent
	}
	if r.Baselines.Trending.NDCG10 > best.NDCG10 {
		name, best = "trending", r.Baselines.Trending
	}
	if r.Baselines.Repeat.NDCG10 > best.NDCG10 {
		name, best = "repeat", r.Baselines.Repeat
	}
	if r.NDCG10 >= best.NDCG10 {
		return nil
	}
	return []string{fmt.Sprintf(
		"the model scores below the best baseline, %q: NDCG@10 is %.4f against %.4f; it may need more epochs or more events", name, r.NDCG10, best.NDCG10)}
}

func (r *Report) taskWarnings() (warnings []string) {
	if all := r.Targets + r.UnknownTargets; float64(r.UnknownTargets) >= manyUnknown*float64(all) {
		warnings = append(warnings, fmt.Sprintf("%d of %d held-out events have items that a model does not know, and are left out", r.UnknownTargets, all))
	}
	for _, task := range r.Tasks {
		name, value := task.headline()
		if name == "logloss" {
			warnings = append(warnings, fmt.Sprintf("the task %q has one class, or no label, among the targets, and so no AUC", task.Name))
			continue
		}
		for _, baseline := range [...]string{"item+user", "item"} {
			if other, found := task.Baselines[baseline][name]; found && (name == "auc" && value < other || name == "rmse" && value > other) {
				warnings = append(warnings, fmt.Sprintf("in the task %q the model scores below the baseline %q: %s is %.4f against %.4f; it may need more events, or another number of epochs",
					task.Name, baseline, name, value, other))
				break
			}
		}
	}
	return warnings
}
