package dataset

import (
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// The texts of an event, in order. Those of Options.Columns follow.
const (
	userText = iota
	itemText
	actionText
	labelText
	firstCellText
)

// emptyText is the number of an action or a label that is missing.
const emptyText = 0

// builder takes the chunks of a log in order. Times are Unix microseconds, so that fractions of a second still order events.
type builder struct {
	cores                 cores
	memory                int         // the limit
	space                 spill.Space // of the chunks
	shared                bool        // whether other processes will map the events
	guessing              bool        // whether actions may be missing
	timed, acted, ordered bool
	summary               Summary
	events                int
	sources               []source
	current               []chunk // of the file that is being read

	vocabularies []*vocabulary // for each text of an event
	labels       []timedLabel  // of each item
	counts       []int32       // of each user's events

	// Events are dropped from a time on, and by their items.
	end      int64
	unwanted []bool // nil for none
}

// chunk is a run of events, which may be in a file and never change. A log is many, so that nothing large is copied to grow.
type chunk struct {
	numbers [][]int32 // for each text of an event; nil for one that the file does not have
	times   moments
	orders  []order // nil without Options.Order
	// ifMonthFirst is set if some dates were read day first, since no earlier one had shown the order.
	ifMonthFirst *moments

	firstRecord int
	steps       []byte // from each event's record to the next one's, as varints; nil if they are all 1
}

func (c *chunk) prefetch() {
	for _, numbers := range c.numbers {
		spill.Prefetch(numbers)
	}
	spill.Prefetch(c.times.ticks)
	spill.Prefetch(c.times.micros)
	spill.Prefetch(c.orders)
}

// record finds the line or row of an event, for a message.
func (c *chunk) record(event int) int {
	if c.steps == nil {
		return c.firstRecord + event
	}
	record, steps := c.firstRecord, c.steps
	for range event {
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
	number int32
	micros int64
}

// newBuilder needs its space closed.
func newBuilder(acted bool, options Options) *builder {
	b := &builder{acted: acted, cores: cores(runtime.GOMAXPROCS(0)), memory: int(options.MemoryLimit()), end: math.MaxInt64}
	const coreBytes = 64 << 20 // of the limit, which leaves a part for its pages or blocks of text
	b.space.Memory, b.cores = b.memory/3, min(b.cores, cores(max(b.memory/coreBytes, 2)))
	for range firstCellText + len(options.Columns) {
		b.vocabularies = append(b.vocabularies, newVocabulary(&b.space))
	}
	b.vocabularies[actionText].number(nil)
	b.vocabularies[labelText].number(nil)
	return b
}

// add takes the next events of the current file.
func (b *builder) add(chunks []chunk) error {
	var err error
	if b.counts, err = countEvents(b.counts, chunks, b.vocabularies[userText]); err != nil {
		return err
	}
	for _, c := range chunks {
		for i, label := range c.numbers[labelText] {
			if label != emptyText {
				b.setLabel(c.numbers[itemText][i], label, c.times.at(i))
			}
		}
		c.numbers[labelText] = nil
		b.current, b.events = append(b.current, c), b.events+c.times.len()
	}
	return nil
}

// countEvents adds to each user's count, and fails at the first that passes the limit.
func countEvents(counts []int32, chunks []chunk, users *vocabulary) ([]int32, error) {
	counts = lengthened(counts, users.len())
	for _, c := range chunks {
		for _, user := range c.numbers[userText] {
			if counts[user]++; counts[user] > schema.MaxHistory {
				return nil, fmt.Errorf("the user %s has more events than the limit of %d; if that id stands for unknown users, name it in Options.Missing",
					scan.Excerpt(users.text(user)), schema.MaxHistory)
			}
		}
	}
	return counts, nil
}

func lengthened[T any](values []T, length int) []T {
	if length > cap(values) {
		values = append(spill.OnHeap[T](length + length/2)[:0], values...)
	}
	return values[:max(length, len(values))]
}

// setLabel keeps an item's newest label.
func (b *builder) setLabel(item, label int32, micros int64) {
	b.labels = lengthened(b.labels, int(item)+1)
	if held := &b.labels[item]; held.number == emptyText || micros > held.micros {
		*held = timedLabel{label, micros}
	}
}

// endSource closes the run of events added since it was last called.
func (b *builder) endSource(s source, timed bool) error {
	if len(b.current) == 0 {
		return nil
	}
	if len(b.sources) > 0 && timed != b.timed {
		with, without := b.sources[0].name, s.name
		if timed {
			with, without = without, with
		}
		return fmt.Errorf("%s has times and %s has none; Options.Time=none ignores them all", with, without)
	}
	s.chunks = b.current
	b.sources, b.current, b.timed = append(b.sources, s), nil, timed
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

func (b *builder) chunks() []chunk { return slices.Collect(b.eachChunk) }

// takeMonthFirst corrects the times that were read before that order was known.
func (b *builder) takeMonthFirst() {
	for _, s := range b.sources {
		for i, c := range s.chunks {
			if c.ifMonthFirst != nil {
				s.chunks[i].times = *c.ifMonthFirst
			}
		}
	}
}
