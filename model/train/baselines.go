package train

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/vocab"
)

// recentSeconds is how far back the baseline "recent" counts.
const recentSeconds = 7 * 24 * 60 * 60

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

// baselines are what can be had by counting. They count the training events or, under
// a date, all before each case's day, as a nightly job would. Their items are
// the log's, so their figures do not depend on what the model knows, except that
// they too give no retired item.
type baselines struct {
	*targets
	judged                  *judge
	popular, recent, repeat outcome

	always, lately     []int64 // events of each item
	counted, forgotten []int   // of each user's events, by always and by lately
	byAlways, byLately ranking

	own      []int32 // a case's distinct items
	ownCount []int32 // of each item in that case
	dropped  []bool  // whether the case has seen it
}

func newBaselines(t *targets, judged *judge) *baselines {
	items, users := len(t.split.Log.Items), len(t.split.Log.Users)
	outcome := func() outcome { return t.newOutcome(len(judged.bestPlaces), judged.catalogue) }
	return &baselines{
		targets: t, judged: judged, popular: outcome(), recent: outcome(), repeat: outcome(),
		always: make([]int64, items), lately: make([]int64, items), counted: make([]int, users), forgotten: make([]int, users),
		ownCount: make([]int32, items), dropped: make([]bool, items),
	}
}

func (b *baselines) rank(ctx context.Context) error {
	isDaily := cmp.Or(b.split.Validation, b.split.Holdout).IsDate()
	casesOn := map[int64][]int{}
	for i, c := range b.split.Cases {
		casesOn[c.Day] = append(casesOn[c.Day], i)
	}
	for _, day := range slices.Sorted(maps.Keys(casesOn)) {
		if isDaily {
			b.count(b.split.Log.History, day)
		} else {
			b.count(b.split.Train, b.split.Through+1)
		}
		for cases := range slices.Chunk(casesOn[day], casesAtOnce) {
			if err := ctx.Err(); err != nil {
				return err
			}
			for _, index := range cases {
				b.rankCase(index)
			}
		}
	}
	return nil
}

// count moves on to the events before a time, which only rises.
func (b *baselines) count(events func(user int) dataset.History, end int64) {
	for user := range b.split.Log.Users {
		history, counted, forgotten := events(user), &b.counted[user], &b.forgotten[user]
		for ; *counted < len(history.Times) && history.Times[*counted] < end; *counted++ {
			b.always[history.Items[*counted]]++
			b.lately[history.Items[*counted]]++
		}
		for ; *forgotten < *counted && history.Times[*forgotten] < end-recentSeconds; *forgotten++ {
			b.lately[history.Items[*forgotten]]--
		}
	}
	order := slices.DeleteFunc(vocab.ByFallingCount(b.always), func(item int32) bool {
		return b.judged.toModel[item] != unknownItem && !b.judged.canRecommend(item)
	})
	b.byAlways = newRanking(slices.Clone(order), len(b.always))
	slices.SortStableFunc(order, func(x, y int32) int { return cmp.Compare(b.lately[y], b.lately[x]) })
	b.byLately = newRanking(order, len(b.always))
}

func (b *baselines) rankCase(index int) {
	history := b.split.Cases[index].History.Items
	b.own = b.own[:0]
	for _, item := range history {
		if b.ownCount[item]++; b.ownCount[item] == 1 {
			b.own = append(b.own, item)
		}
	}
	if b.seen == model.SeenDrop {
		for _, item := range history[max(len(history)-b.judged.contents.Config.MaxLen, 0):] {
			b.dropped[item] = true
		}
	}
	isDropped := func(item int32) bool { return b.dropped[item] }
	b.rankBy(&b.popular, index, nil, b.byAlways, isDropped)
	b.rankBy(&b.recent, index, nil, b.byLately, isDropped)

	favourites := slices.DeleteFunc(slices.Clone(b.own), func(item int32) bool { return b.dropped[item] || b.byAlways.places[item] == 0 })
	slices.SortFunc(favourites, func(x, y int32) int {
		return cmp.Or(cmp.Compare(b.ownCount[y], b.ownCount[x]), cmp.Compare(b.byAlways.places[x], b.byAlways.places[y]))
	})
	b.rankBy(&b.repeat, index, favourites, b.byAlways, func(item int32) bool { return b.ownCount[item] > 0 })
	for _, item := range b.own {
		b.ownCount[item], b.dropped[item] = 0, false
	}
}

// rankBy judges a list of some items and then a ranking, of which it skips some of the user's own.
func (b *baselines) rankBy(o *outcome, index int, head []int32, rest ranking, skips func(item int32) bool) {
	var skipped []int32 // their places
	for _, item := range b.own {
		if skips(item) && rest.places[item] > 0 {
			skipped = append(skipped, rest.places[item])
		}
	}
	slices.Sort(skipped)
	for i, target := range b.split.Cases[index].Targets {
		rank := 0
		if place := rest.places[target]; skips(target) {
			rank = 1 + slices.Index(head, target)
		} else if place > 0 {
			before, _ := slices.BinarySearch(skipped, place)
			rank = len(head) + int(place) - before
		}
		o.ranks[b.first[index]+i] = int32(rank)
	}

	place := 0
	for part, items := range [][]int32{head, rest.order} {
		for _, item := range items {
			if part > 0 && skips(item) {
				continue
			}
			if place++; place > b.listLen() {
				return
			}
			if b.judged.canRecommend(item) {
				o.show(b.judged.toModel[item], place)
			}
		}
	}
}
