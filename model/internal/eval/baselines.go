package eval

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/vocab"
)

// recentSeconds is how far back the baseline "recent" counts.
const recentSeconds = 7 * 24 * 60 * 60

// trendingHalfLife is that of the baseline "trending", in seconds.
const trendingHalfLife = 24 * 60 * 60

// ranking is one order of the log's items for all users.
type ranking struct {
	order  []int32
	places []int32 // of each item, from 1; 0 if it is not in the order
}

func newRanking(order []int32, items int) ranking {
	places := make([]int32, items)
	for i, item := range order {
		places[item] = int32(i + 1)
	}
	return ranking{order, places}
}

// Baselines are the outcomes of the simple rules.
type Baselines struct{ Popular, Recent, Trending, Repeat *Outcome }

// baselines are what can be had by counting. They count the training events that may be targets or, under
// a date, all before each case's day, as a nightly job would. Their items are
// the log's, so their figures do not depend on what the model knows, except that
// they too give no retired item.
type baselines struct {
	*Set
	Baselines
	model *Ranked

	always, lately               []int64   // events of each item
	counted, forgotten           []int     // of each user's events, by always and by lately
	fading                       []float64 // the same as always, each halved for every day before fadedTo
	fadedTo                      int64
	byAlways, byLately, byFading ranking

	own      []int32 // a case's distinct items
	ownCount []int32 // of each item in that case
	dropped  []bool  // whether the case has seen it
}

// Baselines ranks the targets by the simple rules, beside a model that has ranked them.
func (s *Set) Baselines(ctx context.Context, model *Ranked) (Baselines, error) {
	items, users := len(s.Split.Log.Items), len(s.Split.Log.Users)
	outcome := func() *Outcome { return s.newOutcome(len(model.bestPlaces), model.catalogue) }
	b := &baselines{
		Set: s, model: model, Baselines: Baselines{outcome(), outcome(), outcome(), outcome()},
		always: make([]int64, items), lately: make([]int64, items), counted: make([]int, users), forgotten: make([]int, users),
		fading: make([]float64, items), ownCount: make([]int32, items), dropped: make([]bool, items),
	}
	for _, day := range daysOf(s.Split) {
		if day.start != 0 {
			b.count(s.Split.Log.History, day.start)
		} else {
			b.count(s.Split.Train, s.Split.Through+1)
		}
		for cases := range slices.Chunk(day.cases, casesAtOnce) {
			if err := ctx.Err(); err != nil {
				return Baselines{}, err
			}
			for _, index := range cases {
				b.rankCase(index)
			}
		}
	}
	return b.Baselines, nil
}

// count moves on to the events before a time, which only rises.
func (b *baselines) count(events func(user int) dataset.History, end int64) {
	fade := func(time int64) float64 { return math.Exp2(float64(min(time-end, 0)) / trendingHalfLife) }
	for item := range b.fading {
		b.fading[item] *= fade(b.fadedTo)
	}
	b.fadedTo = end
	for user := range b.Split.Log.Users {
		history, counted, forgotten := events(user), &b.counted[user], &b.forgotten[user]
		for ; *counted < len(history.Times) && history.Times[*counted] < end; *counted++ {
			if !b.Split.Log.IsTarget(history, *counted) {
				continue
			}
			b.always[history.Items[*counted]]++
			b.lately[history.Items[*counted]]++
			b.fading[history.Items[*counted]] += fade(history.Times[*counted])
		}
		for ; *forgotten < *counted && history.Times[*forgotten] < end-recentSeconds; *forgotten++ {
			if b.Split.Log.IsTarget(history, *forgotten) {
				b.lately[history.Items[*forgotten]]--
			}
		}
	}
	order := slices.DeleteFunc(vocab.ByFalling(b.always), func(item int32) bool {
		return b.model.knows(item) && !b.model.canRecommend(item)
	})
	b.byAlways = newRanking(slices.Clone(order), len(b.always))
	b.byFading = newRanking(slices.SortedStableFunc(slices.Values(order), func(x, y int32) int { return cmp.Compare(b.fading[y], b.fading[x]) }), len(b.always))
	slices.SortStableFunc(order, func(x, y int32) int { return cmp.Compare(b.lately[y], b.lately[x]) })
	b.byLately = newRanking(order, len(b.always))
}

func (b *baselines) rankCase(index int) {
	history, actions := b.Split.Cases[index].History.Items, b.Split.Cases[index].History.Actions
	b.own = b.own[:0]
	for _, item := range history {
		if b.ownCount[item]++; b.ownCount[item] == 1 {
			b.own = append(b.own, item)
		}
	}
	if b.Seen == model.SeenDrop {
		for event := max(len(history)-cmp.Or(b.SeenWindow, len(history)), 0); event < len(history); event++ {
			if actions == nil || !b.Actions.Named(b.Split.Log.Actions[actions[event]]).Leads {
				b.dropped[history[event]] = true
			}
		}
	}
	isDropped := func(item int32) bool { return b.dropped[item] }
	b.rankBy(b.Popular, index, nil, b.byAlways, isDropped)
	b.rankBy(b.Recent, index, nil, b.byLately, isDropped)
	b.rankBy(b.Trending, index, nil, b.byFading, isDropped)

	favourites := slices.DeleteFunc(slices.Clone(b.own), func(item int32) bool { return b.dropped[item] || b.byAlways.places[item] == 0 })
	slices.SortFunc(favourites, func(x, y int32) int {
		return cmp.Or(cmp.Compare(b.ownCount[y], b.ownCount[x]), cmp.Compare(b.byAlways.places[x], b.byAlways.places[y]))
	})
	b.rankBy(b.Repeat, index, favourites, b.byAlways, func(item int32) bool { return b.ownCount[item] > 0 })
	for _, item := range b.own {
		b.ownCount[item], b.dropped[item] = 0, false
	}
}

// rankBy measures a list of some items and then a ranking, of which it skips some of the user's own.
func (b *baselines) rankBy(o *Outcome, index int, head []int32, rest ranking, skips func(item int32) bool) {
	var skipped []int32 // their places
	for _, item := range b.own {
		if skips(item) && rest.places[item] > 0 {
			skipped = append(skipped, rest.places[item])
		}
	}
	slices.Sort(skipped)
	for i, target := range b.Split.Cases[index].Targets {
		rank := 0
		if place := rest.places[target]; skips(target) {
			rank = 1 + slices.Index(head, target)
		} else if place > 0 {
			before, _ := slices.BinarySearch(skipped, place)
			rank = len(head) + int(place) - before
		}
		o.Ranks[b.first[index]+i] = int32(rank)
	}

	place := 0
	for part, items := range [][]int32{head, rest.order} {
		for _, item := range items {
			if part > 0 && skips(item) {
				continue
			}
			if place++; place > b.Listed {
				return
			}
			if b.model.canRecommend(item) {
				o.show(b.model.toModel[item], place)
			}
		}
	}
}
