package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/synthetic"
)

// shelves describes the items from first up to end, in every kind of column. Each column shows an item's number modulo 4, and some values are missing.
func shelves(first, end int) *dataset.Catalogue {
	c := &dataset.Catalogue{Columns: []dataset.Attribute{{Name: "shelf"}, {Name: "tags"}, {Name: "title"}, {Name: "weight"}, {Name: "look"}}}
	for item := first; item < end; item++ {
		shelf := item % 4
		c.Items = append(c.Items, fmt.Sprint(item))
		for i, cell := range []string{
			fmt.Sprint("s", shelf), fmt.Sprintf("t%d|t%d", shelf, 4+item%3), fmt.Sprintf("%c色 no%d", []rune("红绿蓝黑")[shelf], item),
			fmt.Sprint(10*shelf + item%3), fmt.Sprintf("[%d,%d,0.%d]", shelf%2, shelf/2, item%7),
		} {
			if item%13 == i {
				cell = ""
			}
			c.Columns[i].Cells = append(c.Columns[i].Cells, cell)
		}
	}
	return c
}

// described has the first 3 of the logs' items missing from the catalogue, and 8 more items in it.
func described(options Options) Options {
	options.Catalogue, options.Features = shelves(3, smallItems+8), []string{"shelf:category", "tags:tags", "title:text", "weight:number", "look:vector"}
	return options
}

// shelfEvents has users who each keep to one shelf.
func shelfEvents(users, length int) (events []dataset.Event) {
	for _, e := range cyclicEvents(users, length) {
		var user, item int
		_, _ = fmt.Sscan(e.User+" "+e.Item, &user, &item)
		e.Item = fmt.Sprint((item+user/4)%(smallItems/4)*4 + user%4)
		events = append(events, e)
	}
	return events
}

func historyOf(items ...int) (history []model.Event) {
	for i, item := range items {
		history = append(history, model.Event{Item: fmt.Sprint(item), Time: time.Unix(int64(1e9+3600*i), 0)})
	}
	return history
}

// checkShelves asks for the best of some items without events, after trained items of each shelf and after untrained ones.
func checkShelves(t *testing.T, m *model.Model, fresh int) {
	t.Helper()
	for shelf := range 4 {
		for _, history := range [][]model.Event{historyOf(4+shelf, 8+shelf, 12+shelf), historyOf(fresh + 4 + shelf)} {
			reply := testkit.Must(m.Score(t.Context(), model.Request{History: history}, shelves(fresh, fresh+4).Items))(t)
			if best := slices.MaxFunc(reply.Items, func(a, b model.Scored) int { return int(math.Copysign(1, float64(a.Score-b.Score))) }); best.Item != fmt.Sprint(fresh+shelf) {
				t.Errorf("after %v, got %v", history, reply.Items)
			}
		}
	}
}

func servedVector(t *testing.T, snapshot *model.Snapshot, id string) []float32 {
	ids, vectors, err := snapshot.ItemVectors()
	testkit.Check(t, err)
	dim := len(vectors) / len(ids)
	return vectors[slices.Index(ids, id)*dim:][:dim]
}

func shelfConfig(t *testing.T) model.Config {
	config := smallConfig(t)
	config.Epochs, config.Rate, config.Temperature = 8, 0.01, 0.2
	return config
}

func TestEveryRecipeLearnsFromFeatures(t *testing.T) {
	split := splitOf(t, shelfEvents(64, 6), dataset.HoldoutNone)
	forEachRecipe(t, func(t *testing.T, device kernels.Device, config model.Config) {
		config.Epochs, config.Rate, config.Temperature = 12, 0.01, 0.2
		checkShelves(t, fitted(t, config, split, described(on(device))), smallItems)
	})
}

func TestEachKindOfColumnIsLearntFrom(t *testing.T) {
	split := splitOf(t, shelfEvents(64, 6), dataset.HoldoutNone)
	for _, feature := range described(onCPU).Features {
		t.Run(feature, func(t *testing.T) {
			options := described(onCPU)
			options.Features = []string{feature}
			snapshot, _ := trained(t, shelfConfig(t), split, options)
			checkShelves(t, opened(t, testkit.Must(UpdateCatalogue(snapshot, shelves(44, 52), UpdateOptions{}))(t)), 44) // of which none is missing
		})
	}
}

func TestFeaturesSurviveAFileAndFP8(t *testing.T) {
	snapshot, _ := trained(t, shelfConfig(t), splitOf(t, shelfEvents(64, 6), dataset.HoldoutNone), described(inFP8(onCPU)))
	path := filepath.Join(t.TempDir(), "m")
	narrow, _, err := snapshot.Convert(model.ConvertOptions{DType: "bf16"})
	testkit.Check(t, errors.Join(err, snapshot.Save(t.Context(), path, model.SaveOptions{})))
	read := testkit.Must(model.Read(path))(t)
	if id := fmt.Sprint(smallItems + 1); !slices.Equal(servedVector(t, read, id), servedVector(t, snapshot, id)) {
		t.Error("the file gives an untrained item another vector")
	}
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for _, snapshot := range []*model.Snapshot{read, narrow} {
			m := testkit.Must(snapshot.Open(on(device).Options))(t)
			testkit.CloseLater(t, m)
			checkShelves(t, m, smallItems)
		}
	})
}

