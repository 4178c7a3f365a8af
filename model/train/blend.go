package train

import (
	"context"
	"fmt"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/inside"
)

// fittedCases bounds the cases that a blend is fitted on at once, and that early stopping measures beside one.
const fittedCases = 4000

// blendValidation returns the events that a new model's blend is fitted on, or nil if there are too few.
// They are like the held-out ones where those are users' last, and otherwise the newest days.
func (t *Trainer) blendValidation() *dataset.Split {
	validation := t.split.Newest()
	if holdout := t.split.Holdout; holdout == dataset.HoldoutLast || holdout == dataset.HoldoutLastTime {
		if alike, err := t.split.Validate(); err == nil {
			validation = alike
		}
	}
	if len(validation.Cases) < dataset.MinCases {
		return nil
	}
	return sampled(validation, fittedCases)
}

// fitBlend updates the blend's fits on a split's cases, which a model's network has not been trained on.
func (t *Trainer) fitBlend(ctx context.Context, m *model.Model, snapshot *model.Snapshot, split *dataset.Split) error {
	if len(split.Cases) == 0 {
		return nil
	}
	file, b := inside.File(snapshot), t.contents.Blend
	contents, isDaily := file.Contents, split.Cases[0].Day != 0
	if contents.Blend == nil || isDaily && contents.Counted != nil {
		// Its counts are missing or ahead of its network, so they are made again from the log.
		contents.Blend = blend.New(t.contents.Config.Temperature)
		if !isDaily {
			everything := func(int, int) bool { return true }
			events := eval.InItemsOf(contents.Vocabulary, split.Log, eval.Events(split.Log, contents.Actions, split.Train, everything))
			contents.Blend = contents.Blend.Counting(contents.Vocabulary.Len(), nil, events)
		}
	}
	vectors, err := file.Network().UnitVectors(file.Weights)
	if err != nil {
		return err
	}
	examples, err := eval.Examples(ctx, m, &contents, vectors, sampled(split, fittedCases))
	if err != nil {
		return fmt.Errorf("fitting the blend: %w", err)
	}
	if t.contents.Blend = b.Update(examples); b.Keep.Cases == 0 {
		t.contents.Blend.Daily = isDaily
	}
	return nil
}

// refitBlend brings the fits up to date before a fine-tuning, on the new events and with the network that has not seen them.
func (t *Trainer) refitBlend(ctx context.Context) error {
	parent := t.parent
	if t.parent = nil; parent == nil {
		return nil
	}
	var split *dataset.Split
	if b := t.contents.Blend; t.split.Log.Timed && t.OldThrough != 0 && (b.Daily || b.Keep.Cases == 0) {
		split = t.split.Divide(func(_ int, events dataset.History) int { return firstAt(events.Times, t.OldThrough+1) })
	} else if split, _ = t.split.Validate(); split == nil {
		return nil
	}
	split = split.Filter(func(i int) bool { return t.unlearnt().hasAll(&split.Cases[i]) })
	return t.withSnapshot(parent, func(m *model.Model, snapshot *model.Snapshot) error { return t.fitBlend(ctx, m, snapshot, split) })
}
