package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/eval"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/synthetic"
)

const ratedItems = 240

// ratedEvents has users who come on some of 40 days and rate a popular item. They like those whose number divides by 3,
// and on a phone they have only even ones. A retriever knows of neither.
func ratedEvents(users int) (events []dataset.Event) {
	random := rand.New(rand.NewPCG(3, 4))
	for user := range users {
		for day := random.IntN(8); day < 40; day += 1 + random.IntN(8) {
			item, phone := int(ratedItems*math.Pow(random.Float64(), 3)), random.IntN(2)
			item = item&^1 + 1 - phone
			events = append(events, dataset.Event{
				User: fmt.Sprint(user), Item: fmt.Sprint(item), Time: synthetic.End.AddDate(0, 0, day-40).Add(time.Hour),
				Action: [...]string{"like", "meh", "meh"}[item%3], Cells: []string{[...]string{"desk", "phone"}[phone]},
			})
		}
	}
	return events
}

func ratedSplit(t *testing.T, events []dataset.Event, holdout dataset.Holdout) *dataset.Split {
	return testkit.Must(testkit.Must(dataset.FromEvents(events, dataset.Options{Columns: []string{"device"}}))(t).Split(holdout))(t)
}

func chainConfig(t *testing.T, tasks, context string) model.Config {
	config := rankerConfig(t)
	config.Dim, config.Tasks, config.Context, config.Epochs, config.Patience = 16, tasks, context, 3, 2
	return config
}

func forRetriever(options Options, retriever *model.Snapshot) Options {
	options.Retriever = retriever
	return options
}

func chainReport(t *testing.T, retriever, ranker *model.Snapshot, split *dataset.Split) *Report {
	return testkit.Must(Evaluate(t.Context(), opened(t, retriever), split, EvalOptions{Ranker: opened(t, ranker)}))(t)
}