func TestFeaturesResumeAndAgreeOverRanks(t *testing.T) {
	split := splitOf(t, randomEvents(3, 48, 20), dataset.HoldoutLast)
	forEachRecipe(t, func(t *testing.T, device kernels.Device, config model.Config) {
		config.Epochs, config.Batch, config.Accumulate, config.Patience = 2, 8, 2, 1
		start := func(options Options) (*Trainer, error) { return New(config, split, described(options)) }
		if checkResumes(t, split, Options{Options: model.Options{Device: device.Info().ID, Deterministic: true}}, start); device.Info().ID != "cpu" {
			return
		}
		_, want := finished(t, testkit.Must(start(onCPU))(t))
		models, steps, errs := inRanks(t, 2, start)
		testkit.Check(t, errors.Join(errs...))
		if checkSameLosses(t, device, steps[1], want); models[0].Describe().ID != models[1].Describe().ID {
			t.Error("the ranks end with other weights")
		}
	})
}

func TestFeaturesResumeThroughEveryStage(t *testing.T) {
	events, listed := synthetic.Shop(1, 150)
	config, split, options := tinyAuto(t), splitOf(t, events, dataset.HoldoutAuto), onCPU
	config.Batch, options.Catalogue = 64, listed
	checkResumes(t, split, options, func(options Options) (*Trainer, error) { return New(config, split, options) })
}

func TestItemsWithoutEventsCostAStepNothing(t *testing.T) {
	run := func(items int) (losses []float32, held int) {
		device := cpu.New()
		testkit.CloseLater(t, device)
		options := described(on(device))
		options.Catalogue, options.Features = shelves(0, items), []string{"weight:number", "look:vector"}
		trainer := testkit.Must(New(smallConfig(t), splitOf(t, shelfEvents(64, 6), dataset.HoldoutNone), options))(t)
		finished(t, trainer)
		return trainer.Curves().Losses, device.Allocated()
	}
	fewLosses, few := run(smallItems)
	if manyLosses, many := run(5000); many != few || !slices.Equal(manyLosses, fewLosses) {
		t.Errorf("the device holds %d bytes and then %d; the losses are %v and then %v", few, many, fewLosses, manyLosses)
	}
}

func TestFineTuningTrainsACataloguesItemsAndNewFeatures(t *testing.T) {
	events := shelfEvents(64, 6)
	parent, _ := trained(t, shelfConfig(t), splitOf(t, events, dataset.HoldoutNone), described(onCPU))
	options := onCPU
	options.Catalogue = shelves(smallItems, smallItems+8)
	options.Catalogue.Columns[1].Cells[5], options.Catalogue.Columns[1].Cells[6] = "t1|novel", "t2|novel"
	for user := 1; user < 64; user += 4 {
		events = append(events, dataset.Event{User: fmt.Sprint(user), Item: fmt.Sprint(smallItems + 5), Time: time.Unix(1.1e9, 0)})
	}
	split, count := splitOf(t, events, dataset.HoldoutNone), func(s *model.Snapshot) int { return contentsOf(s).ItemFeatures.Len() }
	tuning := Tuning{Retire: []string{"7", fmt.Sprint(smallItems + 7)}}
	child, _ := finished(t, testkit.Must(FineTune(parent, FineTuneConfig(parent), split, tuning, options))(t))
	if about := child.Describe(); about.Untrained != 7 || count(child) != count(parent)+1 {
		t.Errorf("%d items are untrained, and %d features have become %d", about.Untrained, count(parent), count(child))
	}
	checkShelves(t, opened(t, child), smallItems)

	frozen, _ := finished(t, testkit.Must(FineTune(parent, FineTuneConfig(parent), split, Tuning{Freeze: []string{oldItems}}, options))(t))
	if changed := changedTensors(t, parent, frozen); slices.Contains(changed, arch.FeaturesName) || !slices.Equal(servedVector(t, frozen, "9"), servedVector(t, parent, "9")) {
		t.Errorf("old items are frozen, and %v have changed", changed)
	}
}

func TestARankerLearnsFromFeatures(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		events := shopEvents(64, 12)
		m := fitted(t, rankerConfig(t), shopSplit(t, events), described(on(device)))
		request := requestOf(events, 11) // of a user who buys only an even item, and only on a phone
		request.Context["device"] = "phone"
		reply := testkit.Must(m.Score(t.Context(), request, shelves(smallItems+4, smallItems+8).Items))(t)
		if p := reply.Tasks["bought"]; min(p[0], p[2]) < max(p[1], p[3])+0.2 {
			t.Errorf("the chances of even and odd items without events are %v", p)
		}
	})
}

