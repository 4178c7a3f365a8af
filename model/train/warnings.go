package train

import (
	"fmt"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// The shares of a log from which a trait of it is worth a warning.
const (
	manyTied    = 0.01
	manyRepeats = 0.1
	manyUnknown = 0.1
)

// splitWarnings says what in a log makes this hold-out or this policy mislead.
func splitWarnings(split *dataset.Split, seen model.Seen) (warnings []string) {
	if tied, cases := split.Tied, len(split.Cases); float64(tied) > manyTied*float64(cases) {
		warnings = append(warnings, fmt.Sprintf(
			"for %d of %d users the last event shares its time with others, as in a basket: the hold-out \"last\" leaks the basket "+
				"into the history and flatters the model; use --holdout last-time", tied, cases))
	}
	if seen != model.SeenDrop {
		return warnings
	}
	if share := split.Log.RepeatShare(); share >= manyRepeats {
		warnings = append(warnings, fmt.Sprintf(
			"%.0f%% of the events repeat an item of the same user, and seen items are never recommended; use --seen keep to allow them", 100*share))
	}
	return warnings
}

// resultWarnings says what in a report should not be overlooked.
func (r *Report) resultWarnings(provenance model.Provenance, log *dataset.Log) (warnings []string) {
	if provenance.Timed && !log.Timed {
		warnings = append(warnings, "the model was trained with times and the log has none: its events count as simultaneous")
	}
	if endsEarly(provenance, log) {
		warnings = append(warnings, fmt.Sprintf(
			"the model was trained through %s, past the end of this log: it may have been trained on these targets", formatTime(provenance.TrainedThrough)))
	}
	if provenance.RowIDs {
		warnings = append(warnings, "the model was imported without --items, so its ids are row numbers: these figures hold only if the log's ids are too")
	}
	if float64(r.UnknownTargets) >= manyUnknown*float64(r.Targets) {
		warnings = append(warnings, fmt.Sprintf("%d of %d targets are items that the model does not know, and count as misses", r.UnknownTargets, r.Targets))
	}
	name, best := "popular", r.Baselines.Popular
	if r.Baselines.Recent.NDCG10 > best.NDCG10 {
		name, best = "recent", r.Baselines.Recent
	}
	if r.Baselines.Repeat.NDCG10 > best.NDCG10 {
		name, best = "repeat", r.Baselines.Repeat
	}
	if r.NDCG10 < best.NDCG10 {
		warnings = append(warnings, fmt.Sprintf(
			"the model scores below the best baseline, %q: NDCG@10 is %.4f against %.4f; it may need more epochs or more events", name, r.NDCG10, best.NDCG10))
	}
	return warnings
}
