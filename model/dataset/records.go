package dataset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// partReader turns the records of any format into events, on one core. It is a [schema.BatchSink].
type partReader struct {
	*gatherer
	options    Options
	conditions []condition
	watched    *atomic.Pointer[map[string]bool]

	// Of the part being read:
	layout *schema.Layout
	used   []int // its columns
	tally

	batches [firstCellText]batchNumberer
	event   row
	whole   *int64 // the time, if a batch has it as a number
	fields  []schema.Field
	cells   [][]byte
	joined  []byte // a date and a time of day
}

// tally is what a part has beside its events.
type tally struct {
	records, skipped, filtered int
	lists                      itemLists
}

// partResult is a part that has been read, up to its error if it has one.
type partResult struct {
	tally
	chunks []chunk
	doubts timeparse.Doubts
	err    error
}

func newPartReader(log *reader) *partReader {
	r := &partReader{gatherer: log.newGatherer(), options: log.options, watched: &log.repeats.watched}
	r.times, _ = r.options.timeParser() // the options are valid
	r.conditions, _ = parseConditions(r.options)
	for kind := range r.batches {
		r.batches[kind].vocabulary = log.vocabularies[kind]
	}
	return r
}

// read returns what a part has, if it starts from some progress, and the progress after it.
func (r *partReader) read(ctx context.Context, f *file, part schema.Part, from progress) (*partResult, progress) {
	if r.layout != f.layout {
		r.layout, r.used = f.layout, f.layout.Used()
		r.cells, r.fields = make([][]byte, f.layout.Width), make([]schema.Field, f.layout.Width)
	}
	r.start(f.contents)
	r.tally, r.whole = tally{}, nil
	for kind := range r.batches {
		r.batches[kind].dictionary = r.batches[kind].dictionary[:0]
	}
	parsers := parsersOf(r.times, r.conditions)
	for i, parser := range parsers {
		parser.StartPart(f.path+": "+f.layout.Record, from.times[i])
	}
	lines, err := part.Read(ctx, from.lines, r)
	chunks, takeErr := r.take()
	return &partResult{r.tally, chunks, r.times.Doubts, cmp.Or(err, takeErr)}, progress{lines, statesOf(parsers)}
}

// AddCells adds one event or, if the item's text is a list, several.
func (r *partReader) AddCells(cells [][]byte, record int) (err error) {
	if r.records++; r.layout.TextLists == nil {
		return r.addEvent(cells, record)
	}
	for _, column := range r.used {
		f, text := &r.fields[column], scan.Cell(cells, column)
		if f.IsList = slices.Contains(r.layout.TextLists, column); !f.IsList {
			f.Values = append(f.Values[:0], text)
		} else if f.Values, err = scan.SplitList(f.Values[:0], text); err != nil {
			return fmt.Errorf("column %s: %w", r.layout.Name(column), err)
		}
	}
	return r.addList(r.fields, record)
}

// AddFields adds a record of a format that has lists of its own.
func (r *partReader) AddFields(fields []schema.Field, record int) error {
	for _, column := range r.used {
		if fields[column].IsList {
			r.records++
			return r.addList(fields, record)
		}
		r.cells[column] = scan.Cell(fields[column].Values, 0)
	}
	return r.AddCells(r.cells, record)
}

// addList adds an event for each of a record's items. Other lists run beside
// the items, and a single value holds for them all, as a basket's time does.
func (r *partReader) addList(fields []schema.Field, record int) error {
	items := schema.Field{Values: [][]byte{nil}}
	if r.layout.Item < r.layout.Width {
		items = fields[r.layout.Item]
		if len(items.Values) == 0 || len(items.Values) == 1 && r.isMissing(items.Values[0]) {
			r.skipped++
			return nil
		}
	}
	for _, column := range r.used {
		if f := fields[column]; f.IsList && len(f.Values) != len(items.Values) {
			return fmt.Errorf("column %s has %s for %s", r.layout.Name(column), count(len(f.Values), "value"), count(len(items.Values), "item"))
		}
	}
	eventsBefore := r.events
	for i := range items.Values {
		for _, column := range r.used {
			if f := fields[column]; f.IsList {
				r.cells[column] = f.Values[i]
			} else {
				r.cells[column] = scan.Cell(f.Values, 0)
			}
		}
		if err := r.addEvent(r.cells, record); err != nil {
			return err
		}
	}
	if items.IsList && r.events > eventsBefore {
		r.noteList(fields, record)
	}
	return nil
}

// databaseNull is how Hive, MySQL and PostgreSQL write a missing value.
const databaseNull = `\N`

func (r *partReader) isMissing(id []byte) bool {
	return len(id) == 0 || string(id) == databaseNull || r.options.Missing != nil && r.options.isMissing(string(id))
}

// addEvent adds one event, unless it is incomplete or filtered out.
func (r *partReader) addEvent(cells [][]byte, record int) (err error) {
	l, event := r.layout, &r.event
	event.user, event.item, event.action, event.label = l.Cell(cells, l.User), l.Cell(cells, l.Item), l.Cell(cells, l.Action), l.Cell(cells, l.Label)
	event.record, event.micros = record, 0
	if r.isMissing(event.user) || r.isMissing(event.item) {
		r.skipped++
		return nil
	}
	for i, column := range l.Tested {
		if holds, err := r.conditions[i].holds(l.Cell(cells, column)); err != nil {
			return fmt.Errorf("Options.Where %q: %w", r.conditions[i].text, err)
		} else if !holds {
			r.filtered++
			return nil
		}
	}
	if r.options.Format == "" && schema.IsPrintedList(event.item) {
		return l.ErrMayBeList(event.item)
	}
	if string(event.action) == databaseNull && r.options.Action == AutoAction {
		event.action = nil
	}
	if string(event.label) == databaseNull {
		event.label = nil
	}
	if r.whole != nil {
		event.micros, err = r.times.ReadWhole(*r.whole, r.events, record)
	} else if l.Time != schema.Absent {
		text := l.Cell(cells, l.Time)
		if timeOfDay := l.Cell(cells, l.TimeOfDay); len(timeOfDay) > 0 {
			r.joined = append(append(append(r.joined[:0], text...), ' '), timeOfDay...)
			text = r.joined
		}
		event.micros, err = r.times.Read(text, r.events, record)
	}
	if err != nil {
		return fmt.Errorf("column %s: %w", l.Name(l.Time), err)
	}
	if l.Order != schema.Absent {
		if event.order, err = parseOrder(l.Cell(cells, l.Order)); err != nil {
			return fmt.Errorf("column %s: %w", l.Name(l.Order), err)
		}
	}
	event.cells = event.cells[:0]
	for _, column := range l.Kept {
		event.cells = append(event.cells, l.Cell(cells, column))
	}
	return r.add(event)
}