func TestABlendScoresUntrainedItemsAlikeOnEveryPath(t *testing.T) {
	events, listed := synthetic.Shop(2, 150)
	first, options := synthetic.End.AddDate(0, 0, -14), onCPU
	options.Catalogue = listed
	snapshot, _ := trained(t, tinyAuto(t), splitOf(t, before(events, first), dataset.HoldoutNone), options)
	var history []model.Event
	for _, e := range events {
		if e.User == events[0].User {
			history = append(history, model.Event{Item: e.Item, Time: e.Time})
		}
	}
	vocabulary := contentsOf(snapshot).Vocabulary
	history = append(history, model.Event{Item: vocabulary.IDs[slices.Index(vocabulary.Untrained, true)], Time: synthetic.End})
	onEvery := func(t *testing.T, device kernels.Device) {
		m := testkit.Must(snapshot.Open(on(device).Options))(t)
		testkit.CloseLater(t, m)
		for _, seen := range []model.Seen{model.SeenKeep, model.SeenDrop} {
			request := model.Request{History: history, Seen: seen, Top: vocabulary.Len(), Explain: true}
			found := testkit.Must(m.Recommend(t.Context(), request))(t).Items
			scored, user := testkit.Must(m.Score(t.Context(), request, vocabulary.IDs))(t).Items, testkit.Must(m.Embed(t.Context(), request))(t).Vector
			weight, matched := map[model.Seen]float32{model.SeenKeep: contentsOf(snapshot).Blend.Keep.Served.Sequence(), model.SeenDrop: contentsOf(snapshot).Blend.Drop.Served.Sequence()}[seen], 0
			for _, got := range found {
				item, _ := vocabulary.Find(got.Item)
				likeness, bound := float64(got.Terms.Sequence/weight), kerneltest.Bound(device, 1e-3, 2e-2)
				for i, value := range servedVector(t, snapshot, got.Item) {
					likeness -= float64(value * user[i])
				}
				if likeness > 0.05 && vocabulary.IsUntrained(item) {
					matched++
				}
				if math.Abs(float64(got.Score-scored[item].Score)) > bound*float64(max(weight, 1)) || likeness < -bound || likeness > 0.5+bound && !vocabulary.IsUntrained(item) {
					t.Fatalf("under %s, a search gives %+v with the likeness %v, and scoring gives %v", seen, got, likeness, scored[item].Score)
				}
			}
			if matched == 0 {
				t.Errorf("under %s, no untrained item matches the history", seen)
			}
		}
	}
	testenv.Devices(t, onEvery)
	onEvery(t, &kerneltest.Spy{Device: cpu.New(), ClaimGPU: true})

	split, untrained := splitOf(t, events, dateOf(first)), 0
	r := testkit.Must(Evaluate(t.Context(), opened(t, snapshot), split, EvalOptions{}))(t)
	for _, c := range split.Cases {
		for _, target := range c.Targets {
			if item, _ := vocabulary.Find(split.Log.Items[target]); vocabulary.IsUntrained(item) {
				untrained++
			}
		}
	}
	var read Report
	testkit.Check(t, json.Unmarshal(testkit.Must(json.Marshal(r))(t), &read))
	if untrained == 0 || r.Untrained.Targets != untrained || r.AmongUntrained.MRR <= r.Untrained.MRR || !reflect.DeepEqual(read.Untrained, r.Untrained) || !reflect.DeepEqual(read.AmongUntrained, r.AmongUntrained) {
		t.Errorf("of %d untrained targets, got %+v and %+v", untrained, r.Untrained, r.AmongUntrained)
	}
}

func TestFineTuningAddsAndDropsFeatures(t *testing.T) {
	events := shelfEvents(64, 6)
	plain, _ := trained(t, shelfConfig(t), splitOf(t, events, dataset.HoldoutNone), onCPU)
	from := func(parent *model.Snapshot, options Options) *model.Snapshot {
		trainer := testkit.Must(FineTune(parent, FineTuneConfig(parent), splitOf(t, events, dataset.HoldoutNone), Tuning{AllEvents: true}, options))(t)
		testkit.CloseLater(t, trainer)
		start := testkit.Must(trainer.Snapshot())(t)
		if worst, _ := testkit.Errors(servedVector(t, start, "9"), servedVector(t, parent, "9")); !(worst < 1e-5) {
			t.Errorf("an old item's vector has moved by %v before any step", worst)
		}
		return start
	}
	options := described(onCPU)
	options.Features = []string{"shelf:category"}
	added := from(plain, options)
	checkShelves(t, opened(t, added), smallItems)
	if options.Features = []string{"none"}; contentsOf(from(added, options)).ItemFeatures != nil {
		t.Error("the features are still there")
	}
}
