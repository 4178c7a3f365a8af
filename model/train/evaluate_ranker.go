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
		return nil, core.Invalidf("the model knows none of the log's targets: the log has ids such as %q, and the model such as %q",
			split.Log.Items[split.Cases[0].Targets[0]], contents.Vocabulary.IDs[0])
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
		if !options.Brief {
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
		return core.Invalidf("a ranker can be compared only with a ranker")
	}
	for _, task := range e.tasks {
		if !slices.ContainsFunc(contents.Signals.Tasks, func(own arch.Task) bool { return own.Name == task.Name && own.Regression == task.Regression }) {
			return core.Invalidf("the model has no task %.40q of the same kind", task.Name)
		}
	}
	if !options.AllowTrained && e.split.Validation == "" {
		if err := checkUntrained(contents.Provenance, e.split); err != nil {
			return err
		}
	}
	labeller, err := newLabeller(contents.Signals, e.split.Log)
	e.labeller = cmp.Or(e.labeller, labeller)
	return err
}

func (e *exam) protocol() string {
	name, targets := string(cmp.Or(e.split.Validation, e.split.Holdout)), "each held-out event, predicted from the user's earlier ones"
	if e.split.Validation != "" {
		name = "validation, " + name
	}
	if e.sampled > 0 {
		targets += fmt.Sprintf(", beside %d random items as negatives", e.sampled)
	}
	return name + ": " + targets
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

// baselines predicts a task from means that are drawn towards the overall one.
func (e *exam) baselines(t int) map[string]TaskMetrics {
	const prior = 5 // labels' worth of that mean
	task, labels := e.tasks[t], e.labels[t]
	sums, counts, events := make([]float64, len(e.log.Items)), make([]float64, len(e.log.Items)), 0.0
	eachLabel := func(history dataset.History, visit func(item int32, label float64)) {
		for event, item := range history.Items {
			if label := labels.of(history, event); !math.IsNaN(label) {
				visit(item, label)
			}
		}
	}
	for user := range e.log.Users {
		eachLabel(e.split.Train(user), func(item int32, label float64) {
			sums[item], counts[item], events = sums[item]+label, counts[item]+1, events+1
		})
	}
	timesSampled := 0.0
	if !task.Regression {
		timesSampled = events * float64(e.sampled) / float64(len(e.pool))
	}
	itemMean := func(item int32) float64 {
		return (sums[item] + prior*task.Mean) / (counts[item] + timesSampled + prior)
	}

	var byItem, byBoth []guess
	for _, q := range e.questions {
		var excess, count float64
		eachLabel(q.History, func(item int32, label float64) { excess, count = excess+label-itemMean(item), count+1 })
		for place, item := range q.items {
			label, both := e.label(q, place, t), itemMean(item)+excess/(count+prior)
			if !task.Regression {
				both = min(max(both, task.Mean/100), 1-(1-task.Mean)/100)
			}
			byItem, byBoth = append(byItem, guess{itemMean(item), label}), append(byBoth, guess{both, label})
		}
	}
	baselines := map[string]TaskMetrics{"item": taskMetrics(byItem, task.Regression)}
	if timesSampled == 0 {
		baselines["item+user"] = taskMetrics(byBoth, task.Regression)
	}
	return baselines
}

// compare goes by the first task's loss, which unlike AUC is a mean over targets. A gain is a fall in it.
func (e *exam) compare(guesses, old []guess, tolerance float64) *Comparison {
	c, loss := &Comparison{Metric: "-logloss", Tolerance: tolerance}, guess.logLoss
	if task := e.tasks[0]; task.Regression {
		c.Metric, loss = "-mse/variance", func(g guess) float64 { return g.squaredError() / (task.Deviation * task.Deviation) }
	}
	var gains []userGain
	lastUser := -1
	for _, q := range e.questions {
		for place := range q.items {
			if gain := loss(old[place]) - loss(guesses[place]); !math.IsNaN(gain) {
				if q.User != lastUser {
					gains, lastUser = append(gains, userGain{}), q.User
				}
				gains[len(gains)-1].sum += gain
				gains[len(gains)-1].targets++
			}
		}
		guesses, old = guesses[len(q.items):], old[len(q.items):]
	}
	if gains != nil {
		c.Difference, c.Low, c.High = pairedInterval(gains)
	}
	c.Regressed = c.High < -tolerance
	return c
}

func (r *Report) taskWarnings() (warnings []string) {
	if all := r.Targets + r.UnknownTargets; float64(r.UnknownTargets) >= manyUnknown*float64(all) {
		warnings = append(warnings, fmt.Sprintf("%d of %d held-out events have items that a model does not know, and are left out", r.UnknownTargets, all))
	}
	for _, task := range r.Tasks {
		name, value := task.headline()
		if name == "logloss" {
			warnings = append(warnings, fmt.Sprintf("the task %q has one class, or no label, among the targets, and so no AUC", task.Name))
			continue
		}
		for _, baseline := range [...]string{"item+user", "item"} {
			if other, found := task.Baselines[baseline][name]; found && (name == "auc" && value < other || name == "rmse" && value > other) {
				warnings = append(warnings, fmt.Sprintf("in the task %q the model scores below the baseline %q: %s is %.4f against %.4f; it may need more events, or another number of epochs",
					task.Name, baseline, name, value, other))
				break
			}
		}
	}
	return warnings
}
