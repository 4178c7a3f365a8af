package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/synthetic"
)

func autoConfig(t *testing.T) model.Config { return testkit.Must(model.Preset("auto"))(t) }

// tinyAuto leaves less to choose, and is quick.
func tinyAuto(t *testing.T) model.Config {
	config := autoConfig(t)
	config.Dim, config.Blocks, config.MaxLen, config.Epochs, config.Negatives = 8, 1, 8, 2, 8
	return config
}

func opened(t *testing.T, snapshot *model.Snapshot) *model.Model {
	m := testkit.Must(snapshot.Open(onCPU.Options))(t)
	testkit.CloseLater(t, m)
	return m
}

func before(events []dataset.Event, end time.Time) []dataset.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e dataset.Event) bool { return !e.Time.Before(end) })
}

func dateOf(day time.Time) dataset.Holdout { return dataset.Holdout(day.Format(time.DateOnly)) }

func TestAutoChoosesByTheLog(t *testing.T) {
	for _, c := range []struct {
		events  []dataset.Event
		seen    model.Seen
		predict string
	}{{synthetic.Groceries(1, 60), model.SeenKeep, "basket"}, {synthetic.CheckIns(1, 60), model.SeenKeep, "event"}, {synthetic.News(1, 200), model.SeenDrop, "event"}} {
		var log strings.Builder
		config, options := autoConfig(t), Options{Options: model.Options{Device: "cpu", Logger: slog.New(slog.NewTextHandler(&log, nil))}}
		config.Dim = 24
		trainer := testkit.Must(New(config, splitOf(t, c.events, dataset.HoldoutAuto), options))(t)
		testkit.CloseLater(t, trainer)
		got := trainer.Config()
		if got.Auto || got.Dim != 24 || got.Windows != "all" || got.Predict != c.predict || trainer.contents.Provenance.Seen != c.seen ||
			!strings.Contains(log.String(), "chose predict "+c.predict) || strings.Contains(log.String(), "chose dim") {
			t.Errorf("got %+v after\n%s", got, log.String())
		}
	}
}

func TestAutoTakesAwkwardLogs(t *testing.T) {
	changed := func(change func(*dataset.Event)) []dataset.Event {
		events := synthetic.Groceries(2, 60)
		for i := range events {
			change(&events[i])
		}
		return events
	}
	for name, c := range map[string]struct {
		events   []dataset.Event
		measured bool
	}{
		"one day":        {changed(func(e *dataset.Event) { e.Time = synthetic.End.Add(e.Time.Sub(synthetic.End) / 200) }), true},
		"one moment":     {changed(func(e *dataset.Event) { e.Time = synthetic.End }), true},
		"no times":       {changed(func(e *dataset.Event) { e.Time = time.Time{} }), true},
		"pairs":          {cyclicEvents(80, 2), true},
		"a handful":      {cyclicEvents(3, 4), false},
		"one event each": {cyclicEvents(50, 1), false},
		"a single event": {cyclicEvents(1, 1), false},
	} {
		t.Run(name, func(t *testing.T) {
			split := splitOf(t, c.events, dataset.HoldoutAuto)
			snapshot, _ := trained(t, tinyAuto(t), split, onCPU)
			about := snapshot.Describe()
			if about.Items != len(split.Log.Items) || about.Provenance.Events != len(c.events) || (about.Provenance.Report != nil) != c.measured {
				t.Errorf("of %d items and %d events: %+v", len(split.Log.Items), len(c.events), about.Provenance)
			}
			request := model.Request{History: []model.Event{{Item: c.events[0].Item, Time: c.events[0].Time}}, Seen: model.SeenKeep}
			if reply := testkit.Must(opened(t, snapshot).Recommend(t.Context(), request))(t); len(reply.Items) != min(10, about.Items) {
				t.Errorf("got %+v", reply)
			}
			_, err := FineTune(snapshot, FineTuneConfig(snapshot), splitOf(t, c.events, dataset.HoldoutNone), Tuning{}, onCPU)
			kerneltest.Refused(t, err, "nothing new")
		})
	}
}

func TestTheStoredReportIsOfAModelThatLacksItsEvents(t *testing.T) {
	events := synthetic.CheckIns(3, 100)
	auto := splitOf(t, events, dataset.HoldoutAuto)
	whole, _ := trained(t, tinyAuto(t), auto, onCPU)
	var stored Report
	testkit.Check(t, json.Unmarshal(whole.Describe().Provenance.Report, &stored))

	dated := splitOf(t, events, auto.Rule)
	held, _ := trained(t, tinyAuto(t), dated, onCPU)
	want := testkit.Must(Evaluate(t.Context(), opened(t, held), dated, EvalOptions{}))(t)
	if !reflect.DeepEqual(stored.Scores, want.Scores) || !reflect.DeepEqual(stored.Cutoffs, want.Cutoffs) || stored.New.HR10 != want.New.HR10 || want.HR10 == 0 {
		t.Errorf("got %+v, want %+v", stored, want)
	}
	if _, err := Evaluate(t.Context(), opened(t, whole), dated, EvalOptions{SkipTrained: true}); !errors.Is(err, ErrLearnt) {
		t.Errorf("the finished model has not learnt the newest days: %v", err)
	}
}

func TestResumingEveryStage(t *testing.T) {
	config := tinyAuto(t)
	config.Batch = 40
	for _, events := range [][]dataset.Event{synthetic.CheckIns(3, 40), randomEvents(3, 80, 7)} { // which catch up, and start afresh
		split := splitOf(t, events, dataset.HoldoutAuto)
		checkResumes(t, split, onCPU, func(options Options) (*Trainer, error) { return New(config, split, options) })
	}
}

