package eval

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model"
)

// Baselines are the outcomes of the simple rules.
type Baselines struct{ Popular, Recent, Trending, Repeat *Outcome }

// Baselines ranks the targets by what can be had by counting, beside a model that has ranked them. They count
// the training events that may be targets or, under a date, all before each case's day, as a nightly job would. Their items
// are the log's, so their figures do not depend on what the model knows, except that they too give no retired item.
func (s *Set) Baselines(ctx context.Context, model *Ranked) (Baselines, error) {
	const perCase = 5 * time.Microsecond
	outcome := func() *Outcome { return s.newOutcome(len(model.bestPlaces), model.catalogue) }
	outcomes, counted := Baselines{outcome(), outcome(), outcome(), outcome()}, newTallies(s.Split.Log)
	for _, day := range daysOf(s.Split) {
		if day.start != 0 {
			counted.advance(s.Split.Log.History, day.start)
		} else {
			counted.advance(s.Split.Train, s.Split.Through+1)
		}
		ranked := counted.rank(func(item int32) bool { return !model.knows(item) || model.canRecommend(item) })
		for cases := range slices.Chunk(day.cases, 1<<16) {
			if err := ctx.Err(); err != nil {
				return Baselines{}, err
			}
			const together = 64 // which share a ruler's memory
			spread.Ranges((len(cases)+together-1)/together, time.Duration(len(cases))*perCase, func(first, end int) {
				r := ruler{Set: s, Baselines: outcomes, model: model, rankings: ranked}
				for _, index := range cases[first*together : min(end*together, len(cases))] {
					r.rankCase(index)
				}
			})
		}
	}
	return outcomes, nil
}

// ruler applies the rules to one case after another. Its work grows with a history and a list, and not with the catalogue.
type ruler struct {
	*Set
	Baselines
	*rankings
	model *Ranked

	events     []int64   // each an item, and in the lowest bit whether that is dropped
	own        []ownItem // in rising order
	favourites []ownItem
	head       []int32
	skipped    []int32
}

// ownItem is one of a history's distinct items.
type ownItem struct {
	item, count int32
	dropped     bool
	places      [orders]int32
}

func (r *ruler) rankCase(index int) {
	r.readHistory(index)
	for order, outcome := range [orders]*Outcome{popular: r.Popular, recent: r.Recent, trending: r.Trending} {
		r.rankBy(outcome, index, nil, order, false)
	}
	r.favourites, r.head = r.favourites[:0], r.head[:0]
	for _, own := range r.own {
		if !own.dropped && own.places[popular] > 0 {
			r.favourites = append(r.favourites, own)
		}
	}
	slices.SortFunc(r.favourites, func(a, b ownItem) int { return int(cmp.Or(b.count-a.count, a.places[popular]-b.places[popular])) })
	for _, own := range r.favourites {
		r.head = append(r.head, own.item)
	}
	r.rankBy(r.Repeat, index, r.head, popular, true)
}

func (r *ruler) readHistory(index int) {
	history := &r.Split.Cases[index].History
	firstSeen := len(history.Items)
	if r.Seen == model.SeenDrop {
		firstSeen -= cmp.Or(r.SeenWindow, firstSeen)
	}
	r.events, r.own = r.events[:0], r.own[:0]
	for event, item := range history.Items {
		key := int64(item) << 1
		if event >= firstSeen && (history.Actions == nil || !r.Actions.Named(r.Split.Log.Actions[history.Actions[event]]).Leads) {
			key++
		}
		r.events = append(r.events, key)
	}
	slices.Sort(r.events)
	for i, key := range r.events {
		if i == 0 || key>>1 != r.events[i-1]>>1 {
			r.own = append(r.own, ownItem{item: int32(key >> 1)})
		}
		own := &r.own[len(r.own)-1]
		own.count, own.dropped = own.count+1, key&1 == 1
	}
	for i := range r.own { // apart, so that these reads wait for memory together
		r.own[i].places = r.places[r.own[i].item]
	}
}

// rankBy measures a list of some of the user's own items and then an order, of which it skips those that are dropped, or all of the user's own.
func (r *ruler) rankBy(o *Outcome, index int, head []int32, order int, skipsOwn bool) {
	farthest := int32(MaxCutoff + len(r.own)) // a later place is a miss, whatever is skipped
	r.skipped = r.skipped[:0]
	for i := range r.own {
		if own := &r.own[i]; (skipsOwn || own.dropped) && own.places[order] > 0 && own.places[order] <= farthest {
			r.skipped = append(r.skipped, own.places[order])
		}
	}
	slices.Sort(r.skipped)
	for i, target := range r.Split.Cases[index].Targets {
		rank, place := 0, r.places[target][order]
		if at, isOwn := slices.BinarySearchFunc(r.own, target, func(own ownItem, item int32) int { return int(own.item - item) }); isOwn && (skipsOwn || r.own[at].dropped) {
			rank = 1 + slices.Index(head[:min(len(head), MaxCutoff)], target)
		} else if place > 0 && place <= farthest {
			before, _ := slices.BinarySearch(r.skipped, place)
			rank = len(head) + int(place) - before
		}
		o.Ranks[r.first[index]+i] = int32(rank)
	}

	shown, skipped := 0, r.skipped
	show := func(item int32) {
		if shown++; r.model.canRecommend(item) {
			o.show(r.model.toModel[item], shown)
		}
	}
	for _, item := range head[:min(len(head), r.Listed)] {
		show(item)
	}
	for place := 0; place < len(r.items[order]) && shown < r.Listed; place++ {
		if len(skipped) > 0 && int(skipped[0]) == place+1 {
			skipped = skipped[1:]
		} else {
			show(r.items[order][place])
		}
	}
}
