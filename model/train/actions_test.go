package train

import (
	"errors"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/synthetic"
)

func withActions(events []dataset.Event, rename func(dataset.Event) string) []dataset.Event {
	events = slices.Clone(events)
	for i := range events {
		events[i].Action = rename(events[i])
	}
	return events
}

func noAction(dataset.Event) string { return "" }

func purchaseConfig(t *testing.T) model.Config {
	config := tinyAuto(t)
	config.TargetAction = "purchase"
	return config
}

func loggingTo(log *strings.Builder) Options {
	return Options{Options: model.Options{Device: "cpu", Logger: slog.New(slog.NewTextHandler(log, nil))}}
}

func TestKnowingActionsHelps(t *testing.T) {
	events, day := synthetic.Funnel(1, 1000), dateOf(synthetic.End.AddDate(0, 0, -12))
	split, config := splitOf(t, events, day), autoConfig(t)
	config.Blocks, config.MaxLen, config.Epochs, config.Batch, config.Rate = 1, 16, 8, 32, 0.01
	measure := func(target string, split *dataset.Split, on *dataset.Split) (served, network *Report) {
		config.TargetAction = target
		m, options := fitted(t, config, split, onCPU), EvalOptions{TargetAction: "purchase", Seen: model.SeenKeep}
		alone := testkit.Must(inside.WithoutBlend(m))(t)
		testkit.CloseLater(t, alone)
		return testkit.Must(Evaluate(t.Context(), m, on, options))(t), testkit.Must(Evaluate(t.Context(), alone, on, options))(t)
	}
	blind, blindNetwork := measure("", splitOf(t, withActions(events, noAction), day), split)
	aimed, aimedNetwork := measure("purchase", split, split)
	t.Logf("NDCG@10 on %d purchases: %.3f without actions and %.3f with; of the networks alone, %.3f and %.3f; repeat %.3f",
		aimed.Targets, blind.NDCG10, aimed.NDCG10, blindNetwork.NDCG10, aimedNetwork.NDCG10, aimed.Baselines.Repeat.NDCG10)
	if aimed.NDCG10 < 1.1*blind.NDCG10 || aimedNetwork.NDCG10 < 1.2*blindNetwork.NDCG10 || aimed.Targets != blind.Targets || aimed.Warnings != nil {
		t.Errorf("actions gain too little, or there are warnings: %q", aimed.Warnings)
	}
}

func TestAutoPredictsAllWantedActions(t *testing.T) {
	events := synthetic.Funnel(1, 60)
	for want, events := range map[string][]dataset.Event{
		"cart,purchase,view": events,
		"all":                withActions(events, func(e dataset.Event) string { return strings.TrimPrefix(e.Action, "remove_from_") }),
		"":                   withActions(events, func(dataset.Event) string { return "click" }),
	} {
		var log strings.Builder
		trainer := testkit.Must(New(tinyAuto(t), splitOf(t, events, dataset.HoldoutAuto), loggingTo(&log)))(t)
		testkit.CloseLater(t, trainer)
		if got := trainer.Config().TargetAction; got != want || strings.Contains(log.String(), "chose target_action "+want) != (want != "") {
			t.Errorf("got %q and want %q after\n%s", got, want, log.String())
		}
	}
	var log strings.Builder
	if _, err := chooseTargetAction(purchaseConfig(t), &dataset.Log{Actions: []string{"Purchase", "purchase"}}, loggingTo(&log).Logger); err != nil || !strings.Contains(log.String(), "only in case") {
		t.Errorf("got %v after\n%s", err, log.String())
	}
	for name, unwanted := range map[string]bool{"RemoveFromCart": true, "cart_remove": true, "skipped": true, "Dislike": true, "returned": true, "like": false, "returning_visit": false, "7": false} {
		if unwantedAction.MatchString(name) != unwanted {
			t.Errorf("%q is unwanted: want %v", name, unwanted)
		}
	}
}

func TestAPresetReadsNoActionsUnasked(t *testing.T) {
	events, config := synthetic.Funnel(1, 40), smallConfig(t)
	config.Epochs = 1
	with, _ := trained(t, config, splitOf(t, events, dataset.HoldoutLast), onCPU)
	without, _ := trained(t, config, splitOf(t, withActions(events, noAction), dataset.HoldoutLast), onCPU)
	if with.Describe().ID != without.Describe().ID {
		t.Errorf("the models differ in %v", changedTensors(t, with, without))
	}
}

func TestBadTargetActionsAreRefused(t *testing.T) {
	events := synthetic.Funnel(1, 40)
	for _, c := range []struct {
		target, want string
		events       []dataset.Event
	}{{"buy", `the log has "cart"`, events}, {"all", "has no actions", withActions(events, noAction)}, {" , ", "names no action", events}} {
		config := tinyAuto(t)
		config.TargetAction = c.target
		if _, err := New(config, splitOf(t, c.events, dataset.HoldoutNone), onCPU); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v", c.target, err)
		}
	}
}