func TestAChain(t *testing.T) {
	events, lastWeek := ratedEvents(400), synthetic.End.AddDate(0, 0, -7)
	blind := withActions(events, noAction)
	split := ratedSplit(t, events, dateOf(lastWeek))
	retriever, _ := trained(t, tinyAuto(t), ratedSplit(t, blind, dateOf(lastWeek)), onCPU)
	var log strings.Builder
	ranker, _ := trained(t, chainConfig(t, "liked=like", "device"), split, forRetriever(loggingTo(&log), retriever))
	path := filepath.Join(t.TempDir(), "ranker.model")
	testkit.Check(t, ranker.Save(t.Context(), path, model.SaveOptions{}))
	first, second := opened(t, retriever), testkit.Must(model.Load(path, onCPU.Options))(t)
	testkit.CloseLater(t, second)
	chain := testkit.Must(model.NewChain(first, second))(t)
	request := model.Request{History: eventsAt("1", "meh", "6", "like", "new", "share"), Context: map[string]string{"device": "phone", "hour": "9"}, Explain: true}

	t.Run("beats its retriever", func(t *testing.T) {
		report := chainReport(t, retriever, ranker, split)
		t.Logf("NDCG@10 on %d liked items: %.3f, and %.3f alone; %+v", report.Targets, report.NDCG10, report.Retriever.NDCG10, ranker.Describe().Signals.Retriever)
		if report.Gain.Low <= 0 || report.NDCG10 < 1.3*report.Retriever.NDCG10 || !strings.Contains(log.String(), "stand-in") {
			t.Errorf("got %+v after\n%s", report.Gain, log.String())
		}
		alone := testkit.Must(Evaluate(t.Context(), first, split, EvalOptions{TargetAction: "like"}))(t)
		if !near(alone.Metrics, report.Retriever, 1e-12) {
			t.Errorf("the retriever has %+v beside the chain, and %+v alone", report.Retriever, alone.Metrics)
		}
	})
	t.Run("is measured as it is served", func(t *testing.T) {
		plain := smallConfig(t)
		plain.Epochs = 2
		retriever, _ := trained(t, plain, ratedSplit(t, blind, dateOf(lastWeek)), onCPU)
		ranker, _ := trained(t, chainConfig(t, "liked=like", ""), split, forRetriever(onCPU, retriever))
		liked, chains, refresh := testkit.Must(split.Targeting("like"))(t), map[int64]*model.Chain{}, FineTuneConfig(ranker)
		refresh.Epochs = 0
		for day, fresh := lastWeek, ranker; day.Before(synthetic.End); day = day.AddDate(0, 0, 1) {
			fresh, _ = finished(t, testkit.Must(FineTune(fresh, refresh, ratedSplit(t, before(events, day), dataset.HoldoutNone), Tuning{}, onCPU))(t))
			chains[day.Unix()] = testkit.Must(model.NewChain(opened(t, retriever), opened(t, fresh)))(t)
		}
		var sum float64
		for _, c := range liked.Cases {
			asked := eval.Request(liked.Log, &c, func(int32) bool { return true }, 0)
			asked.Top = ratedItems
			list := testkit.Must(chains[c.Day].Recommend(t.Context(), asked))(t).Items
			sum += 1 / float64(cmp.Or(1+slices.IndexFunc(list, func(s model.Scored) bool { return s.Item == liked.Log.Items[c.Targets[0]] }), eval.MaxCutoff+1))
		}
		if report := chainReport(t, retriever, ranker, split); math.Abs(report.MRR-sum/float64(len(liked.Cases))) > 1e-6 || report.Gain.Difference <= 0 {
			t.Errorf("the report has an MRR of %v and the gain %v, and the lists have %v", report.MRR, report.Gain.Difference, sum/float64(len(liked.Cases)))
		}
		if _, err := model.NewChain(first, opened(t, ranker)); err == nil || !strings.Contains(err.Error(), "without a blend") {
			t.Errorf("with another kind of retriever: got %v", err)
		}
	})
	t.Run("adds a term to the retriever's scores", func(t *testing.T) {
		whole := request
		whole.Top, whole.Exclude = ratedItems, []string{"0"}
		got, alone := testkit.Must(chain.Recommend(t.Context(), whole))(t), testkit.Must(first.Recommend(t.Context(), whole))(t)
		if got.Ranker != second.ID() || got.Model != first.ID() || len(got.Items) != len(alone.Items) || !slices.Equal(got.Ignored, []string{"history.action", "context.hour"}) ||
			!slices.IsSortedFunc(got.Items, func(a, b model.Scored) int { return cmp.Compare(b.Score, a.Score) }) || len(got.Items) <= chainDepth {
			t.Fatalf("got %+v", got)
		}
		for place, item := range got.Items {
			was := slices.IndexFunc(alone.Items, func(s model.Scored) bool { return s.Item == item.Item })
			if math.Abs(float64(item.Score-item.Terms.Ranker-alone.Items[was].Score)) > 1e-4 || place >= chainDepth && was != place {
				t.Fatalf("%+v, with %+v, was %+v at place %d", item, item.Terms, alone.Items[was], was)
			}
		}
		batch := testkit.Must(chain.RecommendBatch(t.Context(), []model.Request{{Top: -1}, {}, {History: request.History, Allow: []string{}}, request}))(t)
		if batch[0].Err == nil || batch[1].Fallback == "" || len(batch[1].Items) != model.DefaultTop || len(batch[2].Items) != 0 || len(batch[3].Items) != model.DefaultTop || batch[3].Ranker == "" {
			t.Errorf("got %+v", batch)
		}
	})
	t.Run("follows a request's rules", func(t *testing.T) {
		table := &dataset.Catalogue{Items: split.Log.Items, Columns: []dataset.Attribute{{Name: "brand"}, {Name: "tags"}, {Name: "price"}}}
		random := rand.New(rand.NewPCG(5, 6))
		groupsOf := map[string]map[string][]string{"brand": {}, "tags": {}}
		for _, id := range table.Items {
			number := testkit.Must(strconv.Atoi(id))(t)
			groupsOf["brand"][id], groupsOf["tags"][id] = []string{fmt.Sprint("b", max(number-215, 0)/2)}, []string{fmt.Sprint("s", random.IntN(6)), fmt.Sprint("t", random.IntN(6))}
			for i, cell := range []string{groupsOf["brand"][id][0], strings.Join(groupsOf["tags"][id], "|"), id} {
				table.Columns[i].Cells = append(table.Columns[i].Cells, cell)
			}
		}
		first := opened(t, testkit.Must(UpdateCatalogue(retriever, table, UpdateOptions{Kinds: []string{"brand:category", "tags:tags", "price:number"}}))(t))
		chain, changed := testkit.Must(model.NewChain(first, second))(t), 0
		for range 30 {
			asked, least := request, random.IntN(20)
			asked.Top, asked.Where, asked.Diversify = 1+random.IntN(12), fmt.Sprint("price >= ", least), model.Diversify{By: [...]string{"brand", "tags"}[random.IntN(2)], Max: 1 + random.IntN(2)}
			asked.Boost = []model.Boost{{Where: "price == 100", By: 1e6}}
			got, alone := testkit.Must(chain.Recommend(t.Context(), asked))(t), testkit.Must(first.Recommend(t.Context(), asked))(t)
			counts := map[string]int{}
			for _, item := range got.Items {
				for _, group := range groupsOf[asked.Diversify.By][item.Item] {
					if counts[group]++; counts[group] > asked.Diversify.Max || testkit.Must(strconv.Atoi(item.Item))(t) < least {
						t.Fatalf("%+v breaks the rules of %+v", got.Items, asked)
					}
				}
			}
			if len(got.Items) < len(alone.Items) || len(got.Items) > asked.Top || got.Items[0].Item != "100" {
				t.Fatalf("got %+v, and the retriever %+v, for %+v", got.Items, alone.Items, asked)
			}
			if slices.ContainsFunc(got.Items, func(a model.Scored) bool {
				return !slices.ContainsFunc(alone.Items, func(b model.Scored) bool { return a.Item == b.Item })
			}) {
				changed++
			}
		}
		bad := testkit.Must(chain.RecommendBatch(t.Context(), []model.Request{{History: request.History, Diversify: model.Diversify{By: "colour"}}, {Diversify: model.Diversify{By: "brand"}}}))(t)
		if changed < 5 || bad[0].Err == nil || len(bad) != 2 || bad[1].Fallback == "" || len(bad[1].Items) != model.DefaultTop {
			t.Errorf("the ranker brought new items into %d lists; and %+v", changed, bad)
		}
	})
	t.Run("runs on every device, with a cache", func(t *testing.T) {
		want := testkit.Must(chain.Recommend(t.Context(), request))(t)
		testenv.Devices(t, func(t *testing.T, device kernels.Device) {
			first := testkit.Must(retriever.Open(model.Options{Backend: device, CacheBytes: 1 << 20}))(t)
			testkit.CloseLater(t, first)
			second := testkit.Must(ranker.Open(model.Options{Beside: first, CacheBytes: 1 << 20}))(t)
			testkit.CloseLater(t, second)
			asked := request
			asked.User = "u"
			for range 2 {
				got := testkit.Must(testkit.Must(model.NewChain(first, second))(t).Recommend(t.Context(), asked))(t)
				if gap := func(r model.Reply) float64 { return float64(r.Items[0].Score - r.Items[9].Score) }; math.Abs(gap(got)-gap(want)) > 0.1*gap(want) {
					t.Errorf("got %v, and want %v", got.Items, want.Items)
				}
			}
		})
	})
	t.Run("refuses a ranker that was not trained for it", func(t *testing.T) {
		config := chainConfig(t, "liked=like", "")
		config.Epochs, config.Patience = 1, 0
		lone, _ := trained(t, config, split, onCPU)
		other := withActions(events, noAction)
		for i := range other {
			other[i].Item = "x" + other[i].Item
		}
		stranger, _ := trained(t, tinyAuto(t), ratedSplit(t, other[:600], dataset.HoldoutNone), onCPU)
		for want, pair := range map[string][2]*model.Model{
			"not trained for a retriever": {first, opened(t, lone)}, "is no ranker": {first, first}, "starts with a retrieval": {second, second}, "almost no items": {opened(t, stranger), second},
		} {
			if _, err := model.NewChain(pair[0], pair[1]); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, and want %q", err, want)
			}
		}
		reloaded := opened(t, ranker)
		chain := testkit.Must(model.NewChain(first, reloaded))(t)
		testkit.Check(t, reloaded.Replace(lone))
		got, want := testkit.Must(chain.Recommend(t.Context(), request))(t), testkit.Must(first.Recommend(t.Context(), request))(t)
		if chain.Err() == nil || got.Ranker != "" || got.Items[0].Score != want.Items[0].Score {
			t.Errorf("after a reload: got %+v", got)
		}
	})
	t.Run("is fine-tuned on what the retriever lacks", func(t *testing.T) {
		later := slices.Clone(events)
		later[len(later)-1].Action, later[len(later)-2].Action = "share", ""
		log := testkit.Must(dataset.FromEvents(later, dataset.Options{Columns: []string{"device"}, Action: dataset.AutoAction}))(t)
		all, config := testkit.Must(log.Split(dataset.HoldoutNone))(t), FineTuneConfig(ranker)
		if _, err := FineTune(ranker, config, all, Tuning{}, onCPU); err == nil || !strings.Contains(err.Error(), "Options.Retriever") {
			t.Errorf("without a retriever: got %v", err)
		}
		if c := testkit.Must(Rehearse(t.Context(), ranker, config, all, Tuning{}, forRetriever(onCPU, retriever)))(t); c.Metric != gateMetric || c.Regressed {
			t.Errorf("the rehearsal gives %+v", c)
		}
		tunedRetriever, _ := finished(t, testkit.Must(FineTune(retriever, FineTuneConfig(retriever), all, Tuning{}, onCPU))(t))
		for want, retriever := range map[string]*model.Snapshot{"has not learnt": retriever, "stand-in": tunedRetriever} {
			var log strings.Builder
			child, _ := finished(t, testkit.Must(FineTune(ranker, config, all, Tuning{}, forRetriever(loggingTo(&log), retriever)))(t))
			if *child.Describe().Signals.Retriever != *ranker.Describe().Signals.Retriever || changedTensors(t, child, ranker) == nil || !strings.Contains(log.String(), want) {
				t.Errorf("got %+v after\n%s", child.Describe().Signals.Retriever, log.String())
			}
			testkit.Must(model.NewChain(opened(t, tunedRetriever), opened(t, child)))(t)
		}
	})
}

