package train

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/labels"
)

// hiddenOneIn is how seldom an event's action, or a candidate's context, is hidden
// in training, so that a request may leave it out.
const hiddenOneIn = 20

// taskObjective is that of a ranker. Each event of an example is also a candidate that
// follows only the events before it. A candidate's target is the number of its row of labels.
type taskObjective struct {
	*Trainer
	labels  *labels.Reader
	sampled int

	// Those of a step, kept to be reused.
	targets, ids  []int32
	appended      []features.Candidate
	rows, offsets []float32 // a label and an offset for each task of each candidate
}

// newTaskObjective gives a new ranker its schema. One that has them keeps them, so that its outputs keep their meaning.
func (t *Trainer) newTaskObjective() (_ *taskObjective, err error) {
	// Without a log, one event stands for all: each is a positive.
	log, users, history := &dataset.Log{}, 1, func(int) dataset.History { return dataset.History{Items: []int32{0}} }
	if t.split != nil {
		log, users, history = t.split.Log, len(t.split.Log.Users), t.split.Train
	}
	config, schema := t.contents.Config, t.contents.Schema.Clone()
	if schema == nil {
		var retriever *features.Retriever
		if t.retrieval != nil {
			about := t.options.Retriever.Describe()
			retriever = &features.Retriever{ID: about.ID, Blend: about.Blend != nil, TargetAction: about.Config.TargetAction, Candidates: chainDepth}
		}
		if schema, err = labels.NewSchema(config, log, retriever); err != nil {
			return nil, err
		}
		t.contents.Schema = schema
	}
	r := &taskObjective{Trainer: t, sampled: labels.SampledPerEvent(config, schema)}
	if r.labels, err = labels.NewReader(schema, log); err != nil {
		return nil, err
	}
	if r.sampled > config.Negatives && t.split != nil {
		t.lease.Logger.Info(fmt.Sprintf("the log has no negative actions, so each event gets %d random items as negatives; Config.Negatives changes that", r.sampled))
	}
	return r, r.labels.MeasureTasks(schema.LoggedTasks(), r.sampled, users, history)
}

func (r *taskObjective) begin(step int64, examples []example) (shape lossShape, err error) {
	r.targets, r.ids, r.appended, r.rows, r.offsets = r.targets[:0], r.ids[:0], r.appended[:0], r.rows[:0], r.offsets[:0]
	for i := range examples {
		r.lay(step, &examples[i])
	}
	shape.capacity, err = r.state.Reserve(len(r.targets))
	return shape, err
}

// lay gives an example its actions, candidates and targets.
func (r *taskObjective) lay(step int64, e *example) {
	random := func(event int) uint32 {
		return keyed.Row(keyed.Key(r.contents.Config.Seed, step, e.sample, event), targetStream)
	}
	// An event's draws are for its action, then its contexts, then its negatives.
	unlessHidden := func(id int32, event, draw int) int32 {
		if keyed.Below(keyed.Draw(random(event), draw), hiddenOneIn) == 0 {
			return -1
		}
		return id
	}
	firstID, firstTarget, firstAppended := len(r.ids), len(r.targets), len(r.appended)
	for event := e.first; event < e.end; event++ {
		action := int32(-1)
		if e.history.Actions != nil {
			action = unlessHidden(r.labels.Actions[e.history.Actions[event]], event, 0)
		}
		r.ids, r.targets = append(r.ids, action), append(r.targets, noTarget)
	}
	e.actions = r.ids[firstID:]

	firstAsked, retired := e.counted+1, int(r.windows.retired)
	if e.counted == 0 {
		firstAsked = 0
	}
	contextAt := func(event int) []int32 {
		first := len(r.ids)
		for i, context := range r.labels.Contexts {
			r.ids = append(r.ids, unlessHidden(context.Of(e.history.History, event), event, 1+i))
		}
		return r.ids[first:]
	}
	for event := firstAsked; event <= e.end && r.labels.Labels != nil; event++ {
		if !e.history.isFresh(event) {
			continue
		}
		candidate := features.Candidate{Item: e.history.Items[event], Seen: int32(event - e.first), Time: e.history.Times[event], Context: contextAt(event)}
		r.ask(candidate, func(task int) float64 {
			if task == len(r.labels.Labels) {
				return math.NaN()
			}
			return r.labels.Labels[task].Of(e.history.History, event)
		})
		for i := range r.sampled {
			candidate.Item = int32(retired + keyed.Below(keyed.Draw(random(event), 1+len(r.labels.Contexts)+i), r.items-retired))
			if candidate.Item != e.history.Items[event] {
				r.ask(candidate, func(task int) float64 {
					if task == len(r.labels.Labels) {
						return math.NaN()
					}
					return labels.OfSampled(r.contents.Schema.Tasks[task])
				})
			}
		}
	}
	if r.retrieval != nil {
		if r.layCandidates(e, random, contextAt); len(r.appended) == firstAppended { // a step's loss is a mean over its targets
			r.ask(features.Candidate{Item: features.Unknown}, func(int) float64 { return math.NaN() })
		}
	}
	e.appended, e.targets = r.appended[firstAppended:], r.targets[firstTarget:]
}

