package dataset

import (
	"fmt"
	"slices"
)

// rowsBetweenChecks is how often a reader looks whether it was cancelled.
const rowsBetweenChecks = 1 << 10

// reader holds what the files of one log share, and turns the records of any format into events.
type reader struct {
	*builder
	options    Options
	clock      *clock
	conditions []condition

	path        string
	layout      *layout // of the file being read; nil if it is empty
	used        []int   // its columns
	cells, kept [][]byte
	joined      []byte // a date and a time of day
}

// start begins a file whose records are called lines or rows.
func (r *reader) start(layout *layout, record string) {
	r.layout, r.used, r.cells = layout, layout.used(), make([][]byte, layout.width)
	r.clock.startFile(r.path + ": " + record)
	if taken := layout.String(); !slices.Contains(r.summary.Columns, taken) {
		r.summary.Columns = append(r.summary.Columns, taken)
	}
}

// field is a column's part of a record: one value, none, or a list.
type field struct {
	values [][]byte
	isList bool
}

// addFields adds an event for each of a record's items. Other lists run beside
// the items, and a single value holds for them all, as a basket's time does.
func (r *reader) addFields(fields []field, record int) error {
	items := fields[r.layout.item]
	if len(items.values) == 0 || len(items.values) == 1 && len(items.values[0]) == 0 {
		r.summary.SkippedRows++
		return nil
	}
	for _, column := range r.used {
		if f := fields[column]; f.isList && len(f.values) != len(items.values) {
			return fmt.Errorf("column %s has %s for %s", r.layout.name(column), count(len(f.values), "value"), count(len(items.values), "item"))
		}
	}
	for i := range items.values {
		for _, column := range r.used {
			if f := fields[column]; f.isList {
				r.cells[column] = f.values[i]
			} else {
				r.cells[column] = cell(f.values, 0)
			}
		}
		if err := r.addCells(r.cells, record); err != nil {
			return err
		}
	}
	return nil
}

// addCells adds one event, unless it is incomplete or filtered out.
func (r *reader) addCells(cells [][]byte, record int) error {
	layout := r.layout
	event := row{user: cell(cells, layout.user), item: cell(cells, layout.item), action: cell(cells, layout.action), label: cell(cells, layout.label)}
	if len(event.user) == 0 || len(event.item) == 0 {
		r.summary.SkippedRows++
		return nil
	}
	for i, column := range layout.tested {
		if holds, err := r.conditions[i].holds(cell(cells, column)); err != nil {
			return fmt.Errorf("--where %q: %w", r.conditions[i].text, err)
		} else if !holds {
			r.summary.FilteredRows++
			return nil
		}
	}
	if layout.time != absent {
		text := cell(cells, layout.time)
		if timeOfDay := cell(cells, layout.timeOfDay); len(timeOfDay) > 0 {
			r.joined = append(append(append(r.joined[:0], text...), ' '), timeOfDay...)
			text = r.joined
		}
		var err error
		if event.micros, err = r.clock.read(text, r.events, record); err != nil {
			return fmt.Errorf("column %s: %w", layout.name(layout.time), err)
		}
	}
	r.kept = r.kept[:0]
	for _, column := range layout.kept {
		r.kept = append(r.kept, cell(cells, column))
	}
	event.cells = r.kept
	return r.add(&event)
}
