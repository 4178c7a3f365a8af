//go:build !race

package train

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/synthetic"
)

// launch is a log from which a tenth of the items are taken out. Their events from a day on are the targets.
type launch struct {
	train    []dataset.Event
	fresh    []string
	requests []model.Request // each with the user's earlier days
	targets  []int           // of each request, among fresh
}

func newLaunch(events []dataset.Event, items []string, day time.Time) (l launch) {
	places, histories := map[string]int{}, map[string][]model.Event{}
	for i := 5; i < len(items); i += 10 {
		places[items[i]], l.fresh = len(l.fresh), append(l.fresh, items[i])
	}
	for _, e := range events {
		place, isFresh := places[e.Item]
		if !isFresh {
			histories[e.User] = append(histories[e.User], model.Event{Item: e.Item, Time: e.Time})
			if e.Time.Before(day) {
				l.train = append(l.train, e)
			}
			continue
		}
		now := e.Time.Truncate(24 * time.Hour)
		earlier, _ := slices.BinarySearchFunc(histories[e.User], now, func(e model.Event, now time.Time) int { return e.Time.Compare(now) })
		if earlier > 0 && !e.Time.Before(day) {
			l.requests, l.targets = append(l.requests, model.Request{History: histories[e.User][:earlier], Now: now, Candidates: l.fresh}), append(l.targets, place)
		}
	}
	return l
}

// measure returns HR@10 and NDCG@10 among the fresh items. Ties go in the order of the list.
func (l launch) measure(score func(request, item int) float64) (hr, ndcg float64) {
	for request, target := range l.targets {
		rank, own := 1, score(request, target)
		for item := range l.fresh {
			if cmp.Or(cmp.Compare(score(request, item), own), target-item) > 0 {
				rank++
			}
		}
		if rank <= 10 {
			hr, ndcg = hr+1, ndcg+1/math.Log2(float64(rank+1))
		}
	}
	return hr / float64(len(l.targets)), ndcg / float64(len(l.targets))
}

func (l launch) byModel(t *testing.T, m *model.Model) (hr, ndcg float64) {
	replies := testkit.Must(m.ScoreBatch(t.Context(), l.requests))(t)
	return l.measure(func(request, item int) float64 { return float64(replies[request].Items[item].Score) })
}

// byTFIDF ranks by the cosine with the sum of a history's tf-idf vectors, each of which counts fade times as much as the next.
func (l launch) byTFIDF(listed *dataset.Catalogue, fade float64) (hr, ndcg float64) {
	vectors, having := map[string]map[string]float64{}, map[string]float64{}
	for row, id := range listed.Items {
		vectors[id] = map[string]float64{}
		for _, column := range listed.Columns {
			for word := range strings.FieldsFuncSeq(strings.ToLower(column.Cells[row]), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N) && r != '.' }) {
				if vectors[id][word]++; vectors[id][word] == 1 {
					having[word]++
				}
			}
		}
	}
	for _, vector := range vectors {
		length := 0.0
		for word := range vector {
			vector[word] *= math.Log(float64(len(vectors)+1) / having[word])
			length = math.Hypot(length, vector[word])
		}
		for word := range vector {
			vector[word] /= length
		}
	}
	var profile map[string]float64
	of := -1
	return l.measure(func(request, item int) (dot float64) {
		if request != of {
			profile, of = map[string]float64{}, request
			for i, e := range l.requests[request].History {
				for word, value := range vectors[e.Item] {
					profile[word] += value * math.Pow(fade, float64(len(l.requests[request].History)-i))
				}
			}
		}
		for word, value := range vectors[l.fresh[item]] {
			dot += value * profile[word]
		}
		return math.Round(dot * 1e9) // so that a map's order breaks no tie
	})
}

func TestItemsWithoutEventsRankAsWellAsByTFIDF(t *testing.T) {
	events, listed := synthetic.Shop(3, 1500)
	l, config, options := newLaunch(events, listed.Items, synthetic.End.AddDate(0, 0, -28)), autoConfig(t), onCPU
	config.Epochs, options.Catalogue = 8, listed // for the test's time
	snapshot, _ := trained(t, config, splitOf(t, l.train, dataset.HoldoutNone), options)
	hr, ndcg := l.byModel(t, opened(t, snapshot))
	plainHR, plainNDCG := l.byTFIDF(listed, 1)
	if t.Logf("HR@10 %.3f and NDCG@10 %.3f on %d targets among %d items, against %.3f and %.3f", hr, ndcg, len(l.targets), len(l.fresh), plainHR, plainNDCG); hr < plainHR || ndcg < plainNDCG {
		t.Error("the model is below tf-idf")
	}
}
