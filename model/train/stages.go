package train

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/blend"
)

// A run has up to three stages, each of which may add items. The position's Stage is one of these.
const (
	// mainStage trains on the split, less any validation events. With a blend it ends by fitting that on them.
	mainStage = iota
	// validationStage then learns the validation events too.
	validationStage
	// heldOutStage learns the events of the hold-out "auto", once they have been reported on.
	heldOutStage
)

// afreshShare is the share of new events from which a later stage starts afresh. Fewer are learnt as in fine-tuning.
const afreshShare = 0.2

// searches reports whether the stage is the first of a new model with a blend.
func (t *Trainer) searches() bool {
	return t.contents.Config.Blend && t.at.Stage == mainStage && t.contents.Provenance.From == ""
}

// catchesUp reports whether the stage fine-tunes what the one before left.
func (t *Trainer) catchesUp() bool { return t.at.Stage != mainStage && !t.at.Refit }

// stageConfig is the run's config as it applies to the stage.
func (t *Trainer) stageConfig() model.Config {
	config := t.contents.Config
	if t.catchesUp() {
		config = forFineTuning(config)
		config.Epochs = min(config.Epochs, t.contents.Config.Epochs)
	}
	if t.searches() && t.validation == nil {
		config.Patience = 0
	}
	return config
}

// stageSplit returns the events that a stage may train on.
func (t *Trainer) stageSplit(stage int) (*dataset.Split, error) {
	if stage == heldOutStage {
		return t.given.Log.Split(dataset.HoldoutNone)
	}
	return t.given, nil
}

// nextStage ends the stage whose epochs are over, and reports whether it has begun another.
func (t *Trainer) nextStage(ctx context.Context) (begun bool, err error) {
	if t.searches() && t.validation != nil {
		err := t.withModel(func(m *model.Model, snapshot *model.Snapshot) error {
			return t.fitBlend(ctx, m, snapshot, t.validation)
		})
		if err != nil {
			return false, err
		}
		return true, t.advanceTo(validationStage)
	}
	if t.at.Stage == heldOutStage || t.given.Holdout != dataset.HoldoutAuto || len(t.given.Cases) == 0 {
		return false, nil
	}
	err = t.withModel(func(m *model.Model, snapshot *model.Snapshot) error {
		if err := t.report(ctx, m); err != nil || t.contents.Blend == nil {
			return err
		}
		return t.fitBlend(ctx, m, snapshot, t.given.Filter(func(i int) bool { return t.unlearnt().hasAll(&t.given.Cases[i]) }))
	})
	if err != nil {
		return false, err
	}
	return true, t.advanceTo(heldOutStage)
}

// reportedCases bounds the cases of a stored report.
const reportedCases = 20_000

// report measures the model on the held-out events, and keeps that in its provenance.
func (t *Trainer) report(ctx context.Context, m *model.Model) error {
	report, err := t.retrieval.evaluate(ctx, m, sampled(t.given, reportedCases), EvalOptions{SkipTrained: true})
	if errors.Is(err, ErrNoTargets) {
		t.lease.Logger.Warn(fmt.Sprintf("the model could not be measured: %v", err))
		return nil
	}
	if err == nil {
		t.contents.Provenance.Report, err = json.Marshal(report)
	}
	return err
}

// sampled returns a split with at most about so many of its cases: those of every n-th user who has any.
func sampled(split *dataset.Split, most int) *dataset.Split {
	every, users := number.CeilDiv(len(split.Cases), most), -1
	if every <= 1 {
		return split
	}
	return split.Filter(func(i int) bool {
		if i == 0 || split.Cases[i].User != split.Cases[i-1].User {
			users++
		}
		return users%every == 0
	})
}

// findings are what rank 0 finds by running the model, and tells the others.
type findings struct {
	Blend  *blend.Blend    // without counts
	Report json.RawMessage `json:",omitempty"`
}

// withModel has rank 0 use the model as it is now, to change the blend's fits and the report.
func (t *Trainer) withModel(use func(*model.Model, *model.Snapshot) error) error {
	snapshot, err := t.Snapshot()
	if err != nil {
		return err
	}
	return t.withSnapshot(snapshot, use)
}

func (t *Trainer) withSnapshot(snapshot *model.Snapshot, use func(*model.Model, *model.Snapshot) error) error {
	c := &t.contents
	found, err := fromRankZero(t.group, func() (found findings, err error) {
		m, err := snapshot.Open(model.Options{Backend: t.lease.Device})
		if err != nil {
			return found, err
		}
		err = errors.Join(use(m, snapshot), m.Close())
		if found.Report = c.Provenance.Report; c.Blend != nil {
			found.Blend = new(*c.Blend)
			found.Blend.Counts = blend.Counts{}
		}
		return found, err
	})
	if err != nil {
		return err
	}
	if c.Provenance.Report = found.Report; c.Blend != nil {
		found.Blend.Counts, c.Blend = c.Blend.Counts, found.Blend
	}
	return nil
}

// advanceTo begins a later stage from the weights as they are.
func (t *Trainer) advanceTo(stage int) error {
	values, err := t.values()
	if err != nil {
		return err
	}
	values = t.ofModel(values)
	if t.split, err = t.stageSplit(stage); err != nil {
		return err
	}
	c, old, events := &t.contents, t.contents.Vocabulary, 0
	for user := range t.split.Log.Users {
		events += len(t.split.Train(user).Items)
	}
	isMuch := float64(events-c.Provenance.Events) > afreshShare*float64(events)
	afresh := c.Provenance.From == "" && (isMuch || c.Config.Refit && stage == validationStage)
	t.at = position{Stage: stage, Refit: afresh, BestEpoch: cmp.Or(c.Provenance.BestEpoch, c.Config.Epochs)}
	t.validation, t.lacking, t.fallback, t.updates = nil, selection{}, nil, 0
	if t.Unlearnt = !afresh; afresh {
		values, t.earlier, t.OldThrough, t.StageEvents, c.Provenance.Steps = nil, nil, 0, 0, 0
	} else {
		t.earlier, t.OldThrough, t.OldHeld, t.StageEvents = c.Learnt, c.Provenance.TrainedThrough, nil, c.Provenance.Events
	}
	growth, err := t.grow(old, t.split, t.Barred, nil)
	if err != nil {
		return err
	}
	if t.oldCounts = growth.Counts; afresh {
		t.oldCounts = nil
	}
	t.freeNetwork()
	return t.beginStage(func() error {
		if afresh {
			return t.load(nil)
		}
		return t.load(t.grown(values, old, growth.Sources))
	})
}