func refreshed(t *testing.T, parent *model.Snapshot, events []dataset.Event) *model.Snapshot {
	config := FineTuneConfig(parent)
	config.Epochs = 0
	child, _ := finished(t, testkit.Must(FineTune(parent, config, splitOf(t, events, dataset.HoldoutNone), Tuning{}, onCPU))(t))
	return child
}

// ranksOf returns the rank of each target by user, day and item.
func ranksOf(t *testing.T, snapshot *model.Snapshot, split *dataset.Split) map[string]int32 {
	protocol := eval.Protocol{Seen: snapshot.Describe().Provenance.Seen}
	rest, ranks := testkit.Must(eval.NewSet(split, protocol).Rank(t.Context(), opened(t, snapshot)))(t).Ranks, map[string]int32{}
	for _, c := range split.Cases {
		for _, target := range c.Targets {
			ranks[fmt.Sprint(c.Day, " ", split.Log.Users[c.User], " ", split.Log.Items[target])], rest = rest[0], rest[1:]
		}
	}
	return ranks
}

func TestEvaluationReplaysTheNightlyRefresh(t *testing.T) {
	first := synthetic.End.AddDate(0, 0, -4)
	for _, events := range [][]dataset.Event{synthetic.News(1, 300), synthetic.Groceries(1, 100)} {
		split := splitOf(t, events, dateOf(first))
		nightly, _ := trained(t, tinyAuto(t), split, onCPU)
		original, got, hits := nightly, ranksOf(t, nightly, split), 0
		for day := first; day.Before(synthetic.End); day = day.AddDate(0, 0, 1) {
			nightly = refreshed(t, nightly, before(events, day))
			m := opened(t, nightly)
			for _, c := range split.Cases {
				if c.Day != day.Unix() {
					continue
				}
				request := eval.Request(split.Log, &c, func(int32) bool { return true }, 0)
				request.Top = eval.MaxCutoff
				list := testkit.Must(m.Recommend(t.Context(), request))(t).Items
				for _, target := range c.Targets {
					key, id := fmt.Sprint(c.Day, " ", split.Log.Users[c.User], " ", split.Log.Items[target]), split.Log.Items[target]
					want := int32(1 + slices.IndexFunc(list, func(s model.Scored) bool { return s.Item == id }))
					if hits += min(int(want), 1); got[key] != want {
						t.Errorf("%s has rank %d, and is served at %d", key, got[key], want)
					}
				}
			}
		}
		if was, is := original.Describe(), nightly.Describe(); hits < 20 || is.Blend.CountedThrough <= was.Blend.CountedThrough || len(changedTensors(t, original, nightly)) > 1 {
			t.Errorf("%d hits; from %d to %d items", hits, was.Items, is.Items)
		}
	}
}

func TestALaterEventChangesNoEarlierList(t *testing.T) {
	events, first, last := synthetic.CheckIns(4, 100), synthetic.End.AddDate(0, 0, -4), synthetic.End.AddDate(0, 0, -1)
	others := slices.Clone(events)
	for i := len(before(events, last)); i < len(others); i++ {
		if others[i].Item = fmt.Sprint("0 later ", i%3); i%2 == 0 {
			others[i].User = "0" + others[i].User
		}
	}
	var ranks []map[string]int32
	for _, log := range [][]dataset.Event{events, others} {
		split := splitOf(t, log, dateOf(first))
		snapshot, _ := trained(t, tinyAuto(t), split, onCPU)
		all := ranksOf(t, snapshot, split)
		maps.DeleteFunc(all, func(key string, _ int32) bool { return strings.HasPrefix(key, fmt.Sprint(last.Unix())) })
		ranks = append(ranks, all)
	}
	if !maps.Equal(ranks[0], ranks[1]) || len(ranks[0]) < 50 {
		t.Errorf("the ranks were %v, and are %v", ranks[0], ranks[1])
	}
}

func TestRefreshedEventsAreStillLearntAndCountedOnce(t *testing.T) {
	events, first := synthetic.News(2, 300), synthetic.End.AddDate(0, 0, -3)
	parent, _ := trained(t, tinyAuto(t), splitOf(t, before(events, first), dataset.HoldoutNone), onCPU)
	all := splitOf(t, events, dataset.HoldoutNone)
	direct, _ := finished(t, testkit.Must(FineTune(parent, FineTuneConfig(parent), all, Tuning{}, onCPU))(t))
	between := refreshed(t, parent, events)
	_, err := Evaluate(t.Context(), opened(t, between), splitOf(t, events, dateOf(first)), EvalOptions{})
	kerneltest.Refused(t, err, "trained on")
	late, _ := finished(t, testkit.Must(FineTune(between, FineTuneConfig(between), all, Tuning{}, onCPU))(t))
	got, want := contentsOf(late), contentsOf(direct)
	if !reflect.DeepEqual(got.Blend.Counts, want.Blend.Counts) || got.Provenance.Events != want.Provenance.Events || got.Counted != nil ||
		got.Vocabulary.Untrained != nil || between.Describe().Untrained == 0 || got.Blend.Drop.Fitted == contentsOf(parent).Blend.Drop.Fitted {
		t.Errorf("got %+v, want %+v", got.Provenance, want.Provenance)
	}
}
