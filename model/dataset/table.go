package dataset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// readTable reads a file that has one event a row.
func (r *reader) readTable(ctx context.Context, lines *lines) (timed bool, err error) {
	sample, err := lines.peek(sampleLines)
	if err != nil || !slices.ContainsFunc(sample, func(line []byte) bool { return len(trim(line)) > 0 }) {
		return false, err
	}
	layout, err := findLayout(sample, rolesOf(r.options, r.conditions))
	if err != nil {
		return false, err
	}
	if taken := layout.String(); !slices.Contains(r.summary.Columns, taken) {
		r.summary.Columns = append(r.summary.Columns, taken)
	}
	for range layout.linesAbove {
		if _, err := lines.next(); err != nil {
			return false, err
		}
	}
	const rowsBetweenChecks = 1 << 12
	table := rows{lines: lines, separator: []byte(layout.separator)}
	for i := 0; ; i++ {
		if i%rowsBetweenChecks == 0 && ctx.Err() != nil {
			return false, ctx.Err()
		}
		cells, err := table.next()
		if errors.Is(err, io.EOF) {
			return layout.time != absent, nil
		} else if err != nil {
			return false, err
		}
		if err := r.addRow(layout, cells, table.line); err != nil {
			return false, fmt.Errorf("line %d: %w", table.line, err)
		}
	}
}

func (r *reader) addRow(layout *layout, cells [][]byte, line int) error {
	if len(cells) == 0 {
		return nil
	}
	if len(cells) > layout.width {
		return fmt.Errorf("%d cells in a table of %d columns; a cell that holds %q must be in quotes", len(cells), layout.width, layout.separator)
	}
	user, item := cell(cells, layout.user), cell(cells, layout.item)
	if len(user) == 0 || len(item) == 0 {
		r.summary.SkippedRows++
		return nil
	}
	if bytes.EqualFold(user, cell(layout.header, layout.user)) && bytes.EqualFold(item, cell(layout.header, layout.item)) {
		return nil // the header again, in files that were joined
	}
	for i, column := range layout.tested {
		if holds, err := r.conditions[i].holds(cell(cells, column)); err != nil {
			return fmt.Errorf("--where %q: %w", r.conditions[i].text, err)
		} else if !holds {
			r.summary.FilteredRows++
			return nil
		}
	}
	var micros int64
	if layout.time != absent {
		var err error
		if micros, err = r.clock.read(cell(cells, layout.time), len(r.times), line); err != nil {
			return fmt.Errorf("column %s: %w", layout.name(layout.time), err)
		}
	}
	return r.add(row{user, item, cell(cells, layout.action), cell(cells, layout.label), micros})
}

func cell(cells [][]byte, column int) []byte {
	if column == absent || column >= len(cells) {
		return nil
	}
	return cells[column]
}
