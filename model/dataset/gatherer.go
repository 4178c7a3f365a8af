package dataset

import (
	"cmp"
	"encoding/binary"

	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// A chunk is small enough to stay in a core's cache while its texts are numbered.
const (
	chunkEvents = 1 << 14
	chunkBytes  = 1 << 20
)

// row is an event as a reader found it.
type row struct {
	user, item, action, label []byte
	cells                     [][]byte
	micros                    int64
	order                     order
	record                    int
}

// contents says what the events of a file have.
type contents struct {
	acted, labelled, ordered bool
	needsAction              bool
}

// gatherer makes chunks of events on one core.
type gatherer struct {
	contents
	space *spill.Space
	times *timeparse.Parser // nil for events in memory

	events  int // since start
	chunks  []chunk
	checked int // events when they were last counted by user

	// Of the chunk that is being filled:
	texts  []numberer // for each text of an event
	micros []int64
	orders []order
	// The records of its first and last events, and the steps between all of them unless each is 1.
	firstRecord, lastRecord int
	steps                   []byte
	bytes                   int

	spareTicks []uint32
}

func (b *builder) newGatherer() *gatherer {
	g := &gatherer{space: &b.space, texts: make([]numberer, len(b.vocabularies))}
	for kind, v := range b.vocabularies {
		g.texts[kind].vocabulary = v
	}
	return g
}

// start begins a part of a file.
func (g *gatherer) start(has contents) {
	g.contents, g.events, g.checked = has, 0, 0
}

// add copies what it keeps of the row.
func (g *gatherer) add(r *row) error {
	if err := g.check(r); err != nil {
		return err
	}
	g.texts[userText].add(r.user)
	g.texts[itemText].add(r.item)
	if g.acted {
		g.texts[actionText].add(r.action)
	}
	if g.labelled {
		g.texts[labelText].add(r.label)
	}
	for i, text := range r.cells {
		g.texts[firstCellText+i].add(text)
		g.bytes += len(text)
	}
	g.notePlaces(r.record, 1)
	g.micros = append(g.micros, r.micros)
	if g.ordered {
		g.orders = append(g.orders, r.order)
	}
	g.events++
	if g.bytes += len(r.user) + len(r.item) + len(r.label); len(g.micros) == chunkEvents || g.bytes >= chunkBytes {
		return g.nextChunk()
	}
	return nil
}

// nextChunk stops a huge part early if a user has too many events in it alone.
func (g *gatherer) nextChunk() (err error) {
	if err = g.endChunk(); err == nil && g.events > max(schema.MaxHistory, 2*g.checked) {
		g.checked = g.events
		_, err = countEvents(nil, g.chunks, g.texts[userText].vocabulary)
	}
	return err
}

func (g *gatherer) endChunk() (err error) {
	c := chunk{numbers: make([][]int32, len(g.texts)), firstRecord: g.firstRecord}
	var errs [5]error
	for kind := range g.texts {
		c.numbers[kind], err = spill.Keep(g.space, g.texts[kind].take())
		errs[0] = cmp.Or(errs[0], err)
	}
	c.orders, errs[1] = spill.Keep(g.space, g.orders)
	c.steps, errs[2] = spill.Keep(g.space, g.steps)
	c.times, errs[3] = pack(g.space, g.micros, &g.spareTicks)
	if g.times != nil && g.times.SwapDoubtful(g.micros, g.events-len(g.micros)) {
		c.ifMonthFirst = new(moments)
		*c.ifMonthFirst, errs[4] = pack(g.space, g.micros, &g.spareTicks)
	}
	g.micros, g.orders, g.steps, g.bytes = g.micros[:0], g.orders[:0], g.steps[:0], 0
	if err = cmp.Or(errs[:]...); err == nil {
		g.chunks = append(g.chunks, c)
	}
	return err
}

// notePlaces comes before some events of consecutive records are added.
func (g *gatherer) notePlaces(first, events int) {
	if events == 0 {
		return
	}
	ones := func(count int) {
		for range count {
			g.steps = append(g.steps, 1)
		}
	}
	if len(g.micros) == 0 {
		g.firstRecord = first
	} else if step := first - g.lastRecord; step != 1 || len(g.steps) > 0 {
		if len(g.steps) == 0 {
			ones(len(g.micros) - 1)
		}
		g.steps = binary.AppendUvarint(g.steps, uint64(step))
		ones(events - 1)
	}
	g.lastRecord = first + events - 1
}

// take returns every event that was added since it was last called.
func (g *gatherer) take() (chunks []chunk, err error) {
	if len(g.micros) > 0 {
		err = g.endChunk()
	}
	chunks, g.chunks = g.chunks, nil
	return chunks, err
}
