package dataset

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spill"
)

// columns are a log's events while they are written.
type columns struct {
	items, actions, cells spill.Array[int32]
	times                 spill.Array[int64]
}

// makeColumns gives the log its events, which are still to be put, in its space.
func (l *Log) makeColumns() (c columns, err error) {
	var errs [4]error
	c.items, errs[0] = spill.Make[int32](l.space, l.Events())
	c.times, errs[1] = spill.Make[int64](l.space, l.Events())
	if c.cells, errs[2] = spill.Make[int32](l.space, l.Events()*len(l.Columns)); l.Actions != nil {
		c.actions, errs[3] = spill.Make[int32](l.space, l.Events())
	}
	l.events = History{Items: c.items.Values, Times: c.times.Values, Actions: c.actions.Values, Cells: c.cells.Values}
	if l.Summary.Spilled {
		l.caseSpace = &spill.Space{Writable: true}
	}
	return c, cmp.Or(errs[:]...)
}

// chooseSpace puts the columns in one file if they do not fit in memory, or are shared with other processes.
func (l *Log) chooseSpace(shared bool) (err error) {
	size := spill.RoomFor(4, l.Events()*(12+4*len(l.Columns)+4*min(len(l.Actions), 1)))
	if l.Summary.Spilled {
		l.space = new(spill.Space)
		return l.space.Reserve(size)
	} else if shared {
		l.space, err = spill.InSharedMemory(size)
	}
	return err
}

// makeHistories is the second sort. It takes the final numbers of each of the rows' texts, and notes the first and last time.
func (b *buckets) makeHistories(ctx context.Context, finals [][]int32) error {
	log, buckets := b.log, len(b.users)-1
	if err := log.chooseSpace(b.shared); err != nil {
		return err
	}
	all, err := log.makeColumns()
	if err != nil {
		return err
	}
	firstEvent := func(bucket int) int { return log.offsets[b.users[bucket]] }
	workers, band := b.cores, buckets
	if log.Summary.Spilled { // each core holds a bucket, and the system reads the next band of them from each run
		size := b.rows.bytes(log.Events()/buckets + 1)
		band = max(b.room/4/size, 1)
		workers = min(workers, cores(max(band/2, 1)))
	}
	makers := slices.Repeat([]historyMaker{{first: math.MaxInt64, last: math.MinInt64}}, int(workers))
	err = workers.each(ctx, buckets, func(core, bucket int) error {
		if log.Summary.Spilled && bucket%band == 0 {
			for _, r := range b.runs {
				spill.Prefetch(r.piece(min(bucket+min(bucket, band), buckets), min(bucket+2*band, buckets), b.rows.width))
			}
		}
		m, from, to, width := &makers[core], firstEvent(bucket), firstEvent(bucket+1), len(log.Columns)
		events := History{Items: all.items.Buffer(from, to, &m.spare.Items), Times: all.times.Buffer(from, to, &m.spare.Times)}
		if log.Actions != nil {
			events.Actions = all.actions.Buffer(from, to, &m.spare.Actions)
		}
		if width > 0 {
			events.Cells = all.cells.Buffer(from*width, to*width, &m.spare.Cells)
		}
		offsets := log.offsets[b.users[bucket] : b.users[bucket+1]+1]
		m.collect(b, bucket, offsets, events, finals)
		m.sortEach(offsets, events, b.rows)
		return cmp.Or(all.items.Put(from, events.Items), all.times.Put(from, events.Times), all.actions.Put(from, events.Actions), all.cells.Put(from*width, events.Cells))
	})
	log.Summary.First, log.Summary.Last = math.MaxInt64, math.MinInt64
	for _, m := range makers {
		log.Summary.First, log.Summary.Last = min(log.Summary.First, m.first), max(log.Summary.Last, m.last)
	}
	return err
}

// historyMaker keeps a core's buffers from one bucket to the next.
type historyMaker struct {
	sorter      historySorter
	spare       History
	orders      []order // of the bucket's events; nil if there are none
	next        []int32 // the place of each user's next event
	places      []int32 // of a piece's events
	first, last int64
}

// collect puts a bucket's events together by user. Their times are still in the rows' units.
func (m *historyMaker) collect(b *buckets, bucket int, offsets []int, events History, finals [][]int32) {
	l, items, times := b.rows, events.Items, events.Times
	if m.next = number.Resized(m.next, len(offsets)); l.order != 0 {
		m.orders = number.Resized(m.orders, len(items))
	}
	next := m.next
	for user, offset := range offsets {
		next[user] = int32(offset - offsets[0])
	}
	for i := range b.runs {
		rows := b.runs[i].piece(bucket, bucket+1, l.width)
		m.places = number.Resized(m.places, len(rows)/l.width)
		for event, places := 0, m.places; event < len(places); event++ {
			row := rows[event*l.width:][:firstText+1]
			place := next[uint16(row[0])]
			next[uint16(row[0])], places[event] = place+1, place
			items[place], times[place] = int32(row[firstText]), int64(row[0]>>16)<<32|int64(row[1])
		}
		if l.width > firstText+1 {
			m.collectRest(l, rows, events, finals)
		}
	}
	for i, final := 0, finals[0]; i < len(items); i++ {
		items[i] = final[items[i]]
	}
}

// collectRest puts what a piece's events have beside an item and 48 bits of time.
func (m *historyMaker) collectRest(l rowLayout, rows []uint32, events History, finals [][]int32) {
	width := len(events.Cells) / len(events.Items)
	firstCell := len(l.texts) - width
	for event, place := range m.places {
		row := rows[event*l.width:][:l.width]
		if events.Actions != nil {
			events.Actions[place] = finals[1][row[firstText+1]]
		}
		for cell := range width {
			events.Cells[int(place)*width+cell] = finals[firstCell+cell][row[firstText+firstCell+cell]]
		}
		if l.highTime != 0 {
			events.Times[place] |= int64(row[l.highTime]) << 48
		}
		if l.order != 0 {
			m.orders[place] = orderAt(row[l.order:])
		}
	}
}

// sortEach sorts each history by its exact times and then its orders, and keeps whole seconds.
func (m *historyMaker) sortEach(offsets []int, events History, l rowLayout) {
	for user := range len(offsets) - 1 {
		from, to := offsets[user]-offsets[0], offsets[user+1]-offsets[0]
		if m.orders != nil {
			m.sorter.sort(events.Slice(from, to), m.orders[from:to])
		} else if !slices.IsSorted(events.Times[from:to]) {
			m.sorter.sort(events.Slice(from, to), nil)
		}
	}
	first, last := m.first, m.last
	for i, ticks := range events.Times {
		seconds := time.UnixMicro(l.earliest + ticks*l.unit).Unix()
		events.Times[i], first, last = seconds, min(first, seconds), max(last, seconds)
	}
	m.first, m.last = first, last
}
