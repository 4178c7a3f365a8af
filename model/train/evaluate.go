package train

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/core"
)

// EvalOptions changes the protocol of [Evaluate].
type EvalOptions struct {
	Seen model.Seen // by default the model's
	// Cutoffs are the lengths of list to judge besides 10, up to 2,500. The default is 50.
	Cutoffs []int
	// AllowTrained accepts targets no newer than the model's training events, for a log other than the one trained on.
	AllowTrained bool

	// Against is an old model to compare with, by Metric ("ndcg@10" by default).
	// Tolerance is the fall in that metric that is no regression.
	Against   *model.Model
	Metric    string
	Tolerance float64

	brief bool // leave out the baselines and coverage, which take as long as the rest
}

// Validate finds the faults that need no model to be seen.
func (o EvalOptions) Validate() error {
	for _, cutoff := range o.Cutoffs {
		if cutoff < 1 || cutoff > maxCutoff {
			return core.Invalidf("--cutoffs: %d is not from 1 to %d", cutoff, maxCutoff)
		}
	}
	if !(o.Tolerance >= 0 && o.Tolerance < 1) {
		return core.Invalidf("--tolerance is %v; it is a fall in the metric, at least 0 and below 1, such as 0.005", o.Tolerance)
	}
	_, err := o.metric()
	return err
}

func (o EvalOptions) metric() (metric, error) { return parseMetric(cmp.Or(o.Metric, "ndcg@10")) }

func (o EvalOptions) cutoffs() []int {
	cutoffs := append([]int{mainCutoff}, o.Cutoffs...)
	if o.Cutoffs == nil {
		cutoffs = append(cutoffs, 50)
	}
	if by, _ := o.metric(); by != mrr {
		cutoffs = append(cutoffs, by.cutoff)
	}
	slices.Sort(cutoffs)
	return slices.Compact(cutoffs)
}

// Evaluate ranks each of a split's targets among all of the model's items, by the
// model and by three baselines. As in the paper, [model.SeenDrop] leaves out only the
// items that the model reads: the newest MaxLen. It refuses targets that the model was trained on.
// A ranker instead predicts its tasks for each held-out event, and the report has Tasks.
func Evaluate(ctx context.Context, m *model.Model, split *dataset.Split, options EvalOptions) (*Report, error) {
	if m == nil {
		return nil, core.Invalidf("there is no model to evaluate")
	}
	contents := (*core.Engine)(m).Contents()
	seen, err := core.ChooseSeen(options.Seen, contents.Provenance.Seen)
	if err := cmp.Or(err, options.Validate()); err != nil {
		return nil, err
	}
	if split == nil || len(split.Cases) == 0 {
		return nil, core.Invalidf("there is nothing to evaluate: no user has an event that is held out and an earlier one")
	}
	if contents.Signals != nil {
		return evaluateRanker(ctx, m, split, options)
	}
	t := newTargets(split, seen, options)
	judged, err := t.newJudge(m)
	if err != nil {
		return nil, err
	}
	var old *judge
	if options.Against != nil {
		if old, err = t.newJudge(options.Against); err != nil {
			return nil, fmt.Errorf("--against: %w", err)
		}
	}

	r := &Report{
		Protocol: protocol(split, seen, contents.Config.MaxLen), Model: m.ID(), Holdout: string(split.Holdout), Seen: seen,
		Cutoffs: t.cutoffs, Users: t.users, Items: judged.catalogue, UnknownTargets: judged.unknownTargets,
	}
	if err := judged.rank(ctx); err != nil {
		return nil, err
	}
	t.record(r, &judged.outcome, func(s *Scores) *Metrics { return &s.Metrics })
	if !options.brief {
		b := newBaselines(t, judged)
		if err := b.rank(ctx); err != nil {
			return nil, err
		}
		t.record(r, &b.popular, func(s *Scores) *Metrics { return &s.Baselines.Popular })
		t.record(r, &b.recent, func(s *Scores) *Metrics { return &s.Baselines.Recent })
		t.record(r, &b.repeat, func(s *Scores) *Metrics { return &s.Baselines.Repeat })
	}
	r.Warnings = slices.Concat(splitWarnings(split, seen), judged.warnings("the model"), r.baselineWarnings())
	if old != nil {
		if err := old.rank(ctx); err != nil {
			return nil, fmt.Errorf("--against: %w", err)
		}
		t.record(r, &old.outcome, func(s *Scores) *Metrics { return &s.Old })
		by, _ := options.metric()
		r.Against = t.compare(judged.ranks, old.ranks, by, options.Tolerance)
		r.Against.Model = options.Against.ID()
		r.Warnings = append(r.Warnings, old.warnings("the old model")...)
	}
	return r, nil
}

func protocol(split *dataset.Split, seen model.Seen, maxLen int) string {
	rule := cmp.Or(split.Validation, split.Holdout)
	targets, pool := "each user's last event, ranked", "all items"
	switch {
	case rule == dataset.HoldoutLastTime:
		targets = "each item at a user's last time, ranked from earlier times"
	case rule.IsDate():
		targets = fmt.Sprintf("each distinct user, day (%s) and item from that day on, ranked from earlier days", cmp.Or(split.Log.Options.Timezone, "UTC"))
	}
	if seen == model.SeenDrop {
		pool = fmt.Sprintf("all items but those of the user's %d events before", maxLen)
	}
	return fmt.Sprintf("%s: %s among %s", holdoutName(split), targets, pool)
}

func holdoutName(split *dataset.Split) string {
	if split.Validation != "" {
		return "validation, " + string(split.Validation)
	}
	return string(split.Holdout)
}

func noKnownTarget(split *dataset.Split, knownID string) error {
	return core.Invalidf("the model knows none of the log's targets: the log has ids such as %q, and the model such as %q",
		split.Log.Items[split.Cases[0].Targets[0]], knownID)
}
