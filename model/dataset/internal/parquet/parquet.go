// Package parquet reads logs in Parquet files. It decodes only the columns that are used, a page of each at a time.
package parquet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

const readBufferBytes = 64 << 10

// errUndecodable stands in for a panic: the library trusts some of a file's sizes.
var errUndecodable = errors.New("the Parquet file is damaged or cut short: one of its pages cannot be decoded")

func damaged(cause error) error {
	return fmt.Errorf("the Parquet file is damaged or cut short: %.200q", cause)
}

type reader struct {
	file   *parquet.File
	leaves []*parquet.Column
	zone   *time.Location
	layout *schema.Layout
	// Of the used columns:
	spellings []spelling
	verbatim  []bool // whether a value is bytes that are its spelling
	// ofItems says that no option tells which columns are times.
	ofItems bool
}

// Read gives the sink a part for each row group, which has a record for each row.
func Read(source scan.File, options schema.Options, sink schema.PartSink) error {
	return open(source, options, func(r *reader) error {
		sink.Start(r.layout)
		hasLists := slices.ContainsFunc(r.layout.Used(), func(column int) bool { return r.leaves[column].MaxRepetitionLevel() > 0 })
		return r.eachRowGroup(func(group parquet.RowGroup, rowsBefore int) error {
			return sink.AddPart(schema.Part{Read: func(ctx context.Context, _ int, sink schema.BatchSink) (_ int, err error) {
				defer catchPanic(&err)
				if hasLists {
					return 0, r.readRows(ctx, group, rowsBefore, sink)
				}
				return 0, r.readBatches(ctx, group, rowsBefore, sink)
			}})
		})
	})
}

// ReadItems gives the sink a record for each row of a table of items.
func ReadItems(ctx context.Context, source scan.File, options schema.Options, sink schema.Sink) error {
	return open(source, options, func(r *reader) error {
		sink.Start(r.layout)
		return r.eachRowGroup(func(group parquet.RowGroup, rowsBefore int) error { return r.readRows(ctx, group, rowsBefore, sink) })
	})
}

func catchPanic(err *error) {
	if recover() != nil {
		*err = errUndecodable
	}
}

func open(source scan.File, options schema.Options, use func(*reader) error) (err error) {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("a Parquet file is read from its end, so it cannot come through a pipe")
	}
	defer catchPanic(&err)
	file, err := parquet.OpenFile(source, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(readBufferBytes))
	if err != nil {
		return damaged(err)
	}
	r := reader{file: file, leaves: appendLeaves(nil, file.Root()), zone: options.Zone, ofItems: options.OfItems}
	if err := r.findLayout(options); err != nil {
		return err
	}
	for _, column := range r.layout.Used() {
		spell, verbatim := r.spellingOf(column)
		r.spellings, r.verbatim = append(r.spellings, spell), append(r.verbatim, verbatim)
	}
	return use(&r)
}

func (r *reader) findLayout(options schema.Options) error {
	names := make([][]byte, len(r.leaves))
	for i, leaf := range r.leaves {
		names[i] = []byte(columnName(leaf))
	}
	layout := options.NewLayout("row", names, len(names), func(column int) [][]byte {
		return r.sample(column, speller(r.leaves[column].Type(), r.zone))
	})
	layout.Empty = r.file.NumRows() == 0
	if err := options.Assign(layout); err != nil {
		return err
	}
	if options.OfItems { // a list inside a list is no attribute
		layout.Kept = slices.DeleteFunc(layout.Kept, func(column int) bool { return column < len(names) && r.leaves[column].MaxRepetitionLevel() > 1 })
	}
	for _, column := range layout.Used() {
		switch leaf := r.leaves[column]; {
		case leaf.MaxRepetitionLevel() > 1:
			return fmt.Errorf("column %s is a list inside a list", layout.Name(column))
		case leaf.Compression() != nil && leaf.Compression().CompressionCodec() == format.LZO:
			return fmt.Errorf("column %s is compressed with LZO; write the file with Snappy, zstd, gzip or LZ4", layout.Name(column))
		case column == layout.Time && leaf.Type().Kind() == parquet.Float:
			layout.Notes = append(layout.Notes, fmt.Sprintf("column %s holds 32-bit floats, which round Unix times to two minutes; export it as a timestamp or an integer", layout.Name(column)))
		}
	}
	r.layout = layout
	return nil
}

