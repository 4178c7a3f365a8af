package dataset

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// Events are gathered in chunks, so that nothing large is copied to grow.
const (
	chunkEvents = 1 << 14
	chunkBytes  = 1 << 20
)

// The texts of an event, in order. Those of Options.Columns follow.
const (
	userText = iota
	itemText
	actionText
	firstCellText
)

// builder collects events from any format. While a reader fills one chunk, another goroutine
// numbers the texts of the one before. Times are Unix microseconds, so that fractions of a second still order events.
type builder struct {
	guessing              bool // whether actions may be missing
	exported              bool // whether they may in the file that is being read
	timed, acted, ordered bool
	summary               Summary
	events                int
	sources               []source
	filling               *rawChunk

	// These belong to the other goroutine until drain returns.
	numbering    sync.WaitGroup
	handedOver   *rawChunk
	vocabularies []*vocabulary // for each text of an event
	labels       []timedLabel  // of each item
	counts       []int32       // of each user's events
	chunks       []chunk       // of the current file
	tooLong      error
}

type rawChunk struct {
	texts   []scan.Texts // for each text of an event
	labels  scan.Texts
	times   []int64
	orders  []order
	records []int
	bytes   int
}

type chunk struct {
	numbers [][]int32 // for each text of an event
	times   []int64
	orders  []order // nil without Options.Order
	records []byte  // for each event, the step from the record of the one before, as a varint
}

// record finds the line or row of an event, for a message.
func (c *chunk) record(event int) (record int) {
	steps := c.records
	for range event + 1 {
		step, size := binary.Uvarint(steps)
		record, steps = record+int(step), steps[size:]
	}
	return record
}

// source is the events that came from one file.
type source struct {
	name   string
	record string // what its records are called; empty for events in memory
	chunks []chunk
}

func (s *source) place(record int) string {
	if s.record == "" {
		return fmt.Sprintf("%s[%d]", s.name, record)
	}
	return fmt.Sprintf("%s, %s %d", s.name, s.record, record)
}

type timedLabel struct {
	text   string
	micros int64
}

// row is an event as a reader found it.
type row struct {
	user, item, action, label []byte
	cells                     [][]byte
	micros                    int64
	order                     order
	record                    int
}

func newBuilder(acted bool, cells int) *builder {
	kinds := firstCellText + cells
	b := &builder{acted: acted, filling: &rawChunk{texts: make([]scan.Texts, kinds)}, handedOver: &rawChunk{texts: make([]scan.Texts, kinds)}}
	for range kinds {
		b.vocabularies = append(b.vocabularies, newVocabulary())
	}
	return b
}

// add copies what it keeps of the row.
func (b *builder) add(r *row) error {
	if err := b.check(r); err != nil {
		return err
	}
	raw := b.filling
	raw.texts[userText].Add(r.user)
	raw.texts[itemText].Add(r.item)
	if b.acted {
		raw.texts[actionText].Add(r.action)
	}
	for i, text := range r.cells {
		raw.texts[firstCellText+i].Add(text)
	}
	raw.labels.Add(r.label)
	raw.times, raw.records = append(raw.times, r.micros), append(raw.records, r.record)
	if b.ordered {
		raw.orders = append(raw.orders, r.order)
	}
	b.events++
	if raw.bytes += len(r.user) + len(r.item) + len(r.label); len(raw.times) < chunkEvents && raw.bytes < chunkBytes {
		return nil
	}
	return b.handOver()
}

func (b *builder) handOver() error {
	if b.numbering.Wait(); b.tooLong != nil || len(b.filling.times) == 0 {
		return b.tooLong
	}
	b.filling, b.handedOver = b.handedOver, b.filling
	b.numbering.Go(b.numberChunk)
	return nil
}

// drain returns when every event that was added is in a chunk.
func (b *builder) drain() error {
	if err := b.handOver(); err != nil {
		return err
	}
	b.numbering.Wait()
	return b.tooLong
}

func (b *builder) numberChunk() {
	raw := b.handedOver
	c := chunk{times: slices.Clone(raw.times), orders: slices.Clone(raw.orders), records: make([]byte, 0, len(raw.records)+binary.MaxVarintLen64)}
	previous := 0
	for _, record := range raw.records {
		c.records, previous = binary.AppendUvarint(c.records, uint64(record-previous)), record
	}
	for kind, vocabulary := range b.vocabularies {
		c.numbers = append(c.numbers, vocabulary.numberAll(&raw.texts[kind]))
		raw.texts[kind].Reset()
	}
	users := b.vocabularies[userText]
	b.counts = append(b.counts, make([]int32, users.len()-len(b.counts))...)
	for _, user := range c.numbers[userText] {
		if b.counts[user]++; b.counts[user] == schema.MaxHistory+1 {
			b.tooLong = fmt.Errorf("the user %s has more events than the limit of %d; if that id stands for unknown users, name it in Options.Missing",
				scan.Excerpt(users.texts.At(int(user))), schema.MaxHistory)
		}
	}
	for i, item := range c.numbers[itemText] {
		if label := raw.labels.At(i); len(label) > 0 {
			b.setLabel(item, label, c.times[i])
		}
	}
	b.chunks = append(b.chunks, c)
	raw.labels.Reset()
	raw.times, raw.orders, raw.records, raw.bytes = raw.times[:0], raw.orders[:0], raw.records[:0], 0
}

// setLabel keeps an item's newest label.
func (b *builder) setLabel(item int32, label []byte, micros int64) {
	if items := b.vocabularies[itemText].len(); len(b.labels) < items {
		b.labels = append(b.labels, make([]timedLabel, items-len(b.labels))...)
	}
	if held := &b.labels[item]; held.text == "" || micros > held.micros {
		if held.micros = micros; held.text != string(label) {
			held.text = string(label)
		}
	}
}

// endSource closes the run of events added since it was last called.
func (b *builder) endSource(s source, timed bool) error {
	if err := b.drain(); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	if len(b.chunks) == 0 {
		return nil
	}
	if len(b.sources) > 0 && timed != b.timed {
		with, without := b.sources[0].name, s.name
		if timed {
			with, without = without, with
		}
		return fmt.Errorf("%s has times and %s has none; Options.Time=none ignores them all", with, without)
	}
	s.chunks = b.chunks
	b.sources, b.chunks, b.timed = append(b.sources, s), nil, timed
	return nil
}

// eachChunk visits the chunks of all sources.
func (b *builder) eachChunk(yield func(chunk) bool) {
	for _, s := range b.sources {
		for _, c := range s.chunks {
			if !yield(c) {
				return
			}
		}
	}
}

func (b *builder) eachChunksTimes(yield func([]int64) bool) {
	b.eachChunk(func(c chunk) bool { return yield(c.times) })
}
