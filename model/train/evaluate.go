package train

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
)

// EvalOptions changes the protocol of [Evaluate].
type EvalOptions struct {
	Seen model.Seen // by default the model's
	// TargetAction names the actions of the targets as [model.Config.TargetAction] does. By default they
	// are those of [dataset.Split.Targeting], if that was called, and otherwise those of the Ranker's first task or the ones that the model predicts.
	TargetAction string
	// Cutoffs are the lengths of list to judge besides 10, up to 2,500. The default is 50.
	Cutoffs []int
	// SeenWindow makes [model.SeenDrop] leave out only the items of the newest MaxLen events, as the HSTU paper does.
	// By default it leaves out the whole history, as serving does.
	SeenWindow bool
	// Targets that a model was trained on are an error. AllowTrained measures them all the same, and SkipTrained leaves them out.
	AllowTrained, SkipTrained bool

	// Ranker, if set, reorders the model's lists as in a [model.Chain]. The report is then of the chain, beside the retriever alone.
	Ranker *model.Model
	// Against is an old model to compare with, by Metric ("ndcg@10" by default). With a Ranker it may be an old ranker for the same retriever.
	// Tolerance is the fall in that metric that is no regression.
	Against   *model.Model
	Metric    string
	Tolerance float64

	brief bool // leave out the baselines, coverage and the warnings about the log, which take as long as the rest
}

// Validate finds the faults that need no model to be seen.
func (o EvalOptions) Validate() error {
	for _, cutoff := range o.Cutoffs {
		if cutoff < 1 || cutoff > eval.MaxCutoff {
			return invalid.Errorf("EvalOptions.Cutoffs: %d is not from 1 to %d", cutoff, eval.MaxCutoff)
		}
	}
	if !(o.Tolerance >= 0 && o.Tolerance < 1) {
		return invalid.Errorf("EvalOptions.Tolerance is %v; it is a fall in the metric, at least 0 and below 1, such as 0.005", o.Tolerance)
	}
	_, err := o.metric()
	return err
}

func (o EvalOptions) metric() (eval.Metric, error) {
	return eval.ParseMetric(cmp.Or(o.Metric, "ndcg@10"))
}

func (o EvalOptions) cutoffs() []int {
	cutoffs := append([]int{eval.MainCutoff}, o.Cutoffs...)
	if o.Cutoffs == nil {
		cutoffs = append(cutoffs, 50)
	}
	if by, _ := o.metric(); by.Cutoff > 0 {
		cutoffs = append(cutoffs, by.Cutoff)
	}
	slices.Sort(cutoffs)
	return slices.Compact(cutoffs)
}

// ErrNoTargets is the error of an evaluation that has nothing to measure.
var ErrNoTargets = eval.ErrNoTargets

// Evaluate ranks each of a split's targets among all of the model's items, as [model.Model.Recommend]
// does, and does the same for the baselines. It refuses targets that the model was trained on.
// Under a date it replays a nightly refresh: a blend's counts and items move on each day, and no weight does.
// A ranker instead predicts its tasks for each held-out event, and the report has Tasks.
func Evaluate(ctx context.Context, m *model.Model, split *dataset.Split, options EvalOptions) (*Report, error) {
	if m == nil {
		return nil, invalid.Errorf("there is no model to evaluate")
	}
	if err := options.Validate(); err != nil {
		return nil, err
	}
	about, models := m.Describe(), []*model.Model{m}
	split, err := options.targets(split, about)
	if err != nil {
		return nil, err
	}
	if options.Against != nil {
		if models = append(models, options.Against); !slices.Equal(options.Against.Describe().Calls, about.Calls) && options.Ranker == nil {
			return nil, invalid.Errorf("a ranker can be compared only with a ranker")
		}
	}
	for _, ranker := range options.rankers() {
		if _, err := model.NewChain(m, ranker); err != nil {
			return nil, err
		}
	}
	r := &Report{Model: about.ID, Holdout: string(split.Holdout)}
	if split, err = r.admit(models, split, options); err != nil {
		return nil, err
	}
	measure := evaluateTasks
	if slices.Contains(about.Calls, "recommend") {
		measure = evaluateRanks
	}
	if err := measure(ctx, r, models, split, options); err != nil {
		return nil, err
	}
	return r, nil
}