func TestARankerLearnsFromCandidatesOrChangesNothing(t *testing.T) {
	events, day := withActions(ratedEvents(500), noAction), dateOf(synthetic.End.AddDate(0, 0, -7))
	split := ratedSplit(t, events, day)
	retriever, _ := trained(t, tinyAuto(t), ratedSplit(t, before(events, synthetic.End.AddDate(0, 0, -24)), dataset.HoldoutNone), onCPU)

	informed, _ := trained(t, chainConfig(t, "", "device"), split, forRetriever(onCPU, retriever))
	if report := chainReport(t, retriever, informed, split); report.Gain.Low <= 0 || informed.Describe().Signals.Retriever.ChosenWeight == 0 {
		t.Errorf("with a context that matters, the gain is %+v", report.Gain)
	}
	var log strings.Builder
	config := chainConfig(t, "", "")
	config.Rate, config.Epochs = 0.3, 1 // which learns only noise
	idle, _ := trained(t, config, split, forRetriever(loggingTo(&log), retriever))
	if report := chainReport(t, retriever, idle, split); report.MRR != report.Retriever.MRR || !strings.Contains(log.String(), "did not surely improve") || strings.Contains(log.String(), "stand-in") {
		t.Errorf("the gain is %+v after\n%s", report.Gain, log.String())
	}
}

