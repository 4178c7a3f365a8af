package dataset

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spill"
)

// buckets groups events by user in two counting sorts, which keep each user's events in file order. The first orders each run of
// chunks by bucket, which is a range of users. The second collects a bucket's piece of every run, and makes its histories.
// Both work on what fits in a core's cache, and read and write long pieces, so they also suit events that are in files.
type buckets struct {
	*builder
	log   *Log
	users []int   // bucket i has the log's users users[i] to users[i+1]
	seats []int32 // of each user as first numbered: the bucket, and in the low seatBits the user within it; or dropped

	room   int // the bytes to sort in
	rows   rowLayout
	space  spill.Space
	runs   []run
	occurs [][]atomic.Bool // for each of the rows' texts, whether a row has each number
}

// run is some chunks' events, in the order of their buckets.
type run struct {
	rows   []uint32
	starts []int32 // each bucket's first row, and the end of the last
}

const (
	// dropped is the seat of an event that is left out.
	dropped  = -1
	seatBits = 16
	// A bucket should fit in a core's cache, and so should a run, and the place where each bucket is being filled.
	bucketEvents = 1 << 16
	runEvents    = 1 << 18
	usualBuckets = 1 << 10
	mostBuckets  = 1 << 14
	// With less room than this, the places of the pieces would take more than the pieces.
	leastRoom = 64 << 20
)

// rowLayout says where an event lies in the words of a row. The first has the user within the bucket in its low half.
// Its high half and the second word have 48 bits of the time, which counts in units from the earliest.
type rowLayout struct {
	earliest, unit int64
	texts          []int // the kinds of those in the words from firstText on
	highTime       int   // the word with more bits of the time; 0 if none is needed
	order          int   // the first of the order's; 0 if there is none
	width          int
}

const (
	firstText  = 2
	orderWords = 4
)

func (b *builder) newRowLayout() rowLayout {
	l, latest := rowLayout{earliest: math.MaxInt64, unit: 1e6, texts: []int{itemText}}, int64(math.MinInt64)
	for c := range b.eachChunk {
		l.earliest, l.unit, latest = min(l.earliest, c.times.earliest), min(l.unit, c.times.unit), max(latest, c.times.latest)
	}
	if b.acted {
		l.texts = append(l.texts, actionText)
	}
	for kind := firstCellText; kind < len(b.vocabularies); kind++ {
		l.texts = append(l.texts, kind)
	}
	if l.width = firstText + len(l.texts); uint64(min(latest, b.end)-l.earliest)/uint64(l.unit) >= 1<<48 {
		l.highTime, l.width = l.width, l.width+1
	}
	if b.ordered {
		l.order, l.width = l.width, l.width+orderWords
	}
	return l
}

// bytes is the size of so many rows.
func (l rowLayout) bytes(rows int) int { return 4 * l.width * rows }

// newBuckets takes the former number of each of the log's users.
func (b *builder) newBuckets(log *Log, former []int32) *buckets {
	s := &buckets{builder: b, log: log, users: []int{0}, seats: spill.OnHeap[int32](len(b.counts)), rows: b.newRowLayout()}
	for user := range s.seats {
		s.seats[user] = dropped
	}
	events, first := log.offsets[len(former)], 0
	s.room = max(b.memory, min(leastRoom, s.rows.bytes(events)))
	size := max(min(max(bucketEvents, events/usualBuckets), s.room/8/s.rows.bytes(1)), events/mostBuckets+1)
	for user, number := range former {
		if log.offsets[user]-log.offsets[first] >= size || user-first == 1<<seatBits {
			s.users, first = append(s.users, user), user
		}
		s.seats[number] = int32((len(s.users)-1)<<seatBits | (user - first))
	}
	s.users = append(s.users, len(former))
	// The runs are there first with the chunks, and then with the log.
	if log.Summary.Spilled = b.space.HasFiles() || s.rows.bytes(events) > b.memory/2; !log.Summary.Spilled {
		s.space.Memory = math.MaxInt
	}
	return s
}

// makeRuns is the first sort.
func (b *buckets) makeRuns(ctx context.Context) error {
	size := runEvents
	if b.log.Summary.Spilled { // the longer the runs are, the longer the pieces that are read back
		size = min(b.room/4/int(b.cores)/(b.rows.bytes(1)+4), 64*runEvents)
	}
	var shares [][]chunk
	events := 0
	for c := range b.eachChunk {
		if events += c.times.len(); len(shares) == 0 || events > size {
			shares, events = append(shares, nil), c.times.len()
		}
		shares[len(shares)-1] = append(shares[len(shares)-1], c)
	}
	for _, kind := range b.rows.texts {
		b.occurs = append(b.occurs, make([]atomic.Bool, b.vocabularies[kind].len()))
	}
	if err := b.space.Reserve(spill.RoomFor(len(shares), b.rows.bytes(b.log.Events()))); err != nil {
		return err
	}
	makers := make([]runMaker, b.cores)
	b.runs = make([]run, len(shares))
	return b.cores.each(ctx, len(shares), func(core, i int) (err error) {
		b.runs[i], err = makers[core].make(b, shares[i])
		return err
	})
}

// runMaker keeps a core's buffers from one run to the next.
type runMaker struct {
	seats []int32
	ticks []uint64
	spare []uint32
}

func (m *runMaker) make(b *buckets, chunks []chunk) (run, error) {
	starts, events := make([]int32, len(b.users)), 0
	for _, c := range chunks {
		if events += c.times.len(); b.log.Summary.Spilled {
			c.prefetch()
		}
	}
	m.seats = number.Resized(m.seats, events)
	rest := m.seats
	for _, c := range chunks {
		b.seat(&c, rest[:c.times.len()], starts[1:])
		rest = rest[c.times.len():]
	}
	for bucket := range len(starts) - 1 {
		starts[bucket+1] += starts[bucket]
	}
	array, err := spill.Make[uint32](&b.space, int(starts[len(starts)-1])*b.rows.width)
	if err != nil {
		return run{}, err
	}
	rows, next := array.Buffer(0, len(array.Values), &m.spare), slices.Clone(starts)
	rest = m.seats
	for _, c := range chunks {
		m.ticks = c.times.appendTicks(m.ticks[:0], b.rows.earliest, b.rows.unit)
		b.fill(rows, next, &c, rest[:len(m.ticks)], m.ticks)
		rest = rest[len(m.ticks):]
	}
	return run{array.Values, starts}, array.Put(0, rows)
}

// seat finds the seats of a chunk's events, counts each bucket's, and notes their texts.
func (b *buckets) seat(c *chunk, seats, counts []int32) {
	ofUser := b.seats
	for i, user := range c.numbers[userText][:len(seats)] { // alone, so that the waits for memory overlap
		seats[i] = ofUser[user]
	}
	if !b.keepsAll(c) {
		for i := range seats {
			if !b.keeps(c, i) {
				seats[i] = dropped
			}
		}
	}
	someKept := false
	for _, seat := range seats {
		if seat != dropped {
			counts[seat>>seatBits]++
			someKept = true
		}
	}
	for text, kind := range b.rows.texts {
		occurs := b.occurs[text]
		if c.numbers[kind] == nil && someKept {
			occurs[emptyText].Store(true)
		}
		for i, number := range c.numbers[kind] {
			if !occurs[number].Load() && seats[i] != dropped {
				occurs[number].Store(true)
			}
		}
	}
}

// fill writes each event in the next row of its bucket. It leaves that row in place of the seat.
func (b *buckets) fill(rows []uint32, next []int32, c *chunk, seats []int32, ticks []uint64) {
	l, items := b.rows, c.numbers[itemText][:len(seats)]
	for i, seat := range seats {
		if seat != dropped {
			place := next[seat>>seatBits]
			next[seat>>seatBits], seats[i] = place+1, place
			row := rows[int(place)*l.width:][:firstText+1]
			row[0], row[1], row[firstText] = uint32(uint16(seat))|uint32(ticks[i]>>32)<<16, uint32(ticks[i]), uint32(items[i])
		}
	}
	if l.width == firstText+1 {
		return
	}
	for i, place := range seats {
		if place == dropped {
			continue
		}
		row := rows[int(place)*l.width:][:l.width]
		for text, kind := range l.texts[1:] {
			if row[firstText+1+text] = emptyText; c.numbers[kind] != nil {
				row[firstText+1+text] = uint32(c.numbers[kind][i])
			}
		}
		if l.highTime != 0 {
			row[l.highTime] = uint32(ticks[i] >> 48)
		}
		if l.order != 0 {
			c.orders[i].put(row[l.order:])
		}
	}
}

// piece returns a run's rows of the buckets from one up to another.
func (r *run) piece(first, end, width int) []uint32 {
	return r.rows[int(r.starts[first])*width : int(r.starts[end])*width]
}
