package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// itemReader turns the records of any format into a catalogue's rows. It is a [schema.Sink].
type itemReader struct {
	Catalogue
	options Options

	// Of the file being read:
	path    string
	layout  *schema.Layout
	sources []int // the file's column for each of the catalogue's, or schema.Absent

	fields []schema.Field
	list   [][]byte
}

// Start begins a file, or goes on with more columns. Those of one name are one, unless they are in one file.
func (r *itemReader) Start(layout *schema.Layout) {
	r.layout, r.sources, r.fields = layout, slices.Repeat([]int{schema.Absent}, len(r.Columns)), make([]schema.Field, layout.Width)
	r.files = append(r.files, catalogueFile{r.path + ": " + layout.Record, len(r.Items)})
	for _, source := range layout.Kept {
		name := schema.WithoutType(layout.RawName(source))
		if i := slices.IndexFunc(r.Columns, func(a Attribute) bool { return strings.EqualFold(a.Name, name) }); i >= 0 && r.sources[i] == schema.Absent {
			r.sources[i] = source
		} else {
			r.Columns, r.sources = append(r.Columns, Attribute{Name: name, Omitted: slices.Repeat([]bool{true}, len(r.Items))}), append(r.sources, source)
		}
	}
}

// AddCells adds a row of a table.
func (r *itemReader) AddCells(cells [][]byte, record int) error {
	for column := range r.fields {
		r.fields[column].Values = append(r.fields[column].Values[:0], scan.Cell(cells, column))
	}
	return r.AddFields(r.fields, record)
}

// AddFields adds a row. A field without values is omitted.
func (r *itemReader) AddFields(fields []schema.Field, record int) error {
	field := func(column int) schema.Field {
		if column >= r.layout.Width {
			return schema.Field{Values: [][]byte{r.layout.Cell(nil, column)}}
		} else if column == schema.Absent {
			return schema.Field{}
		}
		return fields[column]
	}
	id, row := field(r.layout.Item), len(r.Items)
	if err := checkID(scan.Cell(id.Values, 0)); err != nil {
		return fmt.Errorf("the item %w", err)
	} else if id.IsList {
		return errors.New("the item is a list, and a row describes one item")
	}
	r.Items, r.records = append(r.Items, string(scan.Cell(id.Values, 0))), append(r.records, record)
	for i, source := range r.sources {
		if err := r.set(&r.Columns[i], row, field(source)); err != nil {
			return fmt.Errorf("column %s: %w", r.layout.Name(source), err)
		}
	}
	return nil
}

func (r *itemReader) set(a *Attribute, row int, f schema.Field) (err error) {
	if len(f.Values) == 0 {
		a.Omitted = setAt(a.Omitted, row, true)
		return nil
	}
	if i := slices.IndexFunc(f.Values, func(value []byte) bool { return !utf8.Valid(value) }); i >= 0 {
		return fmt.Errorf("%s is not UTF-8; save the file as UTF-8", scan.Excerpt(f.Values[i]))
	}
	if cell := f.Values[0]; !f.IsList && r.layout.Label == schema.Absent && isPrintedList(cell, a.Name) {
		if r.list, err = scan.SplitList(r.list[:0], cell); err == nil {
			f = schema.Field{Values: r.list, IsList: true}
		} else if bytes.Contains(cell, []byte("...")) && !bytes.ContainsAny(cell, `'"`) {
			return err
		}
	}
	switch first := scan.Cell(f.Values, 0); {
	case len(f.Values) <= 1 && (len(first) == 0 || r.options.Missing != nil && r.options.isMissing(string(first))):
	case !f.IsList:
		a.Cells = setAt(a.Cells, row, string(first))
	default:
		if vector := fractionsOf(f.Values); vector != nil {
			a.Vectors = setAt(a.Vectors, row, vector)
			return nil
		}
		list := make([]string, len(f.Values))
		for i, value := range f.Values {
			list[i] = string(value)
		}
		a.Lists = setAt(a.Lists, row, list)
	}
	return nil
}

func setAt[V any](values []V, row int, value V) []V {
	return append(append(values, make([]V, row-len(values))...), value)
}

// isPrintedList leaves out a title in brackets, such as [REC], and a remark such as (none).
func isPrintedList(cell []byte, column string) bool {
	inside, opening := scan.Brackets(cell)
	if opening == 0 || len(inside) == 0 {
		return opening != 0
	}
	return opening != '(' && !schema.IsLabelName(column) || inside[0] == '\'' || inside[0] == '"'
}

// fractionsOf returns a list of numbers that are not all whole, which takes far less memory than its text, or else nil.
func fractionsOf(values [][]byte) []float32 {
	if !slices.ContainsFunc(values, func(value []byte) bool { return bytes.ContainsAny(value, ".eE") && scan.HasDigit(value) }) {
		return nil
	}
	vector := make([]float32, len(values))
	for i, text := range values {
		value, err := strconv.ParseFloat(string(text), 32)
		if vector[i] = float32(value); err != nil {
			return nil
		}
	}
	return vector
}

// isSpeltDate leaves out numbers, which only a column's name shows to be times.
func isSpeltDate(cell []byte, prober *timeparse.Prober) bool {
	return len(bytes.Trim(cell, "0123456789")) > 1 && len(cell) >= len("1/1/24") && prober.Probe(cell).Kind.IsTime()
}

func spellDate(micros int64) string {
	return strings.TrimSuffix(time.UnixMicro(micros).UTC().Format(time.RFC3339), "T00:00:00Z")
}
