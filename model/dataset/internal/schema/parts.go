package schema

import (
	"context"

	"github.com/transducer/transducer/model/dataset/internal/scan"
)

// PartSink takes the parts of one file in order, and reads several at once.
type PartSink interface {
	Start(layout *Layout)
	AddPart(part Part) error
}

// Part is a run of a file's records that can be read while others are, and more than once.
type Part struct {
	// Read leaves out the lines that earlier parts have taken, and returns how many are taken after it.
	Read func(ctx context.Context, taken int, sink BatchSink) (int, error)
	// Before is what earlier parts take, unless the last of their rows has a line break inside quotes.
	Before int
	// Long says that reading takes much memory.
	Long bool
	// Release, if set, is called when this part and all before it are done with.
	Release func()
}

// AddRanges makes parts of a text, of which no line has been taken. read is called on several goroutines.
func AddRanges(lines *scan.Lines, sink PartSink, read func(context.Context, *scan.Lines, BatchSink) error) error {
	return lines.Ranges(func(r scan.Range) error {
		return sink.AddPart(Part{Before: r.Before(), Long: r.IsLong(), Release: r.Release, Read: func(ctx context.Context, taken int, sink BatchSink) (int, error) {
			lines := r.Lines(taken)
			err := read(ctx, lines, sink)
			return lines.Number, err
		}})
	})
}

// BatchSink also takes records column by column.
type BatchSink interface {
	Records
	// AddBatch takes records without lists: a Column for each of [Layout.Used], and the number of the first.
	// It returns how many it took before an error.
	AddBatch(columns []Column, records, first int) (int, error)
}

// Column is a column's values in some records.
type Column struct {
	// Text i, untrimmed, is Bytes[Starts[i]:Ends[i]].
	Bytes        []byte
	Starts, Ends []uint32
	// Codes is each record's text, or Null. If it is nil, the texts are the records'.
	Codes []int32
	// IsDictionary says that the texts are those of every such batch of the part.
	IsDictionary bool
	// Wholes, if not nil, stand in for the texts of [Layout.OnlyTime]: each is the number that its text would spell.
	Wholes []int64
}

// Adjoining returns a column whose texts each start where the one before ends.
func Adjoining(bytes []byte, offsets []uint32) Column {
	if len(offsets) == 0 {
		return Column{}
	}
	return Column{Bytes: bytes, Starts: offsets[:len(offsets)-1], Ends: offsets[1:]}
}

// Null is the code of a record without a value.
const Null = -1

// Text returns a text by its code.
func (c *Column) Text(code int) []byte { return scan.Trim(c.Bytes[c.Starts[code]:c.Ends[code]]) }

// Cell returns a record's text, which is empty if it is among the Wholes.
func (c *Column) Cell(record int) []byte {
	if c.Codes != nil {
		record = int(c.Codes[record])
	}
	if record == Null || c.Wholes != nil {
		return nil
	}
	return c.Text(record)
}

// OnlyTime reports whether a column is the whole of the time, and nothing else.
func (l *Layout) OnlyTime(column int) bool {
	roles := 0
	for _, other := range append(l.assigned(), l.Tested...) {
		if other == column {
			roles++
		}
	}
	return column == l.Time && roles == 1 && l.TimeOfDay == Absent && l.TextLists == nil
}