func TestRowsPredictTheNextPredictedEvent(t *testing.T) {
	for _, predict := range []string{"event", "basket", "new"} {
		events := synthetic.Funnel(2, 60)
		for i := range events {
			events[i].Time = events[i].Time.Truncate(time.Hour)
		}
		config := purchaseConfig(t)
		config.Predict = predict
		trainer := testkit.Must(New(config, splitOf(t, events, dataset.HoldoutNone), onCPU))(t)
		testkit.CloseLater(t, trainer)
		examples, purchase := slices.Concat(slices.Collect(trainer.source.epoch(trainer.initialRandom(0), 8, 0))...), int32(slices.Index(trainer.split.Log.Actions, "purchase"))
		testkit.Must(trainer.objective.begin(1, examples))(t)
		aimed := 0
		for _, e := range examples {
			if h := e.history; !e.anyAction {
				aimed++
				for position, target := range e.targets {
					if target == noTarget {
						continue
					}
					from, _ := predicted(h.Times, e.first+position, predict != "event")
					next := from + slices.Index(h.Actions[from:], purchase)
					event := next
					for predict != "event" && (h.Items[event] != target-1 || h.Actions[event] != purchase) {
						event++
					}
					if h.Items[event] != target-1 || h.Times[event] != h.Times[next] {
						t.Fatalf("%s: row %d of %+v has the target %d", predict, position, e, target)
					}
				}
			}
		}
		if aimed < 10 || aimed == len(examples) {
			t.Errorf("%s: %d of %d windows predict purchases", predict, aimed, len(examples))
		}
	}
}

func eventsAt(pairs ...string) (history []model.Event) {
	for i := 0; i < len(pairs); i += 2 {
		history = append(history, model.Event{Item: pairs[i], Action: pairs[i+1], Time: synthetic.End.Add(time.Duration(i-100) * time.Minute)})
	}
	return history
}

