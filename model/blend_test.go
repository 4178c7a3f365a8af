package model_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/synthetic"
	"github.com/transducer/transducer/model/train"
)

// blendedShop is a model of a log with repeats, which has then been told of the new items "new0" to "new2".
var blendedShop = sync.OnceValues(func() (*model.Snapshot, error) { return blendedOf("hstu") })

func blendedOf(architecture string) (*model.Snapshot, error) {
	events, options := synthetic.Groceries(1, 120), train.Options{Options: model.Options{Device: "cpu"}}
	fitted := func(start func(*dataset.Split) (*train.Trainer, error)) (*model.Snapshot, error) {
		log, err := dataset.FromEvents(events, dataset.Options{})
		if err != nil {
			return nil, err
		}
		split, _ := log.Split(dataset.HoldoutNone)
		trainer, err := start(split)
		if err != nil {
			return nil, err
		}
		defer func() { _ = trainer.Close() }()
		if err := trainer.Fit(context.Background(), nil); err != nil {
			return nil, err
		}
		return trainer.Snapshot()
	}
	config, _ := model.Preset("auto")
	config.Architecture, config.Dim, config.Blocks, config.MaxLen, config.Epochs = architecture, 16, 1, 8, 1
	parent, err := fitted(func(split *dataset.Split) (*train.Trainer, error) { return train.New(config, split, options) })
	if err != nil {
		return nil, err
	}
	for i := range 300 {
		events = append(events, dataset.Event{User: fmt.Sprint("newcomer", i), Item: fmt.Sprint("new", i%7%3), Time: synthetic.End})
	}
	config = train.FineTuneConfig(parent)
	config.Epochs = 0
	return fitted(func(split *dataset.Split) (*train.Trainer, error) {
		return train.FineTune(parent, config, split, train.Tuning{}, options)
	})
}

func shopRequests(users int) (requests []model.Request) {
	histories := map[string][]model.Event{}
	for _, event := range synthetic.Groceries(1, 120) {
		histories[event.User] = append(histories[event.User], model.Event{Item: event.Item, Time: event.Time})
	}
	for _, user := range slices.Sorted(maps.Keys(histories))[:users] {
		requests = append(requests, model.Request{History: histories[user], Explain: true})
	}
	fresh := model.Event{Item: "new1", Time: synthetic.End}
	requests[0].History = append(requests[0].History, fresh)
	return append(requests, model.Request{History: []model.Event{fresh}, Explain: true}, model.Request{History: untimed(requests[1].History[0].Item), Explain: true})
}

func checkExactTop(t *testing.T, device kernels.Device, snapshot *model.Snapshot, users int) {
	m, bound := open(t, snapshot, device), kerneltest.Bound(device, 1e-4, 2e-2)
	all, _, err := snapshot.ItemVectors()
	testkit.Check(t, err)
	all = append(all, "new0", "new1", "new2")
	var requests []model.Request
	for i, request := range slices.Repeat(shopRequests(users), 3) {
		request.Seen, request.Top = []model.Seen{model.SeenKeep, model.SeenDrop}[i%2], 15
		request.Allow = [][]string{nil, all[len(all)/2:], all[len(all)-4:]}[i/(users+2)]
		requests = append(requests, request)
	}
	for i, got := range testkit.Must(m.RecommendBatch(t.Context(), requests))(t) {
		request := requests[i]
		want := testkit.Must(m.Score(t.Context(), request, all))(t).Items
		want = slices.DeleteFunc(want, func(s model.Scored) bool {
			had := slices.ContainsFunc(request.History, func(e model.Event) bool { return e.Item == s.Item })
			if terms := s.Terms; (terms.History != 0) != (had && request.Seen == model.SeenKeep) || strings.HasPrefix(s.Item, "new") && terms.Sequence != 0 {
				t.Fatalf("request %d gives item %s the terms %+v", i, s.Item, terms)
			}
			return had && request.Seen == model.SeenDrop || request.Allow != nil && !slices.Contains(request.Allow, s.Item)
		})
		slices.SortStableFunc(want, func(a, b model.Scored) int { return cmp.Compare(b.Score, a.Score) })
		if worst := disagreement(t, got.Items, want[:min(len(want), 15)]); !(worst <= bound) || got.Fallback != "" || got.Err != nil {
			t.Errorf("request %d is off by %.1e: %+v", i, worst, got)
		}
		for _, item := range got.Items {
			if sum := item.Terms.Sequence + item.Terms.Trend + item.Terms.History; math.Abs(float64(sum-item.Score)) > 1e-4 {
				t.Errorf("%+v do not add up to %v", item.Terms, item.Score)
			}
		}
	}
}