// rankers lists those that are measured in a chain.
func (o EvalOptions) rankers() []*model.Model {
	switch {
	case o.Ranker == nil:
		return nil
	case o.Against != nil && o.Against.Describe().Signals != nil:
		return []*model.Model{o.Ranker, o.Against}
	}
	return []*model.Model{o.Ranker}
}

// targets returns the split with the actions to measure as its targets.
func (o EvalOptions) targets(split *dataset.Split, about model.Description) (_ *dataset.Split, err error) {
	if split == nil || len(split.Cases) == 0 {
		return nil, invalid.Errorf("%w: no user has an event that is held out and an earlier one", ErrNoTargets)
	}
	if _, chosen := split.Log.TargetActions(); chosen && o.TargetAction == "" {
		return split, nil
	}
	if o.TargetAction != "" && about.Signals != nil {
		return nil, invalid.Errorf("EvalOptions.TargetAction is for retrieval models, and this is a ranker")
	}
	if err := checkTargets(features.ParseTargets(o.TargetAction), split.Log); err != nil {
		return nil, err
	}
	config := about.Config
	if o.Ranker != nil && o.Ranker.Describe().Signals != nil {
		config.TargetAction = strings.Join(chainTargets(inside.Contents(o.Ranker).Schema.Tasks, config), ",")
	}
	config.TargetAction = cmp.Or(o.TargetAction, config.TargetAction)
	if split, err = targeting(split, config); err == nil && len(split.Cases) == 0 {
		err = invalid.Errorf("%w: no held-out event with the action %.200s follows an earlier one of its user", ErrNoTargets, config.TargetAction)
	}
	return split, err
}

// modelNames are those of the model and of the one to compare it with.
var modelNames = [...]string{"the model", "the old model"}

func ofModel(i int, err error) error {
	if i > 0 {
		return fmt.Errorf("EvalOptions.Against: %w", err)
	}
	return err
}

func evaluateRanks(ctx context.Context, r *Report, models []*model.Model, split *dataset.Split, options EvalOptions) (err error) {
	about := models[0].Describe()
	if r.Seen, err = inside.ChooseSeen(options.Seen, about.Provenance.Seen); err != nil {
		return err
	}
	if r.Cutoffs = options.cutoffs(); about.Blend != nil {
		r.Blend = map[model.Seen]string{model.SeenKeep: about.Blend.Keep, model.SeenDrop: about.Blend.Drop}[r.Seen]
	}
	rules := eval.Protocol{Seen: r.Seen, Actions: inside.Contents(models[0]).Actions}
	if options.SeenWindow && r.Seen == model.SeenDrop {
		rules.SeenWindow = about.Config.MaxLen
	}
	if !options.brief {
		rules.Listed = slices.Max(r.Cutoffs)
	}
	set, ranked := eval.NewSet(split, rules), make([]*eval.Ranked, len(models))
	ctx, cancel := context.WithCancel(ctx)
	baselines := sync.OnceValues(func() (eval.Baselines, error) { return set.Baselines(ctx, inside.Contents(models[0]).Vocabulary) })
	var counting sync.WaitGroup
	defer counting.Wait()
	defer cancel()
	if !options.brief && models[0].Device().ID != "cpu" { // whose work leaves cores free
		counting.Go(func() { _, _ = baselines() })
	}
	for i, m := range models {
		if i > 0 && len(options.rankers()) > 1 {
			ranked[i], err = set.Rerank(ctx, models[0], m, ranked[0])
		} else {
			ranked[i], err = set.Rank(ctx, m)
		}
		if err != nil {
			return ofModel(i, err)
		}
		if unknown, all := ranked[i].Unknown, len(set.Repeated); float64(unknown) >= manyUnknown*float64(all) {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%d of %d targets are items that %s does not know or has retired, and count as misses", unknown, all, modelNames[i]))
		}
	}
	by, _ := options.metric()
	if alone := ranked[0]; options.Ranker != nil {
		if ranked[0], err = set.Rerank(ctx, models[0], options.Ranker, alone); err != nil {
			return err
		}
		r.record(set, alone, alone.Outcome, func(s *Scores) *Metrics { return &s.Retriever })
		r.Ranker, r.Gain = options.Ranker.ID(), newComparison(set.Compare(ranked[0].Ranks, alone.Ranks, by), EvalOptions{Against: models[0]})
		if r.Gain.Regressed {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the chain is worse than its retriever alone: %s falls by %.4f; train the ranker afresh, or leave it out", r.Gain.Metric, -r.Gain.Difference))
		}
	}
	r.Protocol, r.Users, r.Items, r.UnknownTargets = protocol(split, rules), set.Users, ranked[0].Items, ranked[0].Unknown
	r.record(set, ranked[0], ranked[0].Outcome, func(s *Scores) *Metrics { return &s.Metrics })
	if among := ranked[0].OfUntrained(ranked[0].AmongUntrained); among != nil {
		r.AmongUntrained = metricsOf(eval.Means(among, r.Cutoffs))
	}
	if !options.brief {
		b, err := baselines()
		if err != nil {
			return err
		}
		b.Among(ranked[0])
		r.record(set, ranked[0], b.Popular, func(s *Scores) *Metrics { return &s.Baselines.Popular })
		r.record(set, ranked[0], b.Recent, func(s *Scores) *Metrics { return &s.Baselines.Recent })
		r.record(set, ranked[0], b.Trending, func(s *Scores) *Metrics { return &s.Baselines.Trending })
		r.record(set, ranked[0], b.Repeat, func(s *Scores) *Metrics { return &s.Baselines.Repeat })
	}
	if options.Against != nil {
		r.record(set, ranked[0], ranked[1].Outcome, func(s *Scores) *Metrics { return &s.Old })
		r.Against = newComparison(set.Compare(ranked[0].Ranks, ranked[1].Ranks, by), options)
	}
	if !options.brief {
		r.Warnings = slices.Concat(splitWarnings(split, r.Seen), r.Warnings, r.baselineWarnings())
	}
	return nil
}

