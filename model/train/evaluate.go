package train

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/batch"
	"github.com/transducer/transducer/model/internal/core"
)

// casesAtOnce bounds the host's memory in an evaluation.
const casesAtOnce = 8192

// EvalOptions changes the protocol of [Evaluate].
type EvalOptions struct {
	Seen model.Seen // by default the model's
	// AllowTrained accepts targets no newer than the model's training events, for a log other than the one trained on.
	AllowTrained bool
}

// Report is the result of [Evaluate].
type Report struct {
	Protocol       string     `json:"protocol"`
	Model          string     `json:"model"`
	Holdout        string     `json:"holdout"`
	Seen           model.Seen `json:"seen"`
	Users          int        `json:"users"`
	Targets        int        `json:"targets"`
	Items          int        `json:"items"`           // in the model's catalogue
	UnknownTargets int        `json:"unknown_targets"` // not in it: misses for the model and the baselines alike
	Metrics
	Baselines struct {
		Popular Metrics `json:"popular"` // the items with the most training events
		Recent  Metrics `json:"recent"`  // the same over the last 7 days of them
		Repeat  Metrics `json:"repeat"`  // the user's own most frequent items, then the popular ones
	} `json:"baselines"`
	Warnings []string `json:"warnings,omitempty"`
}

// Evaluate ranks each of a split's targets among all of the model's items, by the
// model and by three baselines. As in the paper, [model.SeenDrop] leaves out only the
// items that the model reads: the newest MaxLen. It refuses targets that the model was trained on.
func Evaluate(ctx context.Context, m *model.Model, split *dataset.Split, options EvalOptions) (*Report, error) {
	engine := (*core.Engine)(m)
	contents := engine.Contents()
	seen, err := core.ChooseSeen(options.Seen, contents.Provenance.Seen)
	if err != nil {
		return nil, err
	}
	if split == nil || len(split.Cases) == 0 {
		return nil, core.Invalidf("there is nothing to evaluate: no user has an event that is held out and an earlier one")
	}
	if !options.AllowTrained && split.Validation == "" {
		if err := checkUntrained(contents.Provenance, split); err != nil {
			return nil, err
		}
	}
	e := newEvaluation(contents, split, seen)
	for cases := range slices.Chunk(split.Cases, casesAtOnce) {
		var queries []core.Query
		for _, c := range cases {
			queries = e.add(queries, c)
		}
		ranks, err := engine.Rank(ctx, queries)
		if err != nil {
			return nil, err
		}
		for _, rank := range ranks {
			e.report.add(int(rank))
		}
	}

	r := e.report
	if r.UnknownTargets == r.Targets {
		example := split.Log.Items[split.Cases[0].Targets[0]]
		return nil, core.Invalidf("the model knows none of the log's targets: the log has ids such as %q, and the model such as %q", example, contents.Vocabulary.IDs[0])
	}
	r.Model, r.Users = engine.ID(), len(e.users)
	for _, metrics := range r.allMetrics() {
		metrics.divide(r.Targets)
	}
	r.Warnings = append(splitWarnings(split, seen), r.resultWarnings(contents.Provenance, split.Log)...)
	return r, nil
}

func (r *Report) allMetrics() []*Metrics {
	return []*Metrics{&r.Metrics, &r.Baselines.Popular, &r.Baselines.Recent, &r.Baselines.Repeat}
}

// evaluation sums a report.
type evaluation struct {
	contents  *core.Contents
	report    *Report
	toModel   []int32 // the model's item for each of the log's, or −1
	baselines baselines
	fallback  ranking // the model's answer where it knows no event; nil without counts
	users     map[int]bool
}

func newEvaluation(contents *core.Contents, split *dataset.Split, seen model.Seen) *evaluation {
	vocabulary := contents.Vocabulary
	e := &evaluation{
		contents: contents, toModel: make([]int32, len(split.Log.Items)), users: map[int]bool{},
		report: &Report{Protocol: protocol(cmp.Or(split.Validation, split.Holdout), seen, contents.Config.MaxLen), Holdout: string(split.Holdout), Seen: seen, Items: vocabulary.Len()},
	}
	for logItem, id := range split.Log.Items {
		item, known := vocabulary.Find(id)
		if !known {
			item = -1
		}
		e.toModel[logItem] = item
	}
	e.baselines = newBaselines(split, e.toModel, vocabulary.Len())
	if vocabulary.Counts != nil {
		e.fallback = newRanking(vocabulary.Popular())
	}
	return e
}

func protocol(holdout dataset.Holdout, seen model.Seen, maxLen int) string {
	targets, pool := "each user's last event", "all items"
	if holdout == dataset.HoldoutLastTime {
		targets = "each item at a user's last time"
	}
	if holdout.IsDate() {
		targets = "each distinct user, day and item from that day on, from earlier days"
	}
	if seen == model.SeenDrop {
		pool = fmt.Sprintf("all items but those of the user's %d events before", maxLen)
	}
	return fmt.Sprintf("%s: %s, ranked among %s", holdout, targets, pool)
}

// add scores a case by the baselines, and appends a query for each target that the model can rank.
func (e *evaluation) add(queries []core.Query, c dataset.Case) []core.Query {
	r, history := e.report, e.knownEvents(c)
	window := history.Newest(e.contents.Config.MaxLen)
	var excluded []int32
	if r.Seen == model.SeenDrop {
		excluded = slices.Compact(slices.Sorted(slices.Values(window.Items)))
	}
	own := e.baselines.ownItems(history.Items)
	e.users[c.User] = true
	for _, logItem := range c.Targets {
		r.Targets++
		target := e.toModel[logItem]
		if target < 0 {
			r.UnknownTargets++
			for _, metrics := range r.allMetrics() {
				metrics.add(0)
			}
			continue
		}
		r.Baselines.Popular.add(e.baselines.popular.rank(target, excluded))
		r.Baselines.Recent.add(e.baselines.recent.rank(target, excluded))
		r.Baselines.Repeat.add(e.baselines.repeatRank(target, own, excluded))
		switch {
		case len(window.Items) > 0:
			queries = append(queries, core.Query{Sequence: window, Excluded: excluded, Target: target})
		case e.fallback != nil:
			r.add(e.fallback.rank(target, nil))
		default:
			r.add(0)
		}
	}
	return queries
}

// knownEvents returns a case's history in the model's terms.
func (e *evaluation) knownEvents(c dataset.Case) batch.Sequence {
	events := len(c.History.Items)
	known := batch.Sequence{Items: make([]int32, 0, events), Times: make([]int64, 0, events), Now: c.Now}
	for i, logItem := range c.History.Items {
		if item := e.toModel[logItem]; item >= 0 {
			known.Items, known.Times = append(known.Items, item), append(known.Times, c.History.Times[i])
		}
	}
	if !e.contents.Provenance.Timed {
		clear(known.Times)
		known.Now = 0
	}
	return known
}
