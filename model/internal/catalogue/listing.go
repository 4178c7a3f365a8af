package catalogue

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/transducer/transducer/model/internal/invalid"
)

// Listing is a table of items as a file gives it, before its columns have kinds.
type Listing struct {
	IDs     []string
	Columns []Attribute
	Place   func(row int) string // names a row in a message; by default, by its number
}

// Attribute is a column of a listing, with the fields of dataset.Attribute.
type Attribute struct {
	Name    string
	Cells   []string
	Lists   [][]string
	Vectors [][]float32
	Omitted []bool
}

// Of makes a listing of cells. The first column has the ids.
func Of(header []string, rows ...[]string) (*Listing, error) {
	l := &Listing{}
	for _, name := range header[1:] {
		l.Columns = append(l.Columns, Attribute{Name: name})
	}
	for _, cells := range rows {
		l.IDs = append(l.IDs, cells[0])
		for i, cell := range cells[1:] {
			l.Columns[i].Cells = append(l.Columns[i].Cells, cell)
		}
	}
	return l, l.Check()
}

func (l *Listing) place(row int) string {
	if l.Place == nil {
		return fmt.Sprint("row ", row+1)
	}
	return l.Place(row)
}

// Check refuses a listing whose ids or names are empty or repeated.
func (l *Listing) Check() error {
	if len(l.IDs) == 0 {
		return invalid.Errorf("the catalogue lists no items")
	}
	rows := make(map[string]int32, len(l.IDs))
	for row, id := range l.IDs {
		if id == "" {
			return invalid.Errorf("%s: the item's id is empty", l.place(row))
		}
		if first, repeated := rows[id]; repeated {
			return invalid.Errorf("%s: the item %.80q is listed twice, first at %s", l.place(row), id, l.place(int(first)))
		}
		rows[id] = int32(row)
	}
	names := map[string]string{}
	for _, a := range l.Columns {
		key := Key(a.Name)
		switch other, repeated := names[key]; {
		case key == "":
			return invalid.Errorf("the catalogue's column %.80q needs a letter or a digit in its name", a.Name)
		case repeated:
			return invalid.Errorf("the catalogue's columns %.80q and %.80q have the same name; rename one", other, a.Name)
		case max(len(a.Cells), len(a.Lists), len(a.Vectors), len(a.Omitted)) > len(l.IDs):
			return invalid.Errorf("the catalogue's column %.80q has more rows than its %d items", a.Name, len(l.IDs))
		}
		names[key] = a.Name
	}
	return nil
}

// Titles returns each row's display name, or nil if the listing lacks the column of those. An older table's, if it has one, stays that column.
func (l *Listing) Titles(old *Table) []string {
	names := old.Names()
	for _, a := range l.Columns {
		names = append(names, a.Name)
	}
	key := "label"
	if i := slices.IndexFunc(names, func(name string) bool { return titleName.MatchString(Key(name)) }); i >= 0 {
		key = Key(names[i])
	}
	i := slices.IndexFunc(l.Columns, func(a Attribute) bool { return Key(a.Name) == key })
	if i < 0 {
		return nil
	}
	titles := make([]string, len(l.IDs))
	for row := range titles {
		titles[row] = l.Columns[i].text(row)
	}
	return titles
}

// Digest tells one listing from another.
func (l *Listing) Digest() string {
	hash, record := sha256.New(), []byte{}
	for _, a := range l.Columns {
		record = append(append(record, a.Name...), 0)
	}
	for row, id := range l.IDs {
		record = append(append(record, id...), 0)
		for _, a := range l.Columns {
			record = append(append(append(record, at(a.Cells, row)...), strings.Join(at(a.Lists, row), "\x01")...), 0)
			for _, value := range at(a.Vectors, row) {
				record = binary.LittleEndian.AppendUint32(record, math.Float32bits(value))
			}
		}
		hash.Write(record)
		record = record[:0]
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}

// at reads a slice that may end before the last row.
func at[V any](values []V, row int) (value V) {
	if row < len(values) {
		return values[row]
	}
	return value
}

// cell returns a row's single value. What databases write for a missing one is empty.
func (a *Attribute) cell(row int) string {
	switch cell := strings.TrimSpace(at(a.Cells, row)); cell {
	case `\N`, "NULL", "null", "<NA>", "#N/A":
		return ""
	default:
		return cell
	}
}

func (a *Attribute) isList(row int) bool {
	return len(at(a.Lists, row)) > 0 || len(at(a.Vectors, row)) > 0
}

// list returns the elements of a row that is a list.
func (a *Attribute) list(row int) []string {
	elements := slices.Clip(at(a.Lists, row))
	for _, value := range at(a.Vectors, row) {
		elements = append(elements, strconv.FormatFloat(float64(value), 'f', -1, 32))
	}
	return elements
}

// text returns a row's value, with a list's elements joined.
func (a *Attribute) text(row int) string {
	if a.isList(row) {
		return strings.Join(a.list(row), ", ")
	}
	return a.cell(row)
}

// attribute is the reverse of typing a column, for one whose kind is to change.
func (c *Column) attribute() *Attribute {
	a := &Attribute{Name: c.Name, Cells: make([]string, c.len()), Vectors: c.vectors, Lists: make([][]string, len(c.tags))}
	for row := range a.Cells {
		switch {
		case !c.Has(row) || c.Kind == Vector:
		case c.Kind == Tags:
			for _, code := range c.tags[row] {
				a.Lists[row] = append(a.Lists[row], c.Values[code])
			}
		case c.Kind == Category || c.Kind == Text:
			a.Cells[row] = c.Text(row)
		case c.Kind == Date:
			a.Cells[row] = time.Unix(int64(c.numbers[row]), 0).UTC().Format(time.RFC3339)
		default:
			a.Cells[row] = strconv.FormatFloat(c.numbers[row], 'f', -1, 64)
		}
	}
	return a
}
