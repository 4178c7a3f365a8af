package eval

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/byuser"
	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/vocab"
)

// Baselines are the outcomes of the simple rules.
type Baselines struct{ Popular, Recent, Trending, Repeat *Outcome }

// Baselines ranks the targets by what can be had by counting. They count the training events that may be targets or, under a date, all before each
// case's day, as a nightly job would. Their items are the log's, so their figures do not depend on what a model knows, except that they too give no item that it has retired.
func (s *Set) Baselines(ctx context.Context, vocabulary *vocab.Vocabulary) (Baselines, error) {
	log := s.Split.Log
	outcome := func() *Outcome { return s.newOutcome(len(log.Items), 0) }
	outcomes, counted, toModel := Baselines{outcome(), outcome(), outcome(), outcome()}, newTallies(log), vocabulary.FindAll(log.Items)
	for _, day := range daysOf(s.Split) {
		if day.start != 0 {
			counted.advance(log.History, day.start)
		} else {
			counted.advance(s.Split.Train, s.Split.Through+1)
		}
		ranked := counted.rank(func(item int32) bool {
			return toModel[item] == features.Unknown || int(toModel[item]) >= vocabulary.Retired
		})
		start := func() ruler {
			return ruler{Set: s, rankings: ranked, rules: [...]rule{
				{Outcome: outcomes.Popular, order: popular}, {Outcome: outcomes.Recent, order: recent},
				{Outcome: outcomes.Trending, order: trending}, {Outcome: outcomes.Repeat, order: popular, repeats: true},
			}}
		}
		for _, r := range byuser.EachBlock(len(day.cases), start, func(r *ruler, block byuser.Block) {
			if ctx.Err() == nil {
				for _, index := range day.cases[block.First:block.End] {
					r.rankCase(index)
				}
			}
		}) {
			r.showPlaces()
		}
		if err := ctx.Err(); err != nil {
			return Baselines{}, err
		}
	}
	return outcomes, nil
}

// Among makes the baselines' coverage that of the items which a model can recommend.
func (b Baselines) Among(model *Ranked) {
	for _, o := range [...]*Outcome{b.Popular, b.Recent, b.Trending, b.Repeat} {
		o.catalogue = model.catalogue
		for item := range o.bestPlaces {
			if !model.canRecommend(int32(item)) {
				o.bestPlaces[item] = 0
			}
		}
	}
}

// rule is a baseline, on one core.
type rule struct {
	*Outcome
	order   int
	repeats bool    // whether the user's favourites come first
	shownAt []int32 // for the first items of the order, the best place that each has had in a list
}

// ruler applies the rules to one case after another. Its work grows with a history and a list, and not with the catalogue.
type ruler struct {
	*Set
	*rankings
	rules [4]rule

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
	for i := range r.rules {
		r.rankBy(&r.rules[i], index)
	}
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

// rankBy measures a rule's list. Of its order that skips the items that are dropped or, after the favourites, all of the user's own.
func (r *ruler) rankBy(o *rule, index int) {
	order, skipsOwn, head := o.order, o.repeats, r.head[:0]
	if o.repeats {
		head = r.head
	}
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

	shown, skipped := min(len(head), r.Listed), r.skipped
	for place, item := range head[:shown] {
		o.show(item, place+1)
	}
	for at := 0; at < len(r.items[order]) && shown < r.Listed; at++ {
		if at == len(o.shownAt) {
			o.shownAt = append(o.shownAt, math.MaxInt32)
		}
		if len(skipped) > 0 && int(skipped[0]) == at+1 {
			skipped = skipped[1:]
		} else {
			shown++
			o.shownAt[at] = min(o.shownAt[at], int32(shown))
		}
	}
}

func (r *ruler) showPlaces() {
	for _, o := range r.rules {
		for at, place := range o.shownAt {
			if place != math.MaxInt32 {
				o.show(r.items[o.order][at], int(place))
			}
		}
	}
}
