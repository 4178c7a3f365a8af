package model_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
)

func TestOnlyTheNewestEventsAreReadButAllAreSeen(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		history := randomHistory(1, 201)
		all := m.ask(model.Request{History: history, Top: catalogue})
		m.same(all, m.ask(model.Request{History: history[1:], Top: catalogue, Exclude: []string{history[0].Item}}))
		if len(all.Items) != catalogue-201 || slices.Contains(ids(all.Items), history[0].Item) {
			t.Errorf("%d items, or the oldest event among them", len(all.Items))
		}
	})
}

func TestTopAboveTheCatalogue(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		for seen, want := range map[model.Seen]int{"": catalogue - 5, model.SeenKeep: catalogue} {
			items := m.ask(model.Request{History: randomHistory(2, 5), Top: 1 << 40, Seen: seen}).Items
			if distinct := slices.Compact(slices.Sorted(slices.Values(ids(items)))); len(items) != want || len(distinct) != want {
				t.Errorf("seen %q: %d items, %d distinct, want %d", seen, len(items), len(distinct), want)
			}
			for i, item := range items {
				if item.Label != "The "+item.Item || i > 0 && item.Score > items[i-1].Score {
					t.Fatalf("place %d holds %v", i, item)
				}
			}
		}
	})
}

func TestFiltersComeBeforeTheTop(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		history := randomHistory(3, 5)
		all := m.ask(model.Request{History: history, Top: catalogue}).Items
		if reply := m.ask(model.Request{History: history}); len(reply.Items) != 10 {
			t.Errorf("%d items by default", len(reply.Items))
		}
		excluded := m.ask(model.Request{History: history, Top: 3, Exclude: []string{all[0].Item, "new", all[2].Item, all[0].Item}})
		m.same(excluded, model.Reply{Items: []model.Scored{all[1], all[3], all[4]}})
		if slices.Contains(ids(excluded.Items), all[0].Item) || slices.Contains(ids(excluded.Items), all[2].Item) {
			t.Errorf("got %v", excluded.Items)
		}
		allow := []string{all[280].Item, "new", all[20].Item, history[0].Item, all[20].Item, all[100].Item}
		replies := testkit.Must(m.RecommendBatch(t.Context(), []model.Request{
			{History: history, Allow: allow}, {History: history, Allow: allow, Exclude: allow[:1]}, {History: history, Allow: allow[:1]},
			{History: history, Allow: []string{}}, {History: history, Allow: []string{"new"}},
		}))(t)
		for i, want := range [][]model.Scored{{all[20], all[100], all[280]}, {all[20], all[100]}, {all[280]}, nil, nil} {
			if !slices.Equal(ids(replies[i].Items), ids(want)) {
				t.Errorf("request %d: got %v, want %v", i, replies[i].Items, want)
			}
		}
	})
}

func TestTimes(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		at := func(item int, seconds int64) model.Event {
			return model.Event{Item: itemID(item), Time: time.Unix(seconds, 0)}
		}
		answer := func(now int64, history ...model.Event) []model.Scored {
			request := model.Request{History: history}
			if now != 0 {
				request.Now = time.Unix(now, 0)
			}
			return m.ask(request).Items
		}
		a, b := at(1, 978300760), at(2, 978300761)
		reversed := []model.Event{b, a}
		for name, c := range map[string]struct {
			x, y  []model.Scored
			equal bool
		}{
			"events a second apart are put in order": {answer(0, reversed...), answer(0, a, b), true},
			"ties keep their order":                  {answer(0, at(9, 5), at(3, 5), at(7, 5)), answer(0, at(3, 5), at(7, 5), at(9, 5)), false},
			"untimed events are simultaneous":        {answer(0, at(9, 5), at(3, 5), at(7, 5)), answer(0, untimed("i9", "i3", "i7")...), true},
			"now defaults to the last event":         {answer(0, a, b), answer(978300761, a, b), true},
			"now matters":                            {answer(0, a, b), answer(988300761, a, b), false},
			"417,901 s is in the next bucket":        {answer(417901, at(1, 0), at(2, 417901)), answer(417900, at(1, 0), at(2, 417900)), false},
			"with 500,000 s":                         {answer(417901, at(1, 0), at(2, 417901)), answer(500000, at(1, 0), at(2, 500000)), true},
		} {
			if slices.Equal(c.x, c.y) != c.equal {
				t.Errorf("%s: %v and %v", name, c.x, c.y)
			}
		}
		if reversed[0] != b {
			t.Error("the caller's history was sorted")
		}
	})
}

