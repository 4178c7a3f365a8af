package train

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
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
	"github.com/transducer/transducer/model/internal/eval"
)

// skewedEvents has repeats, baskets, and a few items far more popular than the rest.
func skewedEvents(users int) (events []dataset.Event) {
	random := rand.New(rand.NewPCG(7, 8))
	for user := range users {
		day := int64(12_000)
		for range 4 + random.IntN(12) {
			day += random.Int64N(4)
			item := int(smallItems * math.Pow(random.Float64(), 3))
			events = append(events, dataset.Event{User: fmt.Sprint(user), Item: fmt.Sprint(item), Time: time.Unix(day*86400, 0)})
		}
	}
	return events
}

func near(a, b Metrics, bound float64) bool {
	return max(math.Abs(a.HR10-b.HR10), math.Abs(a.NDCG10-b.NDCG10), math.Abs(a.MRR-b.MRR)) <= bound
}

// byLists scores a split from each case's whole list of items, best first.
func byLists(split *dataset.Split, seen model.Seen, maxLen int, list func(dataset.Case) []int32) (all, fresh Metrics, coverage float64) {
	var ranks, freshRanks []int32
	shown := map[int32]bool{}
	for _, c := range split.Cases {
		window := c.History.Items[max(len(c.History.Items)-maxLen, 0):]
		ranked := slices.DeleteFunc(list(c), func(item int32) bool { return seen == model.SeenDrop && slices.Contains(window, item) })
		for _, item := range ranked[:3] {
			shown[item] = true
		}
		for _, target := range c.Targets {
			rank := int32(1 + slices.Index(ranked, target))
			if ranks = append(ranks, rank); !slices.Contains(c.History.Items, target) {
				freshRanks = append(freshRanks, rank)
			}
		}
	}
	return metricsOf(eval.Means(ranks, []int{10})), metricsOf(eval.Means(freshRanks, []int{10})), float64(len(shown)) / float64(len(split.Log.Items))
}

// byCounts lists all items by how often they occur in some events, then among all that a baseline counts.
func byCounts(split *dataset.Split, events func(dataset.Case) []int32) func(dataset.Case) []int32 {
	count := func(items []int32) []int {
		counts := make([]int, len(split.Log.Items))
		for _, item := range items {
			counts[item]++
		}
		return counts
	}
	return func(c dataset.Case) (items []int32) {
		counts, always := count(events(c)), count(counted(split, c, math.MaxInt32))
		for item := range counts {
			items = append(items, int32(item))
		}
		slices.SortStableFunc(items, func(a, b int32) int { return cmp.Or(counts[b]-counts[a], always[b]-always[a]) })
		return items
	}
}

// counted returns the items of the last so many days that a baseline may know of.
func counted(split *dataset.Split, c dataset.Case, days int64) (items []int32) {
	events, end := split.Train, split.Through+1
	if split.Holdout.IsDate() {
		events, end = split.Log.History, c.Now/86400*86400
	}
	for user := range split.Log.Users {
		history := events(user)
		for i, time := range history.Times {
			if end-days*86400 <= time && time < end {
				items = append(items, history.Items[i])
			}
		}
	}
	return items
}

func byRecommend(t *testing.T, m *model.Model, log *dataset.Log) func(dataset.Case) []int32 {
	return func(c dataset.Case) (items []int32) {
		request := model.Request{Now: time.Unix(c.Now, 0), Top: smallItems, Seen: model.SeenKeep}
		for i, item := range c.History.Items {
			request.History = append(request.History, model.Event{Item: log.Items[item], Time: time.Unix(c.History.Times[i], 0)})
		}
		for _, scored := range testkit.Must(m.Recommend(t.Context(), request))(t).Items {
			items = append(items, int32(slices.Index(log.Items, scored.Item)))
		}
		return items
	}
}

