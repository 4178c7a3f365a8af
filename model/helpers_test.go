package model_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

const (
	catalogue = 300
	start     = 1_700_000_000
)

var actions = []string{"skip", "buy"}

func itemID(item int) string { return fmt.Sprint("i", item) }

// smallConfig has heads that need padding.
func smallConfig(t testing.TB) model.Config {
	config := testkit.Must(model.Preset("hstu"))(t)
	config.Dim, config.Heads, config.Negatives, config.Epochs, config.Rate = 20, 2, 8, 2, 0.02
	return config
}

// trained returns a briefly trained model of a log in which item i occurs more often than item i + 1.
func trained(t testing.TB, config model.Config, timed bool, more ...string) *model.Snapshot {
	var events []dataset.Event
	add := func(user int, item string) {
		event := dataset.Event{User: fmt.Sprint(user), Item: item, Label: "The " + item}
		if config.Tasks != "" {
			event.Action = actions[len(events)%3%2]
		}
		if timed {
			event.Time = time.Unix(start+int64(len(events)*len(events)), 0)
		}
		events = append(events, event)
	}
	for item := range catalogue {
		for user := range max(10-item, 1) {
			add((user+item)%20, itemID(item))
		}
	}
	for _, item := range more {
		add(0, item)
	}
	split := testkit.Must(testkit.Must(dataset.FromEvents(events, dataset.Options{}))(t).Split(dataset.HoldoutNone))(t)
	trainer := testkit.Must(train.New(config, split, train.Options{Options: model.Options{Device: "cpu"}}))(t)
	testkit.CloseLater(t, trainer)
	testkit.Check(t, trainer.Fit(t.Context(), nil))
	return testkit.Must(trainer.Snapshot())(t)
}

func open(t testing.TB, snapshot *model.Snapshot, device kernels.Device) *model.Model {
	m := testkit.Must(snapshot.Open(model.Options{Backend: device}))(t)
	testkit.CloseLater(t, m)
	return m
}

// subject is a model under test on one device.
type subject struct {
	*model.Model
	t      *testing.T
	device kernels.Device
}

func onEveryDevice(t *testing.T, run func(t *testing.T, m subject)) {
	snapshot := trained(t, smallConfig(t), true)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) { run(t, subject{open(t, snapshot, device), t, device}) })
}

func (s subject) ask(request model.Request) model.Reply {
	s.t.Helper()
	return testkit.Must(s.Recommend(s.t.Context(), request))(s.t)
}

// same requires equal answers, within the bounds of a whole model.
func (s subject) same(got, want model.Reply) {
	s.t.Helper()
	if worst := disagreement(s.t, got.Items, want.Items); !(worst <= kerneltest.Bound(s.device, 1e-4, 2e-2)) {
		s.t.Errorf("answers differ by %.1e:\n%v\n%v", worst, got.Items, want.Items)
	}
}

// disagreement is the largest difference between the scores at one place, or of one
// item. An item that only got has must score as the last of want: a near tie.
func disagreement(t testing.TB, got, want []model.Scored) (worst float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("got %d items, want %d", len(got), len(want))
		return math.Inf(1)
	}
	for i, item := range got {
		place := slices.IndexFunc(want, func(other model.Scored) bool { return other.Item == item.Item })
		if place < 0 {
			place = len(want) - 1
		}
		worst = max(worst, math.Abs(float64(item.Score-want[i].Score)), math.Abs(float64(item.Score-want[place].Score)))
	}
	return worst
}

func ids(items []model.Scored) (ids []string) {
	for _, item := range items {
		ids = append(ids, item.Item)
	}
	return ids
}

func untimed(items ...string) (history []model.Event) {
	for _, item := range items {
		history = append(history, model.Event{Item: item})
	}
	return history
}

// randomHistory has distinct items, as far as the catalogue allows, at rising times.
func randomHistory(seed uint64, events int) []model.Event {
	random := rand.New(rand.NewPCG(seed, 0))
	order, history, now := random.Perm(catalogue), make([]model.Event, events), int64(start)
	for i := range history {
		now += int64(math.Exp(12 * random.Float64()))
		history[i] = model.Event{Item: itemID(order[i%catalogue]), Time: time.Unix(now, 0)}
	}
	return history
}

func refusedField(t *testing.T, err error, field, says string) {
	t.Helper()
	kerneltest.Refused(t, err, says)
	if problem, found := errors.AsType[*model.FieldError](err); !found || problem.Field != field {
		t.Errorf("%v does not name the field %q", err, field)
	}
}