func TestTimesThatAModelCannotUse(t *testing.T) {
	var log strings.Builder
	options := model.Options{Device: "cpu", Logger: slog.New(slog.NewTextHandler(&log, nil))}
	for _, timed := range []bool{false, true} {
		m := testkit.Must(trained(t, smallConfig(t), timed).Open(options))(t)
		testkit.CloseLater(t, m)
		history := randomHistory(4, 2)
		bare := model.Request{History: untimed(history[0].Item, history[1].Item), Now: time.Unix(start, 0), Ignored: []string{"colour"}}
		replies := testkit.Must(m.RecommendBatch(t.Context(), []model.Request{bare, bare, {History: history}}))(t)
		if !slices.Equal(replies[0].Ignored, []string{"colour", "now"}) || slices.Equal(replies[0].Items, replies[2].Items) == timed {
			t.Errorf("trained with times %v: %+v", timed, replies)
		}
		if warnings := strings.Count(log.String(), "trained with times"); (warnings == 1) != timed {
			t.Errorf("trained with times %v: %d warnings", timed, warnings)
		}
	}
}

func TestUnknownItemsAndFallback(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		reply := m.ask(model.Request{User: "u", History: untimed("z", "i5", "y", "z", "i6", "x")})
		m.same(reply, m.ask(model.Request{History: untimed("i5", "i6")}))
		if !slices.Equal(reply.Unknown, []string{"z", "y", "x"}) || reply.Fallback != "" || reply.User != "u" || reply.Model != m.Describe().ID {
			t.Errorf("got %+v", reply)
		}
		for _, c := range []struct {
			request model.Request
			want    []string
		}{
			{model.Request{Top: 3}, []string{"i0", "i1", "i2"}},
			{model.Request{History: untimed("z"), Top: 3, Exclude: []string{"i2", "i0"}}, []string{"i1", "i3", "i4"}},
			{model.Request{Allow: []string{"i7", "i3", "i1"}, Exclude: []string{"i1"}}, []string{"i3", "i7"}},
			{model.Request{Allow: []string{}}, nil},
		} {
			if reply := m.ask(c.request); reply.Fallback != "popular" || !slices.Equal(ids(reply.Items), c.want) {
				t.Errorf("%+v gives %+v", c.request, reply)
			}
		}
	})
}

func TestBadRequestsLeaveTheOthersServed(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		good, second := model.Request{History: randomHistory(5, 9)}, time.Unix(start, 0)
		for _, c := range []struct {
			request     model.Request
			field, says string
		}{
			{model.Request{Top: -1}, "top", "negative"},
			{model.Request{Seen: "hide"}, "seen", "hide"},
			{model.Request{Now: time.Unix(start*1e6, 0)}, "now", "microseconds"},
			{model.Request{History: untimed("i1", "")}, "history[1].item", "empty"},
			{model.Request{History: []model.Event{{Item: "i1", Time: second}, {Item: "i2"}}}, "history[1].time", "missing"},
			{model.Request{History: []model.Event{{Item: "i1"}, {Item: "i2", Time: second}}}, "history[0].time", "missing"},
			{model.Request{History: []model.Event{{Item: "i1", Time: time.Unix(start*1000, 0)}}}, "history[0].time", "milliseconds"},
			{model.Request{Exclude: make([]string, 1<<22+1)}, "exclude", "limit"},
		} {
			replies := testkit.Must(m.RecommendBatch(t.Context(), []model.Request{good, c.request, good}))(t)
			refusedField(t, replies[1].Err, c.field, c.says)
			m.same(replies[2], m.ask(good))
			_, err := m.Recommend(t.Context(), c.request)
			refusedField(t, err, c.field, c.says)
		}
	})
}

func TestCancelAndClose(t *testing.T) {
	snapshot := trained(t, smallConfig(t), true)
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		spy, request := &kerneltest.Spy{Device: device}, model.Request{History: randomHistory(6, 9)}
		m := open(t, snapshot, spy)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := m.Recommend(ctx, request); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}
		testkit.Must(m.Recommend(t.Context(), request))(t)
		held := 0
		for _, buffer := range spy.Buffers {
			held += buffer.Size()
		}
		before := device.Allocated()
		testkit.Check(t, m.Close())
		if freed := before - device.Allocated(); freed < held {
			t.Errorf("Close freed %d bytes of %d", freed, held)
		}
		for _, request := range []model.Request{request, {}} {
			if _, err := m.Recommend(t.Context(), request); !errors.Is(err, model.ErrClosed) {
				t.Errorf("closed: %v", err)
			}
		}
	})
}
