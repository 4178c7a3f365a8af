package train

import (
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/core"
)

// checkUntrained refuses targets that are no newer than the training events, unless training held them out.
func checkUntrained(provenance model.Provenance, split *dataset.Split) error {
	if endsEarly(provenance, split.Log) && split.Log.Summary.First == provenance.LogStart {
		return core.Invalidf("the log starts where the training log did and ends at %s, so the model, trained through %s, was trained on its targets: "+
			"evaluate on the whole log", formatTime(split.Log.Summary.Last), formatTime(provenance.TrainedThrough))
	}
	trainedWith := dataset.Holdout(provenance.Holdout)
	if trainedWith == "" || trainedWith == split.Holdout || trainedWith == dataset.HoldoutLastTime {
		return nil
	}
	trained := 0
	for _, c := range split.Cases {
		heldOut := trainedWith == dataset.HoldoutLast && len(c.History.Items)+1 == len(split.Log.History(c.User).Items)
		if !heldOut && (c.Now <= provenance.TrainedThrough || !provenance.Timed) {
			trained++
		}
	}
	if trained == 0 {
		return nil
	}
	through := ""
	if provenance.Timed {
		through = " through " + formatTime(provenance.TrainedThrough)
	}
	return core.Invalidf("the model was trained%s with the hold-out %q, so it was trained on the targets of %d of these %d users: "+
		"evaluate on later events, or train with --holdout %s", through, trainedWith, trained, len(split.Cases), split.Holdout)
}

// endsEarly reports whether the model was trained on events newer than all of a log's.
func endsEarly(provenance model.Provenance, log *dataset.Log) bool {
	return provenance.Holdout != "" && provenance.Timed && log.Timed && log.Summary.Last < provenance.TrainedThrough
}

func formatTime(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }
