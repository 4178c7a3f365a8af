package train

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
)

// ErrLearnt is the [ErrNoTargets] of a model that was trained on every target.
var ErrLearnt = fmt.Errorf("%w", ErrNoTargets)

// admit returns the cases that the models may be measured on, and notes what about the models may mislead.
func (r *Report) admit(models []*model.Model, split *dataset.Split, options EvalOptions) (*dataset.Split, error) {
	var faults []string
	trained, targets := make([]bool, len(split.Cases)), countTargets(split.Cases)
	names := modelNames[:len(models):len(models)]
	if options.Ranker != nil {
		models, names = append(slices.Clip(models), options.Ranker), append(names, "the ranker")
	}
	for i, m := range models {
		about := m.Describe()
		var leak eval.Leak
		if !options.AllowTrained && split.Validation == "" {
			leak = eval.FindLeak(about.Provenance, inside.Contents(m), split)
		}
		r.Warnings = append(r.Warnings, provenanceWarnings(names[i], about, split.Log, leak)...)
		if leak.Targets > 0 {
			faults = append(faults, fmt.Sprintf("%s was trained on %d of these %d targets (%s)", names[i], leak.Targets, targets, howTrained(about.Provenance)))
		}
		for c, leaks := range leak.Cases {
			trained[c] = trained[c] || leaks
		}
	}
	if faults == nil {
		return split, nil
	}
	rest := split.Filter(func(i int) bool { return !trained[i] })
	r.TrainedTargets = targets - countTargets(rest.Cases)
	switch fault := strings.Join(faults, ", and "); {
	case !options.SkipTrained:
		return nil, invalid.Errorf("%s: %s", fault, leakAdvice(split, models, targets-r.TrainedTargets))
	case len(rest.Cases) == 0:
		return nil, invalid.Errorf("%w: %s", ErrLearnt, fault)
	}
	return rest, nil
}

func countTargets(cases []dataset.Case) (targets int) {
	for i := range cases {
		targets += len(cases[i].Targets)
	}
	return targets
}

func howTrained(provenance model.Provenance) string {
	how := fmt.Sprintf("with the hold-out %q", provenance.Holdout)
	if provenance.Timed {
		how = "through " + formatTime(provenance.TrainedThrough) + ", " + how
	}
	if provenance.InheritedThrough != 0 {
		how += ", from a model trained through " + formatTime(provenance.InheritedThrough)
	}
	return how
}

// DayAfter returns the first day, in a log's time zone, that is newer than all that the models
// have learnt or counted. It is empty if they or the log have no times. A nil model is passed over.
func DayAfter(log *dataset.Log, models ...*model.Model) dataset.Holdout {
	var through int64
	for _, m := range models {
		if m == nil {
			continue
		}
		about := m.Describe()
		if through = max(through, about.Provenance.TrainedThrough); about.Blend != nil {
			through = max(through, about.Blend.CountedThrough)
		}
	}
	if !log.Timed || through == 0 {
		return ""
	}
	zone, _ := time.LoadLocation(log.Options.Timezone) // the log was read in it
	return dataset.Holdout(time.Unix(through, 0).In(zone).AddDate(0, 0, 1).Format(time.DateOnly))
}

// leakAdvice names only what will work for all of the models.
func leakAdvice(split *dataset.Split, models []*model.Model, untrained int) string {
	var ways []string
	if day := string(DayAfter(split.Log, models...)); day != "" {
		if _, err := split.Log.Split(dataset.Holdout(day)); err == nil {
			ways = append(ways, "evaluate on the later days with Split.Holdout="+day)
		} else {
			ways = append(ways, "wait for a log that has events from "+day+" on")
		}
	}
	if untrained > 0 {
		ways = append(ways, fmt.Sprintf("measure the other %d with EvalOptions.SkipTrained", untrained))
	}
	afresh := [...]string{1: "train afresh", 2: "train both afresh", 3: "train all three afresh"}[len(models)]
	return strings.Join(append(ways, afresh+" with Split.Holdout="+string(split.Holdout)), ", or ")
}

func formatTime(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }
