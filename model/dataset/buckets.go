package dataset

import (
	"math"
	"slices"
	"time"
)

// buckets groups events by user in two counting sorts, which keep each user's events in file order. The first moves
// them into runs of users, and the second orders each run. One sort would miss the cache for every event and column.
type buckets struct {
	log   *Log
	cores cores
	users []int   // bucket i has the log's users users[i] to users[i+1]
	seats []int32 // of each user as first numbered: the bucket, and in the low seatBits the user within it; or dropped
	next  [][]int // for each core and bucket, the place of its next event

	within []uint16 // each event's user within its bucket
	orders []order
}

const (
	seatBits = 16
	// A bucket should fit in a core's cache, and so should the place where each bucket is being filled.
	bucketEvents = 1 << 16
	mostBuckets  = 1 << 9
)

// newBuckets takes the former number of each of the log's users.
func newBuckets(log *Log, cores cores, former []int32, numbers int) *buckets {
	b := &buckets{log: log, cores: cores, users: []int{0}, seats: slices.Repeat([]int32{dropped}, numbers), next: make([][]int, cores)}
	size, first := max(bucketEvents, log.offsets[len(former)]/mostBuckets), 0
	for user, number := range former {
		if log.offsets[user]-log.offsets[first] >= size || user-first == 1<<seatBits {
			b.users, first = append(b.users, user), user
		}
		b.seats[number] = int32((len(b.users)-1)<<seatBits | (user - first))
	}
	b.users = append(b.users, len(former))
	return b
}

// count puts each event's seat in place of its user, and finds where each core's events go.
func (b *buckets) count(chunks []chunk) {
	for core := range b.next {
		b.next[core] = make([]int, len(b.users)-1)
	}
	b.cores.share(len(chunks), func(core, first, end int) {
		counts := b.next[core]
		for _, c := range chunks[first:end] {
			users := c.numbers[userText]
			for i, user := range users {
				if user != dropped {
					users[i] = b.seats[user]
				}
			}
			for _, seat := range users {
				if seat != dropped {
					counts[seat>>seatBits]++
				}
			}
		}
	})
	place := 0
	for bucket := range len(b.users) - 1 {
		for _, next := range b.next {
			next[bucket], place = place, place+next[bucket]
		}
	}
}

// fill moves the events into the log, each in its bucket.
func (b *buckets) fill(chunks []chunk, acted, ordered bool) {
	all, events, width := &b.log.events, b.log.offsets[len(b.log.Users)], len(b.log.Columns)
	all.Items, all.Times, b.within = make([]int32, events), make([]int64, events), make([]uint16, events)
	if acted {
		all.Actions = make([]int32, events)
	}
	if width > 0 {
		all.Cells = make([]int32, events*width)
	}
	if ordered {
		b.orders = make([]order, events)
	}
	b.cores.share(len(chunks), func(core, first, end int) {
		var places []int
		var micros []int64
		next, within := b.next[core], b.within
		for _, c := range chunks[first:end] {
			places = places[:0]
			for _, seat := range c.numbers[userText] {
				place := dropped
				if seat != dropped {
					place = next[seat>>seatBits]
					next[seat>>seatBits]++
					within[place] = uint16(seat)
				}
				places = append(places, place)
			}
			micros = c.times.appendTo(micros[:0])
			scatter(all.Times, micros, places, 1)
			scatter(b.orders, c.orders, places, 1)
			scatter(all.Items, c.numbers[itemText], places, 1)
			scatter(all.Actions, c.numbers[actionText], places, 1)
			for i, cells := range c.numbers[firstCellText:] {
				scatter(all.Cells[i:], cells, places, width)
			}
		}
	})
}

func scatter[T any](to, from []T, places []int, stride int) {
	for i, value := range from {
		if places[i] != dropped {
			to[places[i]*stride] = value
		}
	}
}

// sort makes histories, in the order of their microseconds and then of their orders. It keeps whole seconds, and notes the first and last.
func (b *buckets) sort() {
	log := b.log
	firsts, lasts := slices.Repeat([]int64{math.MaxInt64}, int(b.cores)), slices.Repeat([]int64{math.MinInt64}, int(b.cores))
	b.cores.share(len(b.users)-1, func(core, first, end int) {
		var sorter historySorter
		var next []int
		earliest, latest := firsts[core], lasts[core]
		for bucket := first; bucket < end; bucket++ {
			offsets := log.offsets[b.users[bucket] : b.users[bucket+1]+1]
			from, to := offsets[0], offsets[len(offsets)-1]
			next, sorter.places = append(next[:0], offsets...), sorter.places[:0]
			for _, user := range b.within[from:to] {
				sorter.places = append(sorter.places, next[user]-from)
				next[user]++
			}
			sorter.move(log.events.Slice(from, to), b.ordersOf(from, to))
			for user := b.users[bucket]; user < b.users[bucket+1]; user++ {
				from, to := log.offsets[user], log.offsets[user+1]
				times := log.events.Times[from:to]
				if b.orders != nil || !slices.IsSorted(times) {
					sorter.sort(log.History(user), b.ordersOf(from, to))
				}
				for i, micros := range times {
					times[i] = time.UnixMicro(micros).Unix()
				}
				earliest, latest = min(earliest, times[0]), max(latest, times[len(times)-1])
			}
		}
		firsts[core], lasts[core] = earliest, latest
	})
	log.Summary.First, log.Summary.Last = slices.Min(firsts), slices.Max(lasts)
}

func (b *buckets) ordersOf(from, to int) []order {
	if b.orders == nil {
		return nil
	}
	return b.orders[from:to]
}
