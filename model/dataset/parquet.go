package dataset

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// readParquet decodes only the columns that are used, a page of each at a time.
func (r *reader) readParquet(ctx context.Context, source *os.File) (err error) {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("a Parquet file is read from its end, so it cannot come through a pipe")
	}
	defer func() {
		if fault := recover(); fault != nil { // the library trusts some of a file's sizes
			err = damaged(fault)
		}
	}()
	file, err := parquet.OpenFile(source, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(bufferBytes))
	if err != nil {
		return damaged(err)
	}
	leaves := appendLeaves(nil, file.Root())
	names := make([][]byte, len(leaves))
	for i, leaf := range leaves {
		names[i] = []byte(columnName(leaf))
	}
	layout, err := layoutOf(names, rolesOf(r.options, r.conditions))
	if err != nil {
		return err
	}
	r.start(layout, "row")
	if layout.time != absent && leaves[layout.time].Type().Kind() == parquet.Float {
		note := fmt.Sprintf("column %s holds 32-bit floats, which round Unix times to two minutes; export it as a timestamp or an integer", layout.name(layout.time))
		if !slices.Contains(r.summary.Notes, note) {
			r.summary.Notes = append(r.summary.Notes, note)
		}
	}
	rowsBefore := 0
	for _, group := range file.RowGroups() {
		if err := r.readRowGroup(ctx, group, leaves, rowsBefore); err != nil {
			return err
		}
		rowsBefore += int(group.NumRows())
	}
	return nil
}

func damaged(cause any) error {
	return fmt.Errorf("the Parquet file is damaged or cut short: %.200q", fmt.Sprint(cause))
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

func (r *reader) readRowGroup(ctx context.Context, group parquet.RowGroup, leaves []*parquet.Column, rowsBefore int) error {
	fields, cursors := make([]field, len(leaves)), make([]*columnCursor, len(r.used))
	for i, column := range r.used {
		leaf := leaves[column]
		if leaf.MaxRepetitionLevel() > 1 {
			return fmt.Errorf("column %s is a list inside a list", r.layout.name(column))
		}
		cursors[i] = &columnCursor{pages: group.ColumnChunks()[leaf.Index()].Pages(), spell: speller(leaf.Type(), r.clock.zone)}
		defer cursors[i].close()
		fields[column].isList = leaf.MaxRepetitionLevel() > 0
	}
	for row := range int(group.NumRows()) {
		if row%rowsBetweenChecks == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		var err error
		for i := 0; i < len(cursors) && err == nil; i++ {
			err = cursors[i].nextRow(&fields[r.used[i]])
		}
		if err == nil {
			err = r.addFields(fields, rowsBefore+row+1)
		}
		if err != nil {
			return fmt.Errorf("row %d: %w", rowsBefore+row+1, err)
		}
	}
	return nil
}

// columnCursor gives a column's values as text, row by row.
type columnCursor struct {
	pages  parquet.Pages
	page   parquet.Page
	values parquet.ValueReader
	buffer [512]parquet.Value
	ahead  []parquet.Value

	spell func(text []byte, value parquet.Value) []byte
	text  []byte
}

func (c *columnCursor) nextRow(f *field) error {
	c.text, f.values = c.text[:0], f.values[:0]
	for {
		if len(c.ahead) == 0 {
			if err := c.fill(); errors.Is(err, io.EOF) && len(f.values) > 0 {
				return nil
			} else if err != nil {
				return damaged(err)
			}
		}
		value, start := c.ahead[0], len(c.text)
		if value.RepetitionLevel() == 0 && len(f.values) > 0 {
			return nil
		}
		if c.ahead = c.ahead[1:]; !value.IsNull() {
			c.text = c.spell(c.text, value)
		}
		if f.values = append(f.values, trim(c.text[start:])); len(f.values) > maxHistory {
			return fmt.Errorf("a list is longer than the limit of %d", maxHistory)
		}
		if !f.isList {
			return nil
		}
	}
}

func (c *columnCursor) fill() error {
	for {
		if c.values != nil {
			n, err := c.values.ReadValues(c.buffer[:])
			if c.ahead = c.buffer[:n]; n > 0 {
				return nil
			} else if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
		}
		parquet.Release(c.page)
		c.page, c.values = nil, nil
		page, err := c.pages.ReadPage()
		if err != nil {
			return err
		}
		c.page, c.values = page, page.Values()
	}
}

func (c *columnCursor) close() {
	parquet.Release(c.page)
	_ = c.pages.Close()
}
