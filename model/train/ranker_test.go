package train

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/recipe"
)

func rankerConfig(t *testing.T) model.Config {
	config := testkit.Must(model.Preset("ranker"))(t)
	config.Dim, config.Blocks, config.MaxLen, config.Batch, config.Epochs, config.Rate, config.Dropout = 20, 1, 12, 16, 3, 0.01, 0
	config.Patience, config.Refit, config.Tasks, config.Context = 0, false, "bought=buy; watched:seconds", "device"
	config.TableRate = 0.02
	return config
}

// shopEvents has users who buy if two of three things hold: they are keen, the item's
// number is even, and they are on a phone. They watch for as many seconds as that number.
func shopEvents(users, length int) (events []dataset.Event) {
	random := rand.New(rand.NewPCG(8, 9))
	for user := range users {
		for step := range length {
			item, phone := random.IntN(smallItems), random.IntN(2)
			events = append(events, dataset.Event{
				User: fmt.Sprint(user), Item: fmt.Sprint(item), Time: time.Unix(int64(1e9+step*step*100), 0),
				Action: [...]string{"skip", "skip", "buy", "buy"}[user%2+1-item%2+phone],
				Cells:  []string{[...]string{"desk", "phone"}[phone], fmt.Sprint(item)},
			})
		}
	}
	return events
}

func shopSplit(t *testing.T, events []dataset.Event) *dataset.Split {
	log := testkit.Must(dataset.FromEvents(events, dataset.Options{Columns: []string{"device", "seconds"}}))(t)
	return testkit.Must(log.Split(dataset.HoldoutLast))(t)
}

func requestOf(events []dataset.Event, next int) model.Request {
	request := model.Request{Now: events[next].Time, Context: map[string]string{"device": events[next].Cells[0]}, Candidates: []string{events[next].Item}}
	for _, event := range events[:next] {
		request.History = append(request.History, model.Event{Item: event.Item, Time: event.Time, Action: event.Action})
	}
	return request
}

var onCPUOnly = Options{Options: model.Options{Device: "cpu"}}

func TestRankerLearnsFromItemsHistoriesAndContexts(t *testing.T) {
	split := shopSplit(t, shopEvents(200, 16))
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		report := testkit.Must(Evaluate(t.Context(), fitted(t, rankerConfig(t), split, on(device)), split, EvalOptions{}))(t)
		bought, watched := report.Tasks[0], report.Tasks[1]
		// Without the context no model passes an AUC of 0.94.
		if bought.TaskMetrics["auc"] < 0.98 || bought.Baselines["item+user"]["auc"] > 0.95 || bought.Targets != 200 || bought.Positives < 70 || bought.Positives > 130 {
			t.Errorf("%+v", bought)
		}
		if watched.TaskMetrics["rmse"] > 3 { // of numbers whose deviation is 11.5
			t.Errorf("%+v", watched)
		}
	})
}

// The loss of a history is −log of its actions' probability. Those sum to 1 only if no candidate sees its own label or a later one.
func TestNoCandidateSeesItsLabel(t *testing.T) {
	const length = 4
	config := rankerConfig(t)
	config.Tasks, config.Blocks, config.Epochs = "bought=buy", 2, 1
	split := shopSplit(t, shopEvents(100, 10))
	trainer := testkit.Must(New(config, split, onCPUOnly))(t)
	testkit.CloseLater(t, trainer)
	testkit.Check(t, trainer.Fit(t.Context(), nil))
	history, total := split.Log.History(0).Slice(0, length), 0.0
	for bits := range 1 << length {
		history.Actions = make([]int32, length)
		for event := range history.Actions {
			history.Actions[event] = int32(bits >> event & 1)
		}
		loss, _ := lossAndGradients(t, trainer, []dataset.History{history})
		total += math.Exp(-float64(loss) * (2*length - 1))
	}
	if math.Abs(total-1) > 1e-5 {
		t.Errorf("the probabilities of all sequences of actions sum to %v", total)
	}
}

func TestRankerServesWhatItWasTrainedOn(t *testing.T) {
	const length = 4 // so few that the seed hides none of their actions and contexts
	config, events := rankerConfig(t), shopEvents(40, 10)
	config.Tasks, config.Blocks, config.Epochs, config.Seed = "bought=buy", 2, 1, 1
	split := shopSplit(t, events)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		trainer := testkit.Must(New(config, split, on(device)))(t)
		testkit.CloseLater(t, trainer)
		testkit.Check(t, trainer.Fit(t.Context(), nil))
		loss, _ := lossAndGradients(t, trainer, []dataset.History{split.Log.History(0).Slice(0, length)})
		m := testkit.Must(testkit.Must(trainer.Snapshot())(t).Open(model.Options{Backend: device}))(t)
		testkit.CloseLater(t, m)
		served := 0.0
		for next := range length {
			chance := float64(testkit.Must(m.Score(t.Context(), requestOf(events, next), nil))(t).Items[0].Score)
			if events[next].Action != "buy" {
				chance = 1 - chance
			}
			served -= math.Log(chance)
		}
		checkLoss(t, device, 0, loss*(2*length-1), float32(served))
	})
}

func TestCandidatesDoNotSeeEachOther(t *testing.T) {
	events := shopEvents(40, 16)
	config := rankerConfig(t)
	config.Blocks, config.Epochs = 2, 1
	path := filepath.Join(t.TempDir(), "ranker.model")
	snapshot, _ := finished(t, testkit.Must(New(config, shopSplit(t, events), onCPUOnly))(t))
	testkit.Check(t, snapshot.Save(t.Context(), path, model.SaveOptions{}))
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		m := testkit.Must(model.Load(path, model.Options{Backend: device}))(t)
		testkit.CloseLater(t, m)
		request, other, newest := requestOf(events, 15), requestOf(events[16:], 3), requestOf(events, 15)
		alone := testkit.Must(m.Score(t.Context(), request, []string{"7"}))(t)
		request.Candidates = append(slices.Repeat([]string{"2", "3"}, 150), "new", "7")
		newest.History, newest.Candidates = newest.History[15-config.MaxLen:], []string{"3", "7"}
		for _, reply := range testkit.Must(m.ScoreBatch(t.Context(), []model.Request{other, request, newest}))(t)[1:] {
			last := len(reply.Items) - 1
			for name, scale := range map[string]float64{"bought": 1, "watched": smallItems} {
				if got, want := reply.Tasks[name][last], alone.Tasks[name][0]; !(math.Abs(float64(got-want)) <= scale*kerneltest.Bound(device, 1e-5, 2e-2)) {
					t.Errorf("%s is %v among %d others, and %v alone", name, got, last, want)
				}
			}
			if reply.Items[last].Score != reply.Tasks["bought"][last] || reply.Items[last].Score == reply.Items[0].Score {
				t.Errorf("the score is not the first task's, or not the item's: %+v", reply)
			}
		}
	})
}

func TestRankersRequestsAndReplies(t *testing.T) {
	config := rankerConfig(t)
	config.Epochs = 1
	m := fitted(t, config, shopSplit(t, shopEvents(20, 5)), onCPUOnly)
	parse := func(text string) model.Request { return testkit.Must(model.ParseRequest([]byte(text)))(t) }
	request := parse(`{"history":[{"item":"1","action":"buy"},"new","2"],"candidates":["gone","3"],"context":{"device":"watch","city":7}}`)
	text := string(testkit.Must(json.Marshal(testkit.Must(m.Score(t.Context(), request, nil))(t)))(t))
	for _, want := range []string{`[{"item":"gone"},{"item":"3","score":0.`, `"tasks":{"bought":0.`, `,"watched":`, `"unknown":["new","gone"]`, `"ignored":["context.city","context.device"]`} {
		if !strings.Contains(text, want) {
			t.Errorf("%s is missing from %s", want, text)
		}
	}
	_, err := m.Score(t.Context(), parse(`{"history":["1",{"item":"2","action":"steal"}],"candidates":["3"]}`), nil)
	kerneltest.Refused(t, err, "history[1].action", `"steal"`, `"buy", "skip"`)
	_, err = m.Recommend(t.Context(), request)
	kerneltest.Refused(t, err, "is a ranker")
	_, err = m.Embed(t.Context(), request)
	kerneltest.Refused(t, err, "is a ranker")
	_, err = model.ParseRequest([]byte(`{"context":{"device":["phone"]}}`))
	kerneltest.Refused(t, err, "context.device")
}

func TestRankerSamplesNegativesForALogWithoutThem(t *testing.T) {
	config := rankerConfig(t)
	config.Tasks, config.Context, config.Epochs, config.TableRate = "", "", 6, 0.1
	var events []dataset.Event
	for _, event := range shopEvents(120, 16) { // a user keeps to the even items or to the odd
		if event.Action = ""; (event.User[len(event.User)-1]+event.Item[len(event.Item)-1])%2 == 0 {
			events = append(events, event)
		}
	}
	split := shopSplit(t, events)
	task := testkit.Must(Evaluate(t.Context(), fitted(t, config, split, onCPUOnly), split, EvalOptions{}))(t).Tasks[0]
	// Half of the sampled items are of the user's kind, so the best AUC is 0.75.
	if task.Name != "event" || task.Targets < 4*task.Positives || task.TaskMetrics["auc"] < 0.68 || task.Baselines["item"]["auc"] > 0.6 {
		t.Errorf("%+v", task)
	}
	trainer := newSmall(t, config, onCPUOnly)
	if loss := testkit.Must(trainer.Step(t.Context(), randomBatch(1, 5, 30)))(t); math.Abs(float64(loss)-0.5) > 0.05 {
		t.Errorf("without a log the first loss is %v, and one positive in five has the entropy 0.50", loss)
	}
}

