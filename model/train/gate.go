package train

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
)

// gateMetric looks far down the lists, so that even a small night shows a broken model.
const gateMetric = "ndcg@100"

// gateTolerance is the share of that by which a model must surely fall to have regressed. Without it chance
// alone would stop one night in forty, and a model that is kept goes stale.
const gateTolerance = 0.02

// networkTolerance is the same for the networks alone, which are compared too, since a blend can hide a broken one.
const networkTolerance = 0.05

// Compare sets the model as it is now against an older one, on those of the split's held-out events that neither has learnt.
// The error is [ErrNoTargets] if there are none. In a [Group], every rank calls it.
func (t *Trainer) Compare(ctx context.Context, old *model.Snapshot) (*Comparison, error) {
	snapshot, err := t.Snapshot()
	if err != nil {
		return nil, err
	}
	type outcome struct {
		*Comparison
		Nothing string
	}
	found, err := fromRankZero(t.group, func() (outcome, error) {
		comparison, err := t.compare(ctx, snapshot, old)
		if errors.Is(err, ErrNoTargets) {
			return outcome{Nothing: strings.TrimPrefix(err.Error(), ErrNoTargets.Error())}, nil
		}
		return outcome{Comparison: comparison}, err
	})
	if err == nil && found.Comparison == nil {
		err = invalid.Errorf("%w%s", ErrNoTargets, found.Nothing)
	}
	return found.Comparison, err
}

func (t *Trainer) compare(ctx context.Context, snapshot, old *model.Snapshot) (*Comparison, error) {
	split := t.given
	if split == nil {
		return nil, ErrNoTargets
	}
	m, err := snapshot.Open(model.Options{Backend: t.lease.Device})
	if err != nil {
		return nil, err
	}
	defer func() { _ = m.Close() }()
	against, err := old.Open(model.Options{Beside: m})
	if err != nil {
		return nil, err
	}
	defer func() { _ = against.Close() }()
	// An item that has just been retired would count against the new model alone.
	vocabulary := inside.Contents(m).Vocabulary
	toModel := vocabulary.FindAll(split.Log.Items)
	split = split.Filter(func(i int) bool {
		return !slices.ContainsFunc(split.Cases[i].Targets, func(item int32) bool { return toModel[item] >= 0 && int(toModel[item]) < vocabulary.Retired })
	})
	split = sampled(split, reportedCases)
	served, err := t.compareOn(ctx, m, against, split, gateTolerance)
	if inside.Contents(m).Blend == nil || err == nil && served.Regressed || err != nil && !errors.Is(err, ErrNoTargets) {
		return served, err
	}
	// The networks can be compared even on events that a blend has already counted.
	alone, aloneErr := t.compareNetworks(ctx, m, against, split)
	switch {
	case aloneErr == nil && (served == nil || alone.Regressed):
		return alone, nil
	case aloneErr == nil || errors.Is(aloneErr, ErrNoTargets):
		return served, err
	}
	return nil, aloneErr
}

func (t *Trainer) compareOn(ctx context.Context, m, old *model.Model, split *dataset.Split, tolerance float64) (*Comparison, error) {
	options := EvalOptions{Against: old, SkipTrained: true, brief: true}
	if slices.Contains(m.Describe().Calls, "recommend") || t.retrieval != nil {
		options.Metric = gateMetric
	}
	report, err := t.retrieval.evaluate(ctx, m, split, options)
	if err != nil {
		return nil, err
	}
	c := report.Against
	if was, measured := report.Old.Get(gateMetric); measured {
		c.Tolerance, c.Regressed = tolerance*was, c.High < -tolerance*was
	}
	return c, nil
}

func (t *Trainer) compareNetworks(ctx context.Context, m, old *model.Model, split *dataset.Split) (*Comparison, error) {
	networks := []*model.Model{m, old}
	for i, blended := range networks {
		network, err := inside.WithoutBlend(blended)
		if err != nil {
			return nil, err
		}
		defer func() { _ = network.Close() }()
		networks[i] = network
	}
	c, err := t.compareOn(ctx, networks[0], networks[1], split, networkTolerance)
	if err == nil {
		c.Metric += " of the network alone"
	}
	return c, err
}