func TestAModelOfPurchases(t *testing.T) {
	events := synthetic.Funnel(1, 300)
	lastWeek := synthetic.End.AddDate(0, 0, -7)
	parent, _ := trained(t, purchaseConfig(t), splitOf(t, before(events, lastWeek), dataset.HoldoutNone), onCPU)
	path := filepath.Join(t.TempDir(), "shop.model")
	testkit.Check(t, parent.Save(t.Context(), path, model.SaveOptions{}))
	read := testkit.Must(model.Read(path))(t)
	m := opened(t, read)
	ask := func(m *model.Model, seen model.Seen, history []model.Event) model.Reply {
		return testkit.Must(m.Recommend(t.Context(), model.Request{User: "u", History: history, Seen: seen, Top: 1000, Explain: true}))(t)
	}
	scoreOf := func(reply model.Reply, item string) float64 {
		if i := slices.IndexFunc(reply.Items, func(s model.Scored) bool { return s.Item == item }); i >= 0 {
			return float64(reply.Items[i].Score)
		}
		return math.Inf(-1)
	}
	history := eventsAt("i1", "view", "i2", "view", "i2", "cart", "i3", "cart", "i3", "purchase", "i4", "", "i5", "wish")

	t.Run("only what was bought is seen", func(t *testing.T) {
		reply := ask(m, "", history)
		if about := m.Describe(); about.Provenance.Seen != model.SeenDrop || !slices.Contains(about.Actions, model.ActionInfo{Name: "view"}) {
			t.Errorf("got %+v", about)
		}
		for item, listed := range map[string]bool{"i1": true, "i2": true, "i3": false, "i4": false, "i5": false} {
			if math.IsInf(scoreOf(reply, item), -1) == listed {
				t.Errorf("%s is listed: want %v", item, listed)
			}
		}
		if reply.Items[0].Item != "i2" || reply.Items[0].Terms.History == 0 {
			t.Errorf("the item in the cart is not first, by its history: %+v", reply.Items[0])
		}
		if kept := ask(m, model.SeenKeep, history); scoreOf(kept, "i3") >= scoreOf(kept, "i2") || math.IsInf(scoreOf(kept, "i3"), -1) {
			t.Errorf("under keep the bought item scores %v, and the one in the cart %v", scoreOf(kept, "i3"), scoreOf(kept, "i2"))
		}
		scored := testkit.Must(m.Score(t.Context(), model.Request{History: history}, []string{"i2"}))(t)
		if math.Abs(float64(scored.Items[0].Score)-scoreOf(reply, "i2")) > 1e-3 || scoreOf(ask(opened(t, parent), "", history), "i2") != scoreOf(reply, "i2") {
			t.Errorf("Score gives %v, and Recommend %v; or the file changes that", scored.Items[0].Score, scoreOf(reply, "i2"))
		}
	})
	t.Run("the user's own items are scored alike apart", func(t *testing.T) {
		apart := testkit.Must(read.Open(model.Options{Backend: &kerneltest.Spy{Device: cpu.New(), ClaimGPU: true}}))(t)
		testkit.CloseLater(t, apart)
		for _, seen := range []model.Seen{model.SeenDrop, model.SeenKeep} {
			got, want := ask(apart, seen, history), ask(m, seen, history)
			if !slices.EqualFunc(got.Items, want.Items, func(a, _ model.Scored) bool { return math.Abs(float64(a.Score)-scoreOf(want, a.Item)) < 1e-4 }) {
				t.Errorf("%s: got %v, and want %v", seen, got.Items[:3], want.Items[:3])
			}
		}
	})
	t.Run("an unknown action is a missing one", func(t *testing.T) {
		unknown, missing := ask(m, "", eventsAt("i1", "wish")), ask(m, "", eventsAt("i1", ""))
		if unknown.Items[0].Score != missing.Items[0].Score || !slices.Equal(unknown.Ignored, []string{"history.action"}) || missing.Ignored != nil {
			t.Errorf("got %v and %v", unknown.Ignored, missing.Ignored)
		}
	})
	t.Run("only purchases are counted", func(t *testing.T) {
		contents, want := inside.Contents(m), map[string]int64{}
		for _, e := range before(events, lastWeek) {
			if e.Action == "purchase" {
				want[e.Item]++
			}
		}
		for item, id := range contents.Vocabulary.IDs {
			if byYear := float64(contents.Blend.Counts.Decayed[7*item+6]); contents.Vocabulary.Counts[item] != want[id] || byYear > float64(want[id]) || byYear < 0.85*float64(want[id]) {
				t.Fatalf("%s was bought %d times, and has the counts %d and %v", id, want[id], contents.Vocabulary.Counts[item], byYear)
			}
		}
	})
	t.Run("the cache tells actions apart", func(t *testing.T) {
		testenv.Devices(t, func(t *testing.T, device kernels.Device) {
			cached := testkit.Must(read.Open(model.Options{Backend: device, CacheBytes: 1 << 20}))(t)
			testkit.CloseLater(t, cached)
			var vectors [][]float32
			for _, second := range []string{"view", "purchase", "view"} {
				request := model.Request{History: eventsAt("i7", "cart", "i1", "view", "i2", second, "i3", "cart", "i4", "view")}
				want := testkit.Must(m.Embed(t.Context(), request))(t).Vector
				request.User = "u"
				for i, got := range testkit.Must(cached.Embed(t.Context(), request))(t).Vector {
					if math.Abs(float64(got-want[i])) > map[bool]float64{true: 1e-5, false: 2e-2}[device.Info().ID == "cpu"] {
						t.Fatalf("after a %s, column %d is %v with the cache and %v without", second, i, got, want[i])
					}
				}
				vectors = append(vectors, want)
			}
			if slices.Equal(vectors[0], vectors[1]) || cached.Stats().CachedEvents == 0 {
				t.Errorf("the action changes nothing, or the cache is idle: %+v", cached.Stats())
			}
		})
	})
	t.Run("fine-tuning learns a new action", func(t *testing.T) {
		later := withActions(events, func(e dataset.Event) string {
			if e.Action == "cart" && !e.Time.Before(lastWeek) {
				return "bookmark"
			}
			return e.Action
		})
		split := splitOf(t, later, dataset.HoldoutNone)
		testkit.Must(Rehearse(t.Context(), parent, FineTuneConfig(parent), split, Tuning{}, onCPU))(t)
		child, _ := finished(t, testkit.Must(FineTune(parent, FineTuneConfig(parent), split, Tuning{}, onCPU))(t))
		was, is := parent.Describe().Actions, child.Describe().Actions
		rows := tensorOf(t, child, "actions.weight")
		if !slices.Equal(is, append(was, model.ActionInfo{Name: "bookmark"})) || rows[len(rows)-1] == 0 || ask(opened(t, child), "", eventsAt("i1", "bookmark")).Ignored != nil {
			t.Errorf("got %+v after %+v", is, was)
		}
		config := FineTuneConfig(parent)
		config.TargetAction = "cart"
		if _, err := FineTune(parent, config, split, Tuning{}, onCPU); err == nil || !strings.Contains(err.Error(), "target_action") {
			t.Errorf("another target action: got %v", err)
		}
	})
}

func TestARunWithActionsResumes(t *testing.T) {
	split, config := splitOf(t, synthetic.Funnel(1, 80), dataset.HoldoutAuto), purchaseConfig(t)
	config.Batch, config.Epochs = 32, 1
	checkResumes(t, split, onCPU, func(options Options) (*Trainer, error) { return New(config, split, options) })
}

func TestActionsTrainAlikeOnEveryDevice(t *testing.T) {
	split, config := splitOf(t, synthetic.Funnel(1, 40), dataset.HoldoutNone), smallConfig(t)
	config.TargetAction, config.Epochs = "cart,purchase", 2
	_, want := trained(t, config, split, onCPU)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		_, got := trained(t, config, split, on(device))
		checkSameLosses(t, device, got, want)
	})
}