func TestEvaluateAgreesWithWholeLists(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		config := smallConfig(t)
		config.MaxLen = 5
		drop, keep, paper := EvalOptions{Seen: model.SeenDrop}, EvalOptions{Seen: model.SeenKeep}, EvalOptions{Seen: model.SeenDrop, SeenWindow: true}
		for holdout, options := range map[dataset.Holdout]EvalOptions{
			dataset.HoldoutLast: drop, dataset.HoldoutLastTime: keep, "2002-11-23": paper, "2002-11-24": drop, "2002-11-25": keep,
		} {
			dropped := math.MaxInt32 // of a history's newest events
			if options.Cutoffs = []int{3}; options.SeenWindow {
				dropped = config.MaxLen
			}
			split := splitOf(t, skewedEvents(150), holdout)
			m := fitted(t, config, split, on(device))
			report := testkit.Must(Evaluate(t.Context(), m, split, options))(t)
			got, gotFresh := report.Baselines, report.New.Baselines
			for _, c := range []struct {
				name       string
				all, fresh Metrics
				list       func(dataset.Case) []int32
				bound      float64
			}{
				{"model", report.Metrics, report.New.Metrics, byRecommend(t, m, split.Log), kerneltest.Bound(device, 1e-9, 0.02)},
				{"popular", got.Popular, gotFresh.Popular, byCounts(split, func(dataset.Case) []int32 { return nil }), 1e-9},
				{"recent", got.Recent, gotFresh.Recent, byCounts(split, func(c dataset.Case) []int32 { return counted(split, c, 7) }), 1e-9},
				{"repeat", got.Repeat, gotFresh.Repeat, byCounts(split, func(c dataset.Case) []int32 { return c.History.Items }), 1e-9},
			} {
				all, fresh, coverage := byLists(split, options.Seen, dropped, c.list)
				if !near(c.all, all, c.bound) || !near(c.fresh, fresh, c.bound) || all.HR10 == 0 {
					t.Errorf("%s, %s: got %+v and %+v, want %+v and %+v", holdout, c.name, c.all, c.fresh, all, fresh)
				}
				if got, _ := c.all.Get("coverage@3"); math.Abs(got-coverage) > 3*c.bound { // one item is 0.025
					t.Errorf("%s, %s: coverage %v, want %v", holdout, c.name, got, coverage)
				}
			}
			if (report.Targets > report.Users) != (holdout != dataset.HoldoutLast) || report.New.Targets+report.Repeated.Targets != report.Targets {
				t.Errorf("%s: %d users and %d targets", holdout, report.Users, report.Targets)
			}
			if !strings.Contains(strings.Join(report.Warnings, "\n"), "below the best baseline") {
				t.Errorf("a model of one epoch gets the warnings %q", report.Warnings)
			}
		}
	})
}

func TestEvaluateRefusesTargetsTrainedOn(t *testing.T) {
	events := skewedEvents(30)
	later := slices.Clone(events)
	for i := range later {
		later[i].Time = later[i].Time.AddDate(1, 0, 0)
	}
	const last, lastTime, none = dataset.HoldoutLast, dataset.HoldoutLastTime, dataset.HoldoutNone
	for holdouts, leaks := range map[[2]dataset.Holdout]bool{
		{none, last}: true, {last, lastTime}: true, {lastTime, last}: false, {last, last}: false,
		{last, "2002-11-24"}: true, {"2002-11-24", last}: true, {"2002-11-25", "2002-11-24"}: true, {"2002-11-24", "2002-11-25"}: false,
	} {
		m := fitted(t, smallConfig(t), splitOf(t, events, holdouts[0]), onCPU)
		split := splitOf(t, events, holdouts[1])
		if _, err := Evaluate(t.Context(), m, split, EvalOptions{}); leaks {
			kerneltest.Refused(t, err, "trained on", "Split.Holdout")
		} else {
			testkit.Check(t, err)
		}
		testkit.Must(Evaluate(t.Context(), m, split, EvalOptions{AllowTrained: true}))(t)
		testkit.Must(Evaluate(t.Context(), m, splitOf(t, later, holdouts[1]), EvalOptions{}))(t)
		_, err := Evaluate(t.Context(), m, splitOf(t, events, none), EvalOptions{})
		kerneltest.Refused(t, err, "nothing to evaluate")
	}
}

func TestEvaluateOnPartOfTheTrainingLog(t *testing.T) {
	events := cyclicEvents(10, 8)
	m := fitted(t, smallConfig(t), splitOf(t, events, dataset.HoldoutLast), onCPU)
	hours := func(first, end int64) *dataset.Split {
		outside := func(e dataset.Event) bool { return e.Time.Unix() < 1e9+3600*first || e.Time.Unix() >= 1e9+3600*end }
		return splitOf(t, slices.DeleteFunc(slices.Clone(events), outside), dataset.HoldoutLast)
	}
	for _, first := range []int64{0, 1} {
		_, err := Evaluate(t.Context(), m, hours(first, 4), EvalOptions{})
		kerneltest.Refused(t, err, "trained on 10 of these 10 targets")
	}
	for i := range events {
		events[i].User += "'s twin"
	}
	if report := testkit.Must(Evaluate(t.Context(), m, hours(0, 4), EvalOptions{}))(t); !strings.Contains(strings.Join(report.Warnings, "\n"), "may have been trained") {
		t.Errorf("a log of other users gets the warnings %q", report.Warnings)
	}
}

func TestEvaluateWithUnknownItems(t *testing.T) {
	m := fitted(t, smallConfig(t), splitOf(t, skewedEvents(30), dataset.HoldoutLast), onCPU)
	// The first user's target is new; the second has only a new event, so gets the most popular item.
	events := []dataset.Event{{User: "a", Item: "1"}, {User: "a", Item: "new"}, {User: "b", Item: "new"}, {User: "b", Item: "0"}}
	report := testkit.Must(Evaluate(t.Context(), m, splitOf(t, events, dataset.HoldoutLast), EvalOptions{}))(t)
	if report.Targets != 2 || report.UnknownTargets != 1 || report.NDCG10 != 0.5 || !strings.Contains(strings.Join(report.Warnings, "\n"), "does not know") {
		t.Errorf("got %+v", report)
	}
	_, err := Evaluate(t.Context(), m, splitOf(t, events[:2], dataset.HoldoutLast), EvalOptions{})
	kerneltest.Refused(t, err, "knows none", `"new"`)
}

func TestOtherFiltersGiveOtherLastEvents(t *testing.T) {
	events := skewedEvents(30)
	m := fitted(t, smallConfig(t), splitOf(t, events, dataset.HoldoutLast), onCPU)
	log := testkit.Must(dataset.FromEvents(events, dataset.Options{DropItems: []string{"0"}}))(t)
	_, err := Evaluate(t.Context(), m, testkit.Must(log.Split(dataset.HoldoutLast))(t), EvalOptions{})
	kerneltest.Refused(t, err, "trained on")
}

func TestMetrics(t *testing.T) {
	for rank, want := range map[int32][3]float64{
		1: {1, 1, 1}, 3: {1, 0.5, 1.0 / 3}, 10: {1, 0.2890648, 0.1}, 11: {0, 0, 1.0 / 11},
		2500: {0, 0, 1.0 / 2500}, 90000: {0, 0, 1.0 / 2501}, 0: {0, 0, 1.0 / 2501},
	} {
		if got := metricsOf(eval.Means([]int32{rank}, []int{10})); !near(got, Metrics{HR10: want[0], NDCG10: want[1], MRR: want[2]}, 1e-7) {
			t.Errorf("rank %d: got %+v", rank, got)
		}
	}
	if got, _ := metricsOf(eval.Means([]int32{15, 16}, []int{10, 15})).Get("ndcg@15"); got != 0.125 {
		t.Errorf("NDCG@15 is %v", got)
	}
}

func TestEvaluateAgainstAnOldModel(t *testing.T) {
	config, split := smallConfig(t), splitOf(t, cyclicEvents(80, 8), dataset.HoldoutLast)
	poor := fitted(t, config, split, onCPU)
	config.Epochs, config.Rate = 10, 0.01
	good := fitted(t, config, split, onCPU)

	worse := testkit.Must(Evaluate(t.Context(), poor, split, EvalOptions{Against: good, Metric: "HR@3"}))(t)
	newer, _ := worse.Get("hr@3")
	older, _ := worse.Old.Get("hr@3")
	if c := worse.Against; !c.Regressed || math.Abs(c.Difference-(newer-older)) > 1e-12 || c.Low >= c.Difference || c.High <= c.Difference {
		t.Errorf("%v against %v: %+v", newer, older, c)
	}
	for name, options := range map[string]EvalOptions{"itself": {Against: poor}, "tolerated": {Against: good, Tolerance: 0.99}} {
		if c := testkit.Must(Evaluate(t.Context(), poor, split, options))(t).Against; c.Regressed {
			t.Errorf("%s: %+v", name, c)
		}
	}
	_, err := Evaluate(t.Context(), good, split, EvalOptions{Against: fitted(t, smallConfig(t), splitOf(t, cyclicEvents(80, 8), dataset.HoldoutNone), onCPU)})
	kerneltest.Refused(t, err, "the old model was trained on", "train both afresh")
}
