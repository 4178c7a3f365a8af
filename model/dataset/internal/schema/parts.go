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
func AddRanges(lines *scan.Lines, sink PartSink, read func(context.Context, *scan.Lines, Records) error) error {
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
	Texts [][]byte
	// Codes, if not empty, number the texts from 1: within a part, one code always has the same text.
	Codes []int32
	// Wholes, if not empty, stand in for Texts in [Layout.OnlyTime]: each is the number that the text would spell.
	Wholes []int64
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