func (r *taskObjective) ask(candidate features.Candidate, label func(task int) float64) {
	r.targets, r.appended = append(r.targets, int32(len(r.appended))), append(r.appended, candidate)
	for i, task := range r.contents.Schema.Tasks {
		r.rows, r.offsets = append(r.rows, task.Standardize(label(i))), append(r.offsets, float32(task.Offset()))
	}
}

func (r *taskObjective) declare(b *graph.Builder, tokens layers.Tokens, key planKey) (*graph.Value, fillTargets) {
	tasks := r.contents.Schema.Tasks
	loss := layers.TaskLoss{Offsets: b.Input("offsets", kernels.F32, key.Rows*len(tasks)), Labels: b.Input("labels", kernels.F32, key.Rows*len(tasks))}
	unlabelled := slices.Repeat([]float32{float32(math.NaN())}, len(tasks))
	for i, task := range tasks {
		if task.Regression {
			loss.Regressions |= 1 << i
		}
	}
	r.state.Localize(b, tokens.Live, &tokens.Items)
	return loss.Forward(b, r.network.Encode(b, tokens, nil)), func(plan *graph.Plan, targets []int32) error {
		filled, offsets := graph.Fill[float32](plan, loss.Labels, len(targets)*len(tasks)), graph.Fill[float32](plan, loss.Offsets, len(targets)*len(tasks))
		clear(offsets)
		for row, target := range targets {
			from := unlabelled
			if target != noTarget {
				from = r.rows[int(target)*len(tasks):][:len(tasks)]
				copy(offsets[row*len(tasks):], r.offsets[int(target)*len(tasks):][:len(tasks)])
			}
			copy(filled[row*len(tasks):], from)
		}
		return nil
	}
}

func (r *taskObjective) validate(ctx context.Context, m *model.Model, split *dataset.Split) (map[string]float64, float64, error) {
	if r.retrieval != nil {
		return r.validateChain(ctx, m, split)
	}
	report, err := Evaluate(ctx, m, split, EvalOptions{brief: true})
	if err != nil {
		return nil, 0, err
	}
	metrics, score := map[string]float64{}, 0.0
	for i, scores := range report.Tasks {
		name, value := scores.headline()
		metrics[scores.Name+" "+name] = value
		switch name {
		case "auc":
			score += value - scores.TaskMetrics["logloss"]/10 // AUC can stop rising while the chances are still too timid
		case "rmse":
			score -= value / r.contents.Schema.Tasks[i].Deviation
		default:
			score -= value
		}
	}
	return metrics, score, nil
}

func (r *taskObjective) check(history dataset.History) error {
	if r.retrieval != nil {
		return invalid.Errorf("a ranker for a retriever learns from the candidates for its log's events: use Fit")
	}
	return r.labels.Check(history)
}

// A ranker scores whatever it is given.
func (*taskObjective) seen() model.Seen { return model.SeenKeep }

// The rate follows the events per item. With few, a ranker soon memorises their
// labels; with many, it needs a high rate to find which users like which items.
func (r *taskObjective) tableRate() float32 {
	const least, perEvent = 0.001, 0.00012
	if r.source == nil {
		return usualTableRate
	}
	return min(max(perEvent*float32(r.census.events*(1+r.sampled))/float32(r.items), least), usualTableRate)
}
