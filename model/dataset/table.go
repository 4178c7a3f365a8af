package dataset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// readTable reads a file of separated cells. A row is an event or, if its item is a list, several.
func (r *reader) readTable(ctx context.Context, lines *lines, layout *layout) error {
	r.start(layout, "line")
	used, listed := layout.used(), isListName(cell(layout.header, layout.item))
	fields := make([]field, layout.width)
	for _, column := range used {
		fields[column].isList = isListName(cell(layout.header, column))
	}
	return eachRow(ctx, lines, layout, func(cells [][]byte, line int) error {
		if isHeaderAgain(layout, cells) || isRule(layout, cells) {
			return nil
		}
		if !listed {
			return r.addCells(cells, line)
		}
		for _, column := range used {
			f := &fields[column]
			if f.isList {
				f.values = splitList(f.values[:0], cell(cells, column))
			} else {
				f.values = append(f.values[:0], cell(cells, column))
			}
		}
		return r.addFields(fields, line)
	})
}

// isHeaderAgain finds the second header in files that were joined.
func isHeaderAgain(layout *layout, cells [][]byte) bool {
	return layout.header != nil && len(cell(cells, layout.item)) > 0 &&
		bytes.EqualFold(cell(cells, layout.item), cell(layout.header, layout.item)) &&
		bytes.EqualFold(cell(cells, layout.user), cell(layout.header, layout.user))
}

// isRule finds the dashes that a database's shell draws under a header.
func isRule(layout *layout, cells [][]byte) bool {
	isDashes := func(text []byte) bool {
		return bytes.HasPrefix(bytes.Trim(text, ":"), []byte("--")) && len(bytes.Trim(text, "-:")) == 0
	}
	return layout.header != nil && isDashes(cell(cells, layout.item)) && isDashes(cell(cells, layout.user))
}

// eachRow visits the rows below the header that are not empty.
func eachRow(ctx context.Context, lines *lines, layout *layout, visit func(cells [][]byte, line int) error) error {
	for range layout.linesAbove {
		if _, err := lines.next(); err != nil {
			return err
		}
	}
	table := rows{lines: lines, separator: []byte(layout.separator)}
	for i := 0; ; i++ {
		if i%rowsBetweenChecks == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		cells, err := table.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case len(cells) > layout.width:
			err = fmt.Errorf("%d cells in a table of %d columns; a cell that holds %q must be in quotes", len(cells), layout.width, layout.separator)
			if layout.header == nil {
				err = fmt.Errorf("%w, and a file with one user a line needs --format sequences", err)
			}
		case len(cells) > 0:
			err = visit(cells, table.line)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", table.line, err)
		}
	}
}

// splitList appends the elements of 1,2,3 or 1 2 3, or of a list as Python prints it.
func splitList(elements [][]byte, text []byte) [][]byte {
	if n := len(text); n >= 2 && (text[0] == '[' && text[n-1] == ']' || text[0] == '(' && text[n-1] == ')') {
		text = trim(text[1 : n-1])
	}
	from := len(elements)
	if i := bytes.IndexAny(text, ",;|\t"); i >= 0 {
		elements = slices.AppendSeq(elements, bytes.SplitSeq(bytes.TrimRight(text, ",;|\t "), text[i:i+1]))
	} else {
		elements = slices.AppendSeq(elements, bytes.FieldsSeq(text))
	}
	for i := from; i < len(elements); i++ {
		element, _ := unquote(trim(elements[i]))
		elements[i] = element
	}
	return elements
}