// In each week, users have the items of their own club from a new range, which no network has been trained on.
func TestTalliesFindWhoFollowsWhichNewItems(t *testing.T) {
	var events []dataset.Event
	random := rand.New(rand.NewPCG(3, 4))
	for user := range 240 {
		for day := random.IntN(6); day < 42; day += 1 + random.IntN(6) {
			events = append(events, dataset.Event{User: fmt.Sprint(user), Item: fmt.Sprint(day/7, "-", user%8, "-", random.IntN(4)), Time: synthetic.End.AddDate(0, 0, day-42), Cells: []string{""}})
		}
	}
	retriever, _ := trained(t, tinyAuto(t), ratedSplit(t, before(events, synthetic.End.AddDate(0, 0, -21)), dataset.HoldoutNone), onCPU)
	split, config := ratedSplit(t, events, dateOf(synthetic.End.AddDate(0, 0, -7))), chainConfig(t, "", "")
	config.Epochs = 1
	ranker, _ := trained(t, config, split, forRetriever(onCPU, retriever))
	if report := chainReport(t, retriever, ranker, split); report.Gain.Low <= 0 || report.NDCG10 < 1.5*report.Retriever.NDCG10 {
		t.Errorf("NDCG@10 is %.3f, and %.3f alone, with %+v", report.NDCG10, report.Retriever.NDCG10, ranker.Describe().Signals.Retriever)
	}
}