func appendLeaves(leaves []*parquet.Column, group *parquet.Column) []*parquet.Column {
	for _, column := range group.Columns() {
		if column.Leaf() {
			leaves = append(leaves, column)
		}
		leaves = appendLeaves(leaves, column)
	}
	return leaves
}

// columnName leaves out the levels that Parquet puts inside every list.
func columnName(leaf *parquet.Column) string {
	var parts []string
	for i, path := 0, leaf.Path(); i < len(path); i++ {
		inList := i > 0 && leaf.MaxRepetitionLevel() > 0
		if inList && (path[i] == "list" || path[i] == "bag") {
			i++
		} else if !inList || path[i] != "array" {
			parts = append(parts, path[i])
		}
	}
	return strings.Join(parts, ".")
}

// sample returns the first value of each of the first rows. A column that cannot be decoded has none: it may never be used.
func (r *reader) sample(column int, spell spelling) (values [][]byte) {
	defer func() { _ = recover() }()
	for _, group := range r.file.RowGroups() {
		cursor := newCursor(group, r.leaves[column], spell)
		defer cursor.close()
		field := schema.Field{IsList: r.leaves[column].MaxRepetitionLevel() > 0}
		for range group.NumRows() {
			if len(values) == scan.SampleLines || cursor.nextRow(&field) != nil {
				return values
			}
			values = append(values, bytes.Clone(field.Values[0]))
		}
	}
	return values
}

// spellingOf writes a column of raw bytes in hexadecimal.
func (r *reader) spellingOf(column int) (spell spelling, verbatim bool) {
	columnType := r.leaves[column].Type()
	if r.ofItems && isTimestamp(columnType) {
		return asDate(speller(columnType, r.zone)), false
	} else if !isBinary(columnType) {
		_, isString := logicalType(columnType).(*format.StringType)
		return speller(columnType, r.zone), isString && columnType.Kind() == parquet.ByteArray
	}
	rawOverText := 0
	r.sample(column, func(text []byte, value parquet.Value) []byte {
		if !isText(value.ByteArray()) {
			rawOverText++
		} else if len(value.ByteArray()) > 0 {
			rawOverText--
		}
		return text
	})
	if rawOverText > 0 {
		return spellHex, false
	}
	return spellPhysical, columnType.Kind() == parquet.ByteArray
}

func (r *reader) eachRowGroup(visit func(group parquet.RowGroup, rowsBefore int) error) error {
	rowsBefore := 0
	for _, group := range r.file.RowGroups() {
		if err := visit(group, rowsBefore); err != nil {
			return err
		}
		rowsBefore += int(group.NumRows())
	}
	return nil
}

func (r *reader) readRows(ctx context.Context, group parquet.RowGroup, rowsBefore int, sink schema.Records) error {
	used := r.layout.Used()
	fields, cursors := make([]schema.Field, len(r.leaves)), make([]*columnCursor, len(used))
	for i, column := range used {
		cursors[i] = newCursor(group, r.leaves[column], r.spellings[i])
		defer cursors[i].close()
		fields[column].IsList = r.leaves[column].MaxRepetitionLevel() > 0
	}
	for row := range int(group.NumRows()) {
		if row%scan.RowsBetweenChecks == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		var err error
		for i := 0; i < len(cursors) && err == nil; i++ {
			err = cursors[i].nextRow(&fields[used[i]])
		}
		if err == nil {
			err = sink.AddFields(fields, rowsBefore+row+1)
		}
		if err != nil {
			return fmt.Errorf("row %d: %w", rowsBefore+row+1, err)
		}
	}
	return nil
}
