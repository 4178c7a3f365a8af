package train

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
)

// wideEvents are of more items than any list has, over 20 days.
func wideEvents(users int) (events []dataset.Event) {
	random := rand.New(rand.NewPCG(9, 10))
	for user := range users {
		for range 2 + random.IntN(30) {
			item := int(2 * eval.MaxCutoff * math.Pow(random.Float64(), 3))
			events = append(events, dataset.Event{User: fmt.Sprint(user), Item: fmt.Sprint(item), Time: time.Unix(12_000*86400+random.Int64N(20*86400), 0)})
		}
	}
	return events
}

func untrainedModel(t *testing.T, split *dataset.Split, options model.Options) *model.Model {
	config := smallConfig(t)
	config.Blocks, config.MaxLen = 1, 4
	trainer := testkit.Must(New(config, split, onCPU))(t)
	testkit.CloseLater(t, trainer)
	m := testkit.Must(testkit.Must(trainer.Snapshot())(t).Open(options))(t)
	testkit.CloseLater(t, m)
	return m
}

// Long lists make several rounds of requests, for which a queue of one has no room.
func TestAReportIsTheSameOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, holdout := range []dataset.Holdout{dataset.HoldoutLast, "2002-11-27"} {
		split := splitOf(t, wideEvents(600), holdout)
		evaluate := func(cores, queue int) *Report {
			runtime.GOMAXPROCS(cores)
			m := untrainedModel(t, split, model.Options{Device: "cpu", MaxQueue: queue})
			return testkit.Must(Evaluate(t.Context(), m, split, EvalOptions{Cutoffs: []int{900}}))(t)
		}
		if one, many := evaluate(1, 1), evaluate(7, 0); !reflect.DeepEqual(one, many) {
			t.Errorf("%s: one core gives %+v, and seven %+v", holdout, one, many)
		}
	}
}

func TestBaselinesOfALargeCatalogueAgreeWithWholeLists(t *testing.T) {
	split := splitOf(t, wideEvents(1000), "2002-11-27")
	split = split.Filter(func(i int) bool { return i%10 == 0 })
	trending := func(c dataset.Case) []int32 {
		sums := make([]float64, len(split.Log.Items))
		for user := range split.Log.Users {
			history := split.Log.History(user)
			for event, time := range history.Times[:firstAt(history.Times, c.Day)] {
				sums[history.Items[event]] += math.Exp2(float64(time-c.Day) / 86400)
			}
		}
		items := byCounts(split, func(dataset.Case) []int32 { return nil })(c)
		slices.SortStableFunc(items, func(a, b int32) int { return cmp.Compare(sums[b], sums[a]) })
		return items
	}
	m := untrainedModel(t, split, onCPU.Options)
	for seen, window := range map[model.Seen]int{model.SeenDrop: math.MaxInt32, model.SeenKeep: 0} {
		got := testkit.Must(Evaluate(t.Context(), m, split, EvalOptions{Seen: seen, Cutoffs: []int{3}}))(t).Baselines
		for name, c := range map[string]struct {
			Metrics
			list func(dataset.Case) []int32
		}{
			"trending": {got.Trending, trending},
			"repeat":   {got.Repeat, byCounts(split, func(c dataset.Case) []int32 { return c.History.Items })},
		} {
			want, _, wantCoverage := byLists(split, seen, window, c.list)
			if coverage, _ := c.Get("coverage@3"); !near(c.Metrics, want, 1e-12) || coverage != wantCoverage {
				t.Errorf("%s, %s: got %+v, want %+v and a coverage of %v", name, seen, c.Metrics, want, wantCoverage)
			}
		}
	}
}

// Lists as long as the basket's for all of these users would take 64 MiB.
func TestOneBasketDoesNotLengthenEveryList(t *testing.T) {
	var events []dataset.Event
	for user := range 1500 {
		for visit := range 3 {
			events = append(events, dataset.Event{User: fmt.Sprint(user), Item: fmt.Sprint(3*user + visit), Time: time.Unix(int64(1+visit)*86400, 0)})
		}
	}
	for item := range 5 {
		events = append(events, dataset.Event{User: "0", Item: fmt.Sprint(10 + item), Time: time.Unix(3*86400, 0)})
	}
	split, device := splitOf(t, events, dataset.HoldoutLastTime), cpu.New()
	testkit.CloseLater(t, device)
	report := testkit.Must(Evaluate(t.Context(), untrainedModel(t, split, model.Options{Backend: device}), split, EvalOptions{}))(t)
	if report.Targets != 1505 || device.Allocated() > 16<<20 {
		t.Errorf("%d targets took %d bytes", report.Targets, device.Allocated())
	}
}