func TestCandidatesAreForEventsThatTheirRetrieverLacks(t *testing.T) {
	events := withActions(ratedEvents(150), noAction)
	untimed := slices.Clone(events)
	for i := range untimed {
		untimed[i].Time = time.Time{}
	}
	for name, events := range map[string][]dataset.Event{"timed": events, "untimed": untimed} {
		for _, holdout := range []dataset.Holdout{dataset.HoldoutAuto, dataset.HoldoutLast} {
			split, config := ratedSplit(t, events, holdout), chainConfig(t, "", "")
			retriever, _ := trained(t, tinyAuto(t), split, onCPU)
			config.Epochs, config.Refit = 1, true
			trainer := testkit.Must(New(config, split, forRetriever(onCPU, retriever)))(t)
			ranker, _ := finished(t, trainer)
			r := trainer.retrieval
			lastPeriod := r.unseen.Filter(func(i int) bool {
				return r.periods == nil || r.unseen.Cases[i].Day >= r.validFrom && holdout == dataset.HoldoutLast
			})
			if leak := eval.FindLeak(r.retriever.Describe().Provenance, &inside.File(r.retriever).Contents, lastPeriod); leak.Targets > 0 || !r.standsIn {
				t.Errorf("%s, %s: the stand-in has learnt %d targets", name, holdout, leak.Targets)
			}
			if stored := string(ranker.Describe().Provenance.Report); holdout == dataset.HoldoutAuto && !strings.Contains(stored, `"gain"`) {
				t.Errorf("%s: the stored report is %q", name, stored)
			}
		}
	}
}

func TestARankerForARetrieverResumes(t *testing.T) {
	events := ratedEvents(100)
	retriever, _ := trained(t, tinyAuto(t), ratedSplit(t, before(events, synthetic.End.AddDate(0, 0, -15)), dataset.HoldoutNone), onCPU)
	split, config := ratedSplit(t, events, dataset.HoldoutNone), chainConfig(t, "liked=like", "")
	config.Batch, config.Epochs, config.Refit = 64, 2, true
	checkResumes(t, split, forRetriever(onCPU, retriever), func(options Options) (*Trainer, error) { return New(config, split, options) })
}

func TestARankerForARetrieverTrainsAlikeOnEveryDevice(t *testing.T) {
	events := ratedEvents(100)
	retriever, _ := trained(t, tinyAuto(t), ratedSplit(t, before(events, synthetic.End.AddDate(0, 0, -15)), dataset.HoldoutNone), onCPU)
	split, config := ratedSplit(t, events, dataset.HoldoutNone), chainConfig(t, "liked=like", "")
	config.Epochs, config.Rate = 1, 0.001
	onHost := testkit.Must(New(config, split, forRetriever(onCPU, retriever)))(t)
	_, want := finished(t, onHost)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		trainer := testkit.Must(New(config, split, forRetriever(on(device), retriever)))(t)
		trainer.retrieval = onHost.retrieval // a GPU's lists differ in their last places
		_, got := finished(t, trainer)
		checkSameLosses(t, device, got, want)
	})
}
