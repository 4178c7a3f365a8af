package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
)

// question is a held-out event, with the items to score at its moment: its own, then any sampled ones.
type question struct {
	*dataset.Case
	event int     // among the case's Held
	items []int32 // the log's
}

// exam is the questions that a ranker is judged on.
type exam struct {
	*labeller
	split     *dataset.Split
	tasks     []arch.Task
	sampled   int
	pool      []int32 // the log's items that every model in the exam knows
	questions []question
}

// evaluateRanker predicts each task of each held-out event from the events of its case's history.
func evaluateRanker(ctx context.Context, m *model.Model, split *dataset.Split, options EvalOptions) (*Report, error) {
	if options.Metric != "" || options.Cutoffs != nil || options.Seen != "" {
		return nil, core.Invalidf("--metric, --cutoffs and --seen are for retrieval models, and this is a ranker")
	}
	models := slices.DeleteFunc([]*model.Model{m, options.Against}, func(m *model.Model) bool { return m == nil })
	contents := (*core.Engine)(m).Contents()
	e := &exam{split: split, tasks: contents.Signals.Tasks, sampled: sampledPerEvent(contents.Config, contents.Signals)}
	for i, judged := range models {
		if err := e.admit((*core.Engine)(judged).Contents(), options); err != nil {
			return nil, fmt.Errorf("%s%w", [...]string{"", "--against: "}[i], err)
		}
	}
	r := &Report{Protocol: e.protocol(), Model: m.ID(), Holdout: string(split.Holdout), Items: contents.Vocabulary.Len()}
	if e.pose(r, models); r.Targets == 0 {
		return nil, noKnownTarget(split, contents.Vocabulary.IDs[0])
	}
	var guesses [][][]guess // by model and task
	for _, judged := range models {
		answers, err := e.answer(ctx, judged)
		if err != nil {
			return nil, err
		}
		guesses = append(guesses, answers)
	}
	for i, task := range e.tasks {
		scores := TaskScores{Name: task.Name, Regression: task.Regression, TaskMetrics: taskMetrics(guesses[0][i], task.Regression)}
		for _, g := range guesses[0][i] {
			if !math.IsNaN(g.label) {
				scores.Targets++
			}
			if g.label == 1 && !task.Regression {
				scores.Positives++
			}
		}
		if !options.brief {
			scores.Baselines = e.baselines(i)
		}
		if options.Against != nil {
			scores.Old = taskMetrics(guesses[1][i], task.Regression)
		}
		r.Tasks = append(r.Tasks, scores)
	}
	if options.Against != nil {
		r.Against = e.compare(guesses[0][0], guesses[1][0], options.Tolerance)
		r.Against.Model = options.Against.ID()
	}
	r.Warnings = slices.Concat(splitWarnings(split, model.SeenKeep), provenanceWarnings("the model", contents, split.Log), r.taskWarnings())
	return r, nil
}

// admit refuses a model that cannot be judged on these tasks and cases.
func (e *exam) admit(contents *core.Contents, options EvalOptions) error {
	if contents.Signals == nil {
		return errUnlikeModels
	}
	for _, task := range e.tasks {
		if !slices.ContainsFunc(contents.Signals.Tasks, func(own arch.Task) bool { return own.Name == task.Name && own.Regression == task.Regression }) {
			return core.Invalidf("the model has no task %.40q of the same kind", task.Name)
		}
	}
	if err := options.checkLeak(contents.Provenance, e.split); err != nil {
		return err
	}
	labeller, err := newLabeller(contents.Signals, e.split.Log)
	e.labeller = cmp.Or(e.labeller, labeller)
	return err
}

func (e *exam) protocol() string {
	targets := "each held-out event, predicted from the user's earlier ones"
	if e.sampled > 0 {
		targets += fmt.Sprintf(", beside %d random items as negatives", e.sampled)
	}
	return holdoutName(e.split) + ": " + targets
}

// pose makes the questions and counts them. The sampled items depend only on the log and the catalogue.
func (e *exam) pose(r *Report, models []*model.Model) {
	for item, id := range e.log.Items {
		if !slices.ContainsFunc(models, func(m *model.Model) bool { return !m.Knows(id) }) {
			e.pool = append(e.pool, int32(item))
		}
	}
	random := rand.New(rand.NewPCG(0, 0))
	for i := range e.split.Cases {
		c := &e.split.Cases[i]
		for event, item := range c.Held.Items {
			if _, known := slices.BinarySearch(e.pool, item); !known {
				r.UnknownTargets++
				continue
			}
			if r.Targets++; len(e.questions) == 0 || e.questions[len(e.questions)-1].User != c.User {
				r.Users++
			}
			q := question{Case: c, event: event, items: []int32{item}}
			for range e.sampled {
				if negative := e.pool[random.IntN(len(e.pool))]; negative != item {
					q.items = append(q.items, negative)
				}
			}
			e.questions = append(e.questions, q)
		}
	}
}

func (e *exam) label(q question, place, task int) float64 {
	if place > 0 {
		return sampledLabel(e.tasks[task])
	}
	return e.labels[task].of(q.Held, q.event)
}

// answer asks a model as a service would, and returns each task's guesses.
func (e *exam) answer(ctx context.Context, m *model.Model) ([][]guess, error) {
	contents, guesses := (*core.Engine)(m).Contents(), make([][]guess, len(e.tasks))
	for questions := range slices.Chunk(e.questions, max(listedAtOnce/8/contents.Config.MaxLen, 1)) {
		requests := make([]model.Request, len(questions))
		for i, q := range questions {
			requests[i] = e.request(q, contents)
		}
		replies, err := m.ScoreBatch(ctx, requests)
		if err != nil {
			return nil, err
		}
		for i, reply := range replies {
			if reply.Err != nil {
				return nil, reply.Err
			}
			for t, task := range e.tasks {
				for place, prediction := range reply.Tasks[task.Name] {
					guesses[t] = append(guesses[t], guess{float64(prediction), e.label(questions[i], place, t)})
				}
			}
		}
	}
	return guesses, nil
}

func (e *exam) request(q question, contents *core.Contents) (request model.Request) {
	log, history := e.log, q.History
	at := func(seconds int64) (moment time.Time) {
		if log.Timed {
			moment = time.Unix(seconds, 0)
		}
		return moment
	}
	for i := len(history.Items) - 1; i >= 0 && len(request.History) < contents.Config.MaxLen; i-- {
		event := model.Event{Item: log.Items[history.Items[i]], Time: at(history.Times[i])}
		if history.Actions != nil {
			event.Action = log.Actions[history.Actions[i]]
		}
		if _, known := contents.Vocabulary.Find(event.Item); known {
			request.History = append(request.History, event)
		}
	}
	slices.Reverse(request.History)
	request.Now, request.Context = at(q.Held.Times[q.event]), map[string]string{}
	for column, cell := range q.Held.Slice(q.event, q.event+1).Cells {
		request.Context[log.Options.Columns[column]] = log.Columns[column][cell] // the model takes only its contexts
	}
	for _, item := range q.items {
		request.Candidates = append(request.Candidates, log.Items[item])
	}
	return request
}
