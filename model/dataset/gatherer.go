package dataset

import (
	"encoding/binary"
	"slices"

	"github.com/transducer/transducer/model/dataset/internal/schema"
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
	events  int // since start
	chunks  []chunk
	checked int // events when they were last counted by user

	// Of the chunk that is being filled:
	texts  []numberer // for each text of an event
	times  []int64
	orders []order
	places []int // the events' records
	bytes  int
}

func newGatherer(vocabularies []*vocabulary) *gatherer {
	g := &gatherer{texts: make([]numberer, len(vocabularies))}
	for kind, v := range vocabularies {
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
	g.times = append(g.times, r.micros)
	g.places = append(g.places, r.record)
	if g.ordered {
		g.orders = append(g.orders, r.order)
	}
	g.events++
	if g.bytes += len(r.user) + len(r.item) + len(r.label); len(g.times) == chunkEvents || g.bytes >= chunkBytes {
		return g.nextChunk()
	}
	return nil
}

// nextChunk stops a huge part early if a user has too many events in it alone.
func (g *gatherer) nextChunk() (err error) {
	if g.endChunk(); g.events > max(schema.MaxHistory, 2*g.checked) {
		g.checked = g.events
		_, err = countEvents(nil, g.chunks, g.texts[userText].vocabulary)
	}
	return err
}

func (g *gatherer) endChunk() {
	c := chunk{numbers: make([][]int32, len(g.texts)), times: pack(g.times), orders: slices.Clone(g.orders), firstRecord: g.places[0], steps: stepsOf(g.places)}
	for kind := range g.texts {
		c.numbers[kind] = g.texts[kind].appendNumbers(nil)
	}
	g.chunks = append(g.chunks, c)
	g.times, g.orders, g.places, g.bytes = g.times[:0], g.orders[:0], g.places[:0], 0
}

func stepsOf(records []int) []byte {
	run := 1
	for run < len(records) && records[run] == records[0]+run {
		run++
	}
	if run == len(records) {
		return nil
	}
	steps := make([]byte, 0, len(records)+binary.MaxVarintLen64)
	for i, record := range records[1:] {
		steps = binary.AppendUvarint(steps, uint64(record-records[i]))
	}
	return steps
}

// take returns every event that was added since it was last called.
func (g *gatherer) take() (chunks []chunk) {
	if len(g.times) > 0 {
		g.endChunk()
	}
	chunks, g.chunks = g.chunks, nil
	return chunks
}
