package eval

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model/dataset"
)

// recentSeconds is how far back the baseline "recent" counts.
const recentSeconds = 7 * 24 * 60 * 60

// trendingHalfLife is that of the baseline "trending", in seconds.
const trendingHalfLife = 24 * 60 * 60

// The baselines that give all users one order of the items.
const (
	popular = iota
	recent
	trending
	orders
)

// tallies count each item's events before a time, in the way of each of those.
type tallies struct {
	log   *dataset.Log
	items [][orders]float64
	end   int64
}

func newTallies(log *dataset.Log) *tallies {
	return &tallies{log: log, items: make([][orders]float64, len(log.Items)), end: math.MinInt64 / 2}
}

// perHistory is about the time of some work on each of a user's events.
func perHistory(log *dataset.Log) time.Duration {
	return time.Duration(log.Events()/max(len(log.Users), 1)+1) * 20 * time.Nanosecond
}

// advance moves on to a later time.
func (t *tallies) advance(events func(user int) dataset.History, end int64) {
	type change struct {
		item           int32
		always, lately int8
		fading         float64
	}
	fade := func(time int64) float64 { return math.Exp2(float64(time-end) / trendingHalfLife) }
	faded := fade(t.end)
	for item := range t.items {
		t.items[item][trending] *= faded
	}
	spread.ByKey(len(t.log.Users), perHistory(t.log), func(user int, changes *spread.Keyed[change]) {
		history := events(user)
		at := func(time int64) int { first, _ := slices.BinarySearch(history.Times, time); return first }
		counted, stillRecent := at(t.end), at(end-recentSeconds)
		for event := at(t.end - recentSeconds); event < min(counted, stillRecent); event++ {
			if item := history.Items[event]; t.log.IsTarget(history, event) {
				changes.Add(item, change{item: item, lately: -1})
			}
		}
		for event, last := counted, at(end); event < last; event++ {
			if c := (change{history.Items[event], 1, 0, fade(history.Times[event])}); t.log.IsTarget(history, event) {
				if event >= stillRecent {
					c.lately = 1
				}
				changes.Add(c.item, c)
			}
		}
	}, func(changes []change) {
		for _, c := range changes {
			tally := &t.items[c.item]
			tally[popular] += float64(c.always)
			tally[recent] += float64(c.lately)
			tally[trending] += c.fading
		}
	})
	t.end = end
}

// rankings are those orders of a log's items.
type rankings struct {
	items  [orders][]int32
	places [][orders]int32 // of each item, from 1; 0 if it is in none
}

// rank orders the eligible items. Ties go to the more popular, and then to the lower.
func (t *tallies) rank(eligible func(item int32) bool) *rankings {
	type entry struct {
		tally, always float64
		item          int32
	}
	r := &rankings{places: make([][orders]int32, len(t.items))}
	var sorting sync.WaitGroup
	for order := range orders {
		sorting.Go(func() {
			entries := make([]entry, 0, len(t.items))
			for item, tally := range t.items {
				if eligible(int32(item)) {
					entries = append(entries, entry{tally[order], tally[popular], int32(item)})
				}
			}
			spread.SortFunc(entries, func(a, b entry) int {
				if a.tally != b.tally {
					return cmp.Compare(b.tally, a.tally)
				} else if a.always != b.always {
					return cmp.Compare(b.always, a.always)
				}
				return int(a.item - b.item)
			})
			r.items[order] = make([]int32, len(entries))
			for place, e := range entries {
				r.items[order][place], r.places[e.item][order] = e.item, int32(place+1)
			}
		})
	}
	sorting.Wait()
	return r
}
