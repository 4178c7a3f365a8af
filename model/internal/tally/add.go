package tally

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model/internal/vocab"
)

const (
	// An item keeps its share of mostPairs as followers, within these bounds.
	mostPairs                      = 4 << 20
	fewestFollowers, mostFollowers = 16, 256
	// faintest is the weight below which a pair is forgotten.
	faintest = priorPairs / 200
)

// Event is one to be tallied.
type Event struct {
	User           int
	Items          []int32 // of the user's events up to this one
	Time           int64
	Labelled, Good bool
}

// Add returns the tallies with more events, whose items are numbers among ids. It goes through them twice. A user's must come together and in order.
func (t *Tallies) Add(ids []string, events iter.Seq[Event]) (*Tallies, error) {
	next, numbers, err := t.grown(ids, events)
	if next == nil {
		return nil, err
	}
	fading := float32(1)
	if t != nil {
		fading = float32(math.Exp2(float64(t.Time-next.Time) / halfLife))
	}
	for i := range next.items {
		it := &next.items[i]
		it.leads, it.follows, it.floor = fading*it.leads, fading*it.follows, fading*it.floor
	}
	followers, leads := next.pair(numbers, events)
	most := min(max(mostPairs/len(next.items), fewestFollowers), mostFollowers)
	rows := sync.Pool{New: func() any { return &row{weights: make([]float64, len(next.items))} }}
	spread.Ranges(len(next.items), time.Duration(len(next.items)+len(leads))*200*time.Nanosecond, func(first, end int) {
		r := rows.Get().(*row)
		defer rows.Put(r)
		at, _ := slices.BinarySearchFunc(leads, first, func(l lead, item int) int { return int(l.item) - item })
		for number := first; number < end; number++ {
			it, added := &next.items[number], 0.0
			r.add(it.followers, fading)
			for ; at < len(leads) && int(leads[at].item) == number; at++ {
				added += r.add(followers[leads[at].first:][:leads[at].count], 1)
			}
			var dropped float32
			it.followers, dropped = r.take(most)
			it.leads, it.floor = it.leads+float32(added), max(it.floor, dropped)
		}
	})
	return next.summed(), nil
}

// grown returns a copy with the items and the time of some events, or nil if it would be empty, and its number for each of ids.
func (t *Tallies) grown(ids []string, events iter.Seq[Event]) (next *Tallies, numbers []int32, err error) {
	next = &Tallies{Time: math.MinInt64}
	var all []string
	if t != nil {
		next.Time, next.ids, next.items, all = t.Time, t.ids, slices.Clone(t.items), slices.Clip(t.ids.IDs)
	}
	met := make([]bool, len(ids))
	for event := range events {
		next.Time = max(next.Time, event.Time)
		for _, item := range event.Items[max(len(event.Items)-1-Reach, 0):] {
			met[item] = true
		}
	}
	for i, id := range ids {
		if met[i] && !t.knows(id) {
			all, next.items = append(all, id), append(next.items, item{})
		}
	}
	if all == nil {
		return nil, nil, nil
	}
	if t == nil || len(all) > t.ids.Len() {
		if next.ids, err = vocab.New(all, nil, nil); err != nil {
			return nil, nil, err
		}
	}
	return next, next.ids.FindAll(ids), nil
}

func (t *Tallies) knows(id string) (known bool) {
	if t != nil {
		_, known = t.ids.Find(id)
	}
	return known
}

// lead is an event, and the run of followers that come within Reach of it.
type lead struct {
	item, count int32
	first       int
}

// pair counts some events' labels and what they follow. It returns them as followers, and the events that lead to them by rising item.
func (t *Tallies) pair(numbers []int32, events iter.Seq[Event]) (followers []follower, leads []lead) {
	follows := make([]float64, len(t.items))
	user, led := -1, 0 // so many of the user's events have been given a lead, or passed over
	for event := range events {
		place := len(event.Items) - 1
		number, first := numbers[event.Items[place]], max(place-Reach, 0)
		if it := &t.items[number]; event.Labelled {
			if it.labelled++; event.Good {
				it.good++
			}
		}
		// The events of a long history say less each about any one pair.
		weight := math.Exp2(float64(event.Time-t.Time)/halfLife) / math.Sqrt(float64(place-first))
		if place == 0 || weight < faintest {
			continue
		}
		if event.User != user {
			user, led = event.User, 0
		}
		for _, item := range event.Items[max(led, first):place] {
			leads = append(leads, lead{item: numbers[item], first: len(followers)})
		}
		for i := range place - first {
			leads[len(leads)-1-i].count++
		}
		led, followers = place, append(followers, follower{number, float32(weight)})
		follows[number] += weight * float64(place-first)
	}
	for number, weight := range follows {
		t.items[number].follows += float32(weight)
	}
	slices.SortFunc(leads, func(a, b lead) int { return cmp.Or(cmp.Compare(a.item, b.item), cmp.Compare(a.first, b.first)) })
	return followers, leads
}

// row sums the followers of one item.
type row struct {
	weights []float64 // of every item
	met     []follower
}

func (r *row) add(followers []follower, scale float32) (sum float64) {
	for _, f := range followers {
		weight := float64(scale) * float64(f.weight)
		if r.weights[f.item] == 0 && weight > 0 {
			r.met = append(r.met, follower{item: f.item})
		}
		r.weights[f.item], sum = r.weights[f.item]+weight, sum+weight
	}
	return sum
}

// take empties the row. It returns at most so many followers, and the weight of the heaviest for which there was no room.
func (r *row) take(most int) (kept []follower, dropped float32) {
	kept = r.met[:0]
	for _, f := range r.met {
		if f.weight, r.weights[f.item] = float32(r.weights[f.item]), 0; f.weight >= faintest {
			kept = append(kept, f)
		}
	}
	if r.met = r.met[:0]; len(kept) > most {
		slices.SortFunc(kept, func(a, b follower) int { return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.item, b.item)) })
		kept, dropped = kept[:most], kept[most].weight
	}
	return slices.SortedFunc(slices.Values(kept), func(a, b follower) int { return cmp.Compare(a.item, b.item) }), dropped
}
