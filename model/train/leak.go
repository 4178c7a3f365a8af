package train

import (
	"fmt"
	"slices"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/core"
)

// checkLeak is checkUntrained, unless the options or a validation split lift it.
func (o EvalOptions) checkLeak(provenance model.Provenance, split *dataset.Split) error {
	if o.AllowTrained || split.Validation != "" {
		return nil
	}
	return checkUntrained(provenance, split)
}

// checkUntrained refuses targets that are no newer than the training events, unless training held them out.
func checkUntrained(provenance model.Provenance, split *dataset.Split) error {
	if endsEarly(provenance, split.Log) && split.Log.Summary.First == provenance.LogStart {
		return core.Invalidf("the log starts where the training log did and ends at %s, so the model, trained through %s, was trained on its targets: "+
			"evaluate on the whole log", formatTime(split.Log.Summary.Last), formatTime(provenance.TrainedThrough))
	}
	if provenance.Holdout == "" {
		return nil // an import says nothing of its training
	}
	wasHeldOut := heldOutBy(provenance, split.Log)
	trained, all := 0, 0
	for _, c := range split.Cases {
		all += len(c.Targets)
		inherited := provenance.InheritedThrough != 0 && c.Now <= provenance.InheritedThrough
		if inherited || !wasHeldOut(c) && (c.Now <= provenance.TrainedThrough || !provenance.Timed) {
			trained += len(c.Targets)
		}
	}
	if trained == 0 {
		return nil
	}
	how, advice := fmt.Sprintf("with the hold-out %q", provenance.Holdout), "train with --holdout "+string(split.Holdout)
	if provenance.InheritedThrough != 0 {
		how += ", from a model trained through " + formatTime(provenance.InheritedThrough)
	}
	if !sameFilters(provenance, split.Log) {
		how += ", and with another --where or --drop-items"
	}
	if provenance.Timed {
		zone, _ := time.LoadLocation(split.Log.Options.Timezone) // the log was read in it
		how = "through " + formatTime(provenance.TrainedThrough) + " " + how
		advice = fmt.Sprintf("evaluate on later days with --holdout %s, or %s", time.Unix(provenance.TrainedThrough, 0).In(zone).AddDate(0, 0, 1).Format(time.DateOnly), advice)
	}
	return core.Invalidf("the model was trained %s, so it was trained on %d of these %d targets: %s", how, trained, all, advice)
}

// heldOutBy returns a test of whether training held a case out although it is no newer than the training events.
func heldOutBy(provenance model.Provenance, log *dataset.Log) func(dataset.Case) bool {
	rule := dataset.Holdout(provenance.Holdout)
	if !sameFilters(provenance, log) {
		rule = dataset.HoldoutNone // other filters give users other last events
	}
	return func(c dataset.Case) bool {
		times := log.History(c.User).Times
		return rule == dataset.HoldoutLast && len(c.History.Items)+1 == len(times) ||
			rule == dataset.HoldoutLastTime && c.Now == times[len(times)-1]
	}
}

func sameFilters(provenance model.Provenance, log *dataset.Log) bool {
	trained, err := dataset.Remembered(provenance.Log)
	sameSet := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	return err == nil && sameSet(trained.Where, log.Options.Where) && sameSet(trained.DropItems, log.Options.DropItems)
}

// endsEarly reports whether the model was trained on events newer than all of a log's.
func endsEarly(provenance model.Provenance, log *dataset.Log) bool {
	return provenance.Holdout != "" && provenance.Timed && log.Timed && log.Summary.Last < provenance.TrainedThrough
}

func formatTime(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }
