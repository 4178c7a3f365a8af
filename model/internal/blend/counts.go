package blend

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model/internal/byuser"
)

const day = 24 * 60 * 60

// halfLives are those of an item's counts, in seconds.
var halfLives = [...]float64{day / 16, day / 4, day, 3 * day, 7 * day, 30 * day, 365 * day}

// The places of some half-lives.
const (
	byMinutes = iota
	byHours
	byDay
	byThreeDays
	byWeek
	byMonth
	byYear
	spans
)

// Counts are each item's events, decayed under each half-life to the time of the newest.
type Counts struct {
	Time    int64
	Decayed []float32 // a row of spans for each item
}

// Event is one to be counted.
type Event struct {
	Item int32
	Time int64
	// Unpredicted marks an action that the model does not predict. It moves the time on, and adds to no count.
	Unpredicted bool
}

// Events are those of some users. The zero value has none.
type Events struct {
	Users int
	About int // how many there may be in all, which only helps to share out the work
	// Append appends a user's. It is called on several goroutines, and more than once.
	Append func(events []Event, user int) []Event
}

// newest returns the least time there is if there is no event.
func (e Events) newest() int64 {
	type core struct {
		events []Event
		newest int64
	}
	newest := int64(math.MinInt64)
	for _, own := range byuser.Each(e.Users, func() core { return core{newest: newest} }, func(own *core, user int) {
		own.events = e.Append(own.events[:0], user)
		for _, event := range own.events {
			own.newest = max(own.newest, event.Time)
		}
	}) {
		newest = max(newest, own.newest)
	}
	return newest
}

var spareEvents = sync.Pool{New: func() any { return new([]Event) }}

// Empty reports whether nothing has been counted.
func (c Counts) Empty() bool { return len(c.Decayed) == 0 }

// Add returns the counts of so many items, with more events. sources, unless nil, gives the old number of each of the first items.
// It uses all cores, and gives the bits that one would.
func (c Counts) Add(items int, sources []int32, events Events) Counts {
	newest := events.newest()
	if newest == math.MinInt64 || !c.Empty() && c.Time > newest {
		newest = c.Time
	}
	sums, decay := make([]float64, items*spans), growth(min(c.Time-newest, 0))
	for item := range len(c.Decayed) / spans {
		source := item
		if sources != nil {
			source = int(sources[item])
		}
		for span, count := range c.Decayed[source*spans:][:spans] {
			sums[item*spans+span] = float64(count) * decay[span]
		}
	}
	decays := decayTables()
	const perEvent = 20 * time.Nanosecond
	spread.ByKey(events.Users, perEvent*time.Duration(1+events.About/max(events.Users, 1)), func(user int, byItem *spread.Keyed[Event]) {
		own := spareEvents.Get().(*[]Event)
		defer spareEvents.Put(own)
		*own = events.Append((*own)[:0], user)
		for _, event := range *own {
			if !event.Unpredicted {
				byItem.Add(event.Item, event)
			}
		}
	}, func(events []Event) {
		for _, event := range events {
			decays.add(sums[int(event.Item)*spans:][:spans], newest-event.Time)
		}
	})
	added := Counts{Time: newest, Decayed: make([]float32, len(sums))}
	for i, sum := range sums {
		added.Decayed[i] = float32(sum)
	}
	return added
}

// Leaders returns, in rising order, at most so many of some items: those with the most events lately. It reorders its argument.
func (c Counts) Leaders(items []int32, most int) []int32 {
	if c.Empty() {
		return nil
	}
	lately := func(item int32) float32 { return c.Decayed[int(item)*spans+byThreeDays] }
	slices.SortStableFunc(items, func(a, b int32) int { return cmp.Compare(lately(b), lately(a)) })
	return slices.Sorted(slices.Values(items[:min(most, len(items))]))
}

// trendInputs are log(1 + count) under each half-life, and then flags for an item that the network has not been trained on.
type trendInputs [inputCount]float32

const (
	untrainedInput = spans + iota // it has no vector, so this stands in for its cosine
	describedInput                // it has events, and its vector is that of its features alone
	eventlessInput                // it has no event: only a catalogue lists it
	inputCount
)

// Items is what the terms read of every item.
type Items []trendInputs

// Items derives that. untrained is nil, or has a flag for each item.
func (c Counts) Items(untrained []bool) Items {
	items := make(Items, len(c.Decayed)/spans)
	spread.Ranges(len(items), time.Duration(len(items))*100*time.Nanosecond, func(first, end int) {
		for item := first; item < end; item++ {
			for span, count := range c.Decayed[item*spans:][:spans] {
				items[item][span] = float32(math.Log1p(float64(count)))
			}
			if untrained != nil && untrained[item] {
				items[item][untrainedInput] = 1
				if slices.Max(items[item][:spans]) == 0 {
					items[item][eventlessInput] = 1
				}
			}
		}
	})
	return items
}

// Describing marks, in place, the untrained items that have a vector all the same.
func (items Items) Describing(hasFeatures func(item int32) bool) Items {
	for item := range items {
		if x := &items[item]; x[untrainedInput] == 1 && hasFeatures(int32(item)) {
			x[untrainedInput], x[describedInput] = 0, 1-x[eventlessInput]
		}
	}
	return items
}