// record puts an outcome in its place in each of a report's scores.
func (r *Report) record(set *eval.Set, model *eval.Ranked, o *eval.Outcome, place func(*Scores) *Metrics) {
	fresh, repeated := set.ByRepetition(o)
	r.Targets, *place(&r.Scores) = len(o.Ranks), metricsOf(o.Means(r.Cutoffs))
	r.New.Targets, *place(&r.New) = len(fresh), metricsOf(eval.Means(fresh, r.Cutoffs))
	r.Repeated.Targets, *place(&r.Repeated) = len(repeated), metricsOf(eval.Means(repeated, r.Cutoffs))
	if untrained := model.OfUntrained(o.Ranks); untrained != nil {
		r.Untrained.Targets, *place(&r.Untrained) = len(untrained), metricsOf(eval.Means(untrained, r.Cutoffs))
	}
}

func protocol(split *dataset.Split, rules eval.Protocol) string {
	rule := split.Rule
	targets, pool := "each user's last event, ranked", "all items"
	switch {
	case rule == dataset.HoldoutLastTime:
		targets = "each item at a user's last time, ranked from earlier times"
	case rule.IsDate():
		targets = fmt.Sprintf("each distinct user, day (%s) and item from that day on, ranked from earlier days", cmp.Or(split.Log.Options.Timezone, "UTC"))
	}
	if rules.SeenWindow > 0 {
		pool = fmt.Sprintf("all items but those of the user's %d events before", rules.SeenWindow)
	} else if rules.Seen == model.SeenDrop {
		if pool = "all items that are new to the user"; rules.Actions.SomeLead() {
			pool = "all items that are not seen"
		}
	}
	if actions, _ := split.Log.TargetActions(); len(actions) > 0 {
		pool += "; only events with the action " + invalid.Listed(actions) + " are targets"
	}
	return fmt.Sprintf("%s: %s among %s", holdoutName(split), targets, pool)
}

func holdoutName(split *dataset.Split) string {
	if split.Validation != "" {
		return "validation, " + string(split.Validation)
	}
	if split.Rule != split.Holdout {
		return fmt.Sprintf("%s, %s", split.Holdout, split.Rule)
	}
	return string(split.Holdout)
}