func TestRankerRefusals(t *testing.T) {
	split := shopSplit(t, shopEvents(10, 4))
	for tasks, says := range map[string]string{
		"":                  `say which actions to predict`,
		"any=buy,skip":      `"any" has one class: it is true`,
		"kept=keep":         `the action "keep", which no event has; the log has "buy", "skip"`,
		"stars":             `the column of actions has "buy"`,
		"long:minutes":      `needs the column "minutes"`,
		"a=buy;a=skip":      `two are named "a"`,
		"liked=":            `is not NAME=ACTION`,
		"where:device":      `its own label`,
		"=buy":              `is not NAME=ACTION`,
		"liked=buy,sold=no": `the action "sold=no"`,
	} {
		config := rankerConfig(t)
		config.Tasks = tasks
		_, err := New(config, split, onCPUOnly)
		kerneltest.Refused(t, err, says)
	}
	leaking, lastBuys := shopEvents(10, 4), shopEvents(10, 4)
	for i := range leaking {
		leaking[i].Cells[0], lastBuys[i].Action = leaking[i].Action, [...]string{"skip", "skip", "skip", "buy"}[i%4]
	}
	_, err := New(rankerConfig(t), shopSplit(t, leaking), onCPUOnly)
	kerneltest.Refused(t, err, "holds the actions")
	_, err = New(rankerConfig(t), shopSplit(t, lastBuys), onCPUOnly)
	kerneltest.Refused(t, err, "false for every event to train on")

	trainer := testkit.Must(New(rankerConfig(t), split, onCPUOnly))(t)
	testkit.CloseLater(t, trainer)
	_, err = trainer.Step(t.Context(), []dataset.History{{Items: []int32{0, 1}, Times: []int64{1, 2}, Actions: []int32{0, 2}, Cells: make([]int32, 4)}})
	kerneltest.Refused(t, err, "history 0", "action 2")
}

func TestRankerResumes(t *testing.T) {
	config, split := rankerConfig(t), shopSplit(t, shopEvents(24, 16))
	config.Epochs, config.Batch, config.Accumulate, config.Negatives, config.Dropout = 2, 8, 2, 1, 0.2
	config.TableOptimizer, config.Patience, config.Refit = recipe.Adagrad, 1, true
	checkResumes(t, split, onCPUOnly, func(options Options) (*Trainer, error) { return New(config, split, options) })
}

func TestRankerIsFineTunedAndCompared(t *testing.T) {
	config, events := rankerConfig(t), shopEvents(100, 16)
	config.Epochs, config.Rate = 1, 1e-4
	split := shopSplit(t, events)
	old, _ := finished(t, testkit.Must(New(config, split, onCPUOnly))(t))
	config.Epochs, config.Rate = 3, 0.01
	tuned, _ := finished(t, testkit.Must(FineTune(old, config, split, Tuning{AllEvents: true}, inFP8(onCPUOnly)))(t))
	var models [2]*model.Model
	for i, snapshot := range []*model.Snapshot{old, tuned} {
		models[i] = testkit.Must(snapshot.Open(onCPUOnly.Options))(t)
		testkit.CloseLater(t, models[i])
	}
	if c := testkit.Must(Evaluate(t.Context(), models[1], split, EvalOptions{Against: models[0]}))(t).Against; !(c.Low > 0) {
		t.Errorf("fine-tuning is no sure gain: %+v", c)
	}
	if c := testkit.Must(Evaluate(t.Context(), models[0], split, EvalOptions{Against: models[1]}))(t).Against; !c.Regressed {
		t.Errorf("going back is no regression: %+v", c)
	}
	events[3].Action = "steal"
	_, err := FineTune(old, config, shopSplit(t, events), Tuning{AllEvents: true}, onCPUOnly)
	kerneltest.Refused(t, err, `the action "steal"`)
}

func TestRankersTableRateFollowsItsEventsPerItem(t *testing.T) {
	for users, want := range map[int]float32{10: 0.001, 400: 0.00012 * 400 * 15 / smallItems, 1200: 0.05} {
		trainer := testkit.Must(New(rankerConfig(t), shopSplit(t, shopEvents(users, 16)), onCPUOnly))(t)
		testkit.CloseLater(t, trainer)
		if got := trainer.objective.tableRate(); math.Abs(float64(got-want)) > 1e-6 {
			t.Errorf("%d users: the rate is %v, want %v", users, got, want)
		}
	}
}
