package model_test

import (
	"math"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
)

func TestScoresAreThoseOfRecommend(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		requests, want := jaggedRequests(40, 60), make([][]model.Scored, 40)
		for i := range requests {
			all := m.ask(model.Request{History: requests[i].History, Top: catalogue, Seen: model.SeenKeep}).Items
			for place := range 1 + i*i%catalogue {
				want[i] = append(want[i], all[place*7%catalogue])
			}
			want[i] = append(want[i], want[i][0])
			requests[i].Candidates = ids(want[i])
		}
		for i, reply := range testkit.Must(m.ScoreBatch(t.Context(), requests))(t) {
			m.same(reply, model.Reply{Items: want[i]})
			if !slices.Equal(ids(reply.Items), requests[i].Candidates) || reply.Items[0].Label != want[i][0].Label || !slices.Equal(reply.Ignored, []string{"top"}) {
				t.Errorf("request %d gives %+v", i, reply)
			}
		}
	})
}

func TestACandidateScoresTheSameAmongAnyOthers(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		score := func(place int, candidates ...string) model.Reply {
			reply := testkit.Must(m.Score(t.Context(), model.Request{History: randomHistory(1, 9)}, candidates))(t)
			return model.Reply{Items: reply.Items[place:][:1]}
		}
		m.same(score(0, "i1", "i2", "i3"), score(0, "i1"))
		m.same(score(2, "i3", "new", "i1"), score(0, "i1"))
	})
}

func TestScoreWithUnknownItems(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		request := model.Request{History: []model.Event{{Item: "x"}, {Item: "i1", Action: "click"}}, Exclude: []string{"i2"}}
		reply := testkit.Must(m.Score(t.Context(), request, []string{"y", "i2", "x"}))(t)
		if !reply.Items[0].Unscored || reply.Items[1].Unscored || reply.Items[1].Score == 0 || reply.Items[2] != (model.Scored{Item: "x", Unscored: true}) ||
			!slices.Equal(reply.Unknown, []string{"x", "y"}) || !slices.Equal(reply.Ignored, []string{"history.action", "exclude"}) {
			t.Errorf("got %+v", reply)
		}
		if reply := testkit.Must(m.Score(t.Context(), request, []string{}))(t); len(reply.Items) != 0 {
			t.Errorf("no candidates give %+v", reply)
		}
		_, err := m.Score(t.Context(), request, nil)
		refusedField(t, err, "candidates", "missing")
		_, err = m.Score(t.Context(), request, make([]string, 1<<16+1))
		refusedField(t, err, "candidates", "limit")
		_, err = m.Score(t.Context(), model.Request{History: untimed("x")}, []string{"i1"})
		refusedField(t, err, "history", "no item")
		_, err = m.Embed(t.Context(), model.Request{History: untimed("x")})
		refusedField(t, err, "history", "no item")
	})
}

func TestVectorsGiveTheScores(t *testing.T) {
	snapshot := trained(t, smallConfig(t), true)
	items, vectors, err := snapshot.ItemVectors()
	testkit.Check(t, err)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		m, requests := subject{open(t, snapshot, device), t, device}, jaggedRequests(5, 200)
		for i, reply := range testkit.Must(m.EmbedBatch(t.Context(), requests))(t) {
			for _, want := range m.ask(requests[i]).Items {
				var dot float32
				for j, value := range reply.Vector {
					dot += value * vectors[slices.Index(items, want.Item)*len(reply.Vector)+j]
				}
				if !(math.Abs(float64(dot-want.Score)) <= kerneltest.Bound(device, 1e-4, 2e-2)) {
					t.Errorf("user %d: the vectors give %v for %v", i, dot, want)
				}
			}
		}
	})
}

func TestShortAndLongAllowListsAgree(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		history := randomHistory(3, 5)
		all := m.ask(model.Request{History: history, Top: catalogue}).Items
		var requests []model.Request
		var want [][]model.Scored
		for _, length := range []int{1, 3, 4, 5, 100, 2, 250} {
			allowed := all[catalogue-10-length:][:length]
			requests = append(requests, model.Request{History: history, Top: 2, Allow: append(ids(allowed), history[0].Item), Exclude: ids(allowed[:1])})
			want = append(want, allowed[1:min(length, 3)])
		}
		for i, reply := range testkit.Must(m.RecommendBatch(t.Context(), requests))(t) {
			m.same(reply, model.Reply{Items: want[i]})
			if got := ids(reply.Items); slices.Contains(got, history[0].Item) || slices.Contains(got, requests[i].Exclude[0]) {
				t.Errorf("request %d gives %v", i, got)
			}
		}
	})
}