func TestTheBlendsTopIsExactOverTheCatalogue(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		checkExactTop(t, device, testkit.Must(blendedShop())(t), 21)
		for _, architecture := range []string{"sasrec", "transformer", "stu"} {
			checkExactTop(t, device, testkit.Must(blendedOf(architecture))(t), 3)
		}
	})
}

// A GPU scores the user's own items apart, and the host gives them their terms and places.
func TestOwnItemsScoredApartGiveTheSameLists(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(12)) // so that helpers stay awake through the call
	snapshot, random := testkit.Must(blendedShop())(t), rand.New(rand.NewPCG(1, 2))
	all, _, err := snapshot.ItemVectors()
	testkit.Check(t, err)
	var requests []model.Request
	for i, request := range slices.Repeat(shopRequests(21), 13) {
		request.Seen, request.Top = model.SeenKeep, []int{1, 10, 2 * len(all)}[i%3]
		for _, event := range request.History {
			if i%2 == 0 && random.IntN(8) == 0 {
				request.Exclude = append(request.Exclude, event.Item)
			}
		}
		if i%5 == 0 {
			request.Allow = all[random.IntN(len(all)/2):]
		}
		requests = append(requests, request)
	}
	replies := func(claim bool) []model.Reply {
		device := cpu.New()
		testkit.CloseLater(t, device)
		return testkit.Must(open(t, snapshot, &kerneltest.Spy{Device: device, ClaimGPU: claim}).RecommendBatch(t.Context(), requests))(t)
	}
	want := replies(false)
	for i, got := range replies(true) {
		if worst := disagreement(t, got.Items, want[i].Items); !(worst <= 1e-4) || got.Err != nil {
			t.Errorf("request %d is off by %.1e: %+v", i, worst, got)
		}
	}
}

func TestAStrangerGetsWhatIsTrending(t *testing.T) {
	snapshot := testkit.Must(blendedShop())(t)
	m := testkit.Must(snapshot.Open(model.Options{Device: "cpu"}))(t)
	testkit.CloseLater(t, m)
	reply := testkit.Must(m.Recommend(t.Context(), model.Request{History: untimed("unheard of"), Top: 1}))(t)
	if about := snapshot.Describe(); reply.Fallback != "trending" || reply.Items[0].Item != "new0" || about.Untrained != 3 {
		t.Errorf("got %+v from a model with %d untrained items", reply, about.Untrained)
	}
}

func TestABlendSurvivesItsFileAndAConversion(t *testing.T) {
	snapshot, path := testkit.Must(blendedShop())(t), filepath.Join(t.TempDir(), "m.model")
	converted, _, err := snapshot.Convert(model.ConvertOptions{DType: "f32"})
	testkit.Check(t, cmp.Or(err, converted.Save(t.Context(), path, model.SaveOptions{})))
	var replies [][]model.Reply
	for _, s := range []*model.Snapshot{snapshot, testkit.Must(model.Read(path))(t)} {
		m := testkit.Must(s.Open(model.Options{Device: "cpu"}))(t)
		testkit.CloseLater(t, m)
		replies = append(replies, testkit.Must(m.RecommendBatch(t.Context(), shopRequests(3)))(t))
	}
	if !reflect.DeepEqual(replies[0], replies[1]) {
		t.Errorf("got %+v, want %+v", replies[1], replies[0])
	}
}
