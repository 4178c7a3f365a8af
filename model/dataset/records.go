package dataset

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// reader holds what the files of one log share, and turns the records of any format into events. It is a [schema.Sink].
type reader struct {
	*builder
	options       Options
	formatOptions schema.Options
	times         *timeparse.Parser
	conditions    []condition
	repeats       repeats
	orderHint     string

	// Of the file being read:
	path    string
	layout  *schema.Layout
	used    []int // its columns
	records int

	fields      []schema.Field
	cells, kept [][]byte
	joined      []byte // a date and a time of day
}

func newReader(options Options) (*reader, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	times, timesErr := options.timeParser()
	conditions, whereErr := parseConditions(options)
	if err := cmp.Or(timesErr, whereErr); err != nil {
		return nil, err
	}
	r := &reader{builder: newBuilder(options.Action != "" && options.Action != AutoAction, len(options.Columns)), options: options, times: times, conditions: conditions}
	r.ordered, r.guessing = options.Order != "", options.Action == AutoAction
	r.formatOptions = schema.Options{
		Roles: rolesOf(options, conditions), Format: options.Format, Header: options.Header, Quote: options.Quote,
		Zone: times.Zone(), Prober: new(timeparse.Prober),
	}
	return r, nil
}

func rolesOf(options Options, conditions []condition) schema.Roles {
	roles := schema.Roles{
		User:   schema.NewRole("User", options.User),
		Item:   schema.NewRole("Item", options.Item),
		Time:   schema.NewRole("Time", options.Time),
		Order:  schema.NewRole("Order", options.Order),
		Action: schema.NewRole("Action", options.Action),
	}
	if roles.GuessAction = options.Action == AutoAction; roles.GuessAction {
		roles.Action.Given = ""
	}
	if options.Labels == "" {
		roles.Label = schema.NewRole("Label", options.Label)
	}
	for _, name := range options.Columns {
		roles.Kept = append(roles.Kept, schema.NewRole("Columns", name))
	}
	for _, c := range conditions {
		roles.Tested = append(roles.Tested, schema.NewRole("Where", c.column))
	}
	return roles
}

// Start begins a file.
func (r *reader) Start(layout *schema.Layout) {
	r.layout, r.used = layout, layout.Used()
	r.exported = layout.IsExport
	r.guessActions(layout)
	r.cells, r.fields = make([][]byte, layout.Width), make([]schema.Field, layout.Width)
	r.times.StartFile(r.path + ": " + layout.Record)
	if !layout.Empty {
		r.summary.Columns = appendNew(r.summary.Columns, layout.String())
		r.summary.Notes = appendNew(r.summary.Notes, layout.Notes...)
		r.orderHint = cmp.Or(r.orderHint, layout.OrderHint)
	}
}

func appendNew(lines []string, more ...string) []string {
	for _, line := range more {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// AddCells adds one event or, if the item's text is a list, several.
func (r *reader) AddCells(cells [][]byte, record int) (err error) {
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
func (r *reader) AddFields(fields []schema.Field, record int) error {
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
func (r *reader) addList(fields []schema.Field, record int) error {
	items := schema.Field{Values: [][]byte{nil}}
	if r.layout.Item < r.layout.Width {
		items = fields[r.layout.Item]
		if len(items.Values) == 0 || len(items.Values) == 1 && r.isMissing(items.Values[0]) {
			r.summary.SkippedRows++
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
		r.watchForRepeats(fields, record)
	}
	return nil
}

// databaseNull is how Hive, MySQL and PostgreSQL write a missing value.
const databaseNull = `\N`

func (r *reader) isMissing(id []byte) bool {
	return len(id) == 0 || string(id) == databaseNull || r.options.Missing != nil && r.options.isMissing(string(id))
}

// addEvent adds one event, unless it is incomplete or filtered out.
func (r *reader) addEvent(cells [][]byte, record int) (err error) {
	l := r.layout
	event := row{user: l.Cell(cells, l.User), item: l.Cell(cells, l.Item), action: l.Cell(cells, l.Action), label: l.Cell(cells, l.Label), record: record}
	if r.isMissing(event.user) || r.isMissing(event.item) {
		r.summary.SkippedRows++
		return nil
	}
	for i, column := range l.Tested {
		if holds, err := r.conditions[i].holds(l.Cell(cells, column)); err != nil {
			return fmt.Errorf("Options.Where %q: %w", r.conditions[i].text, err)
		} else if !holds {
			r.summary.FilteredRows++
			return nil
		}
	}
	if r.options.Format == "" && schema.IsPrintedList(event.item) {
		return l.ErrMayBeList(event.item)
	}
	if r.guessing && string(event.action) == databaseNull {
		event.action = nil
	}
	if string(event.label) == databaseNull {
		event.label = nil
	}
	if l.Time != schema.Absent {
		text := l.Cell(cells, l.Time)
		if timeOfDay := l.Cell(cells, l.TimeOfDay); len(timeOfDay) > 0 {
			r.joined = append(append(append(r.joined[:0], text...), ' '), timeOfDay...)
			text = r.joined
		}
		if event.micros, err = r.times.Read(text, r.events, record); err != nil {
			return fmt.Errorf("column %s: %w", l.Name(l.Time), err)
		}
	}
	if l.Order != schema.Absent {
		if event.order, err = parseOrder(l.Cell(cells, l.Order)); err != nil {
			return fmt.Errorf("column %s: %w", l.Name(l.Order), err)
		}
	}
	r.kept = r.kept[:0]
	for _, column := range l.Kept {
		r.kept = append(r.kept, l.Cell(cells, column))
	}
	event.cells = r.kept
	return r.add(&event)
}
