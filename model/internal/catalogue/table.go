// Package catalogue holds the attributes of a model's items, in typed columns.
package catalogue

import (
	"math"
	"slices"
	"strings"
	"unicode"
)

// Kind is what a column holds.
type Kind string

const (
	Category Kind = "category"
	Tags     Kind = "tags"
	Text     Kind = "text"
	Number   Kind = "number"
	Vector   Kind = "vector"
	Boolean  Kind = "boolean"
	Date     Kind = "date"
)

var kinds = []Kind{Category, Tags, Text, Number, Vector, Boolean, Date}

// MaxColumns is the most that a table has.
const MaxColumns = 1024

// Table has a row for each of a model's items. It never changes, and nil is a table without columns.
type Table struct {
	Columns []*Column
	rows    int
}

// Column is one attribute of every item.
type Column struct {
	Name      string   `json:"name"`
	Kind      Kind     `json:"kind"`
	Learnt    bool     `json:"learnt"`
	Dim       int      `json:"dim,omitempty"`       // of a Vector
	Separator string   `json:"separator,omitempty"` // between Tags that came as text
	Values    []string `json:"-"`                   // the distinct ones of a Category or of Tags

	// The kind's slice has an element for each row, and the others are nil.
	codes   []int32 // Category; none if missing
	tags    [][]int32
	texts   []string
	numbers []float64 // Number, Boolean and Date
	vectors [][]float32
}

const none = -1

// Len is the number of rows.
func (t *Table) Len() int {
	if t == nil {
		return 0
	}
	return t.rows
}

// All returns the columns.
func (t *Table) All() []*Column {
	if t == nil {
		return nil
	}
	return t.Columns
}

// Column returns the column of that name, whatever its case, spaces and punctuation, or nil.
func (t *Table) Column(name string) *Column {
	key := Key(name)
	if i := slices.IndexFunc(t.All(), func(c *Column) bool { return Key(c.Name) == key }); i >= 0 {
		return t.Columns[i]
	}
	return nil
}

// Key makes "In Stock", "in_stock" and "inStock" one name.
func Key(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// Learnt returns the columns that a network learns from.
func (t *Table) Learnt() []*Column {
	return slices.DeleteFunc(slices.Clone(t.All()), func(c *Column) bool { return !c.Learnt })
}

// Has reports whether a row has a value.
func (c *Column) Has(row int) bool {
	switch c.Kind {
	case Category, Tags:
		return len(c.Codes(row)) > 0
	case Text:
		return c.texts[row] != ""
	case Vector:
		return c.vectors[row] != nil
	}
	return !math.IsNaN(c.numbers[row])
}

// Filled counts the rows that have a value.
func (c *Column) Filled() (filled int) {
	for row := range c.len() {
		if c.Has(row) {
			filled++
		}
	}
	return filled
}

func (c *Column) len() int {
	return max(len(c.codes), len(c.tags), len(c.texts), len(c.numbers), len(c.vectors))
}

// Codes returns the places in Values of a row's Category, or of its Tags, which are distinct.
func (c *Column) Codes(row int) []int32 {
	switch {
	case c.Kind == Tags:
		return c.tags[row]
	case c.codes[row] == none:
		return nil
	}
	return c.codes[row : row+1 : row+1]
}

// Text returns a row's Text or Category, which is empty if it is missing.
func (c *Column) Text(row int) string {
	switch {
	case c.Kind == Text:
		return c.texts[row]
	case c.codes[row] == none:
		return ""
	}
	return c.Values[c.codes[row]]
}

// Number returns a row's Number, its Boolean as 0 or 1, or its Date in Unix seconds. It is NaN if that is missing.
func (c *Column) Number(row int) float64 { return c.numbers[row] }

// Vector returns a row's Dim finite numbers, or nil.
func (c *Column) Vector(row int) []float32 { return c.vectors[row] }

// Pick returns a table of so many rows. The first are those of sources, where −1 is none, and the others have no values.
func (t *Table) Pick(sources []int32, rows int) *Table {
	if t == nil {
		return nil
	}
	picked := &Table{rows: rows}
	for _, c := range t.Columns {
		picked.Columns = append(picked.Columns, c.pick(sources, rows))
	}
	return picked
}

func (c Column) pick(sources []int32, rows int) *Column {
	switch c.Kind {
	case Category:
		c.codes = pick(c.codes, sources, rows, none)
	case Tags:
		c.tags = pick(c.tags, sources, rows, nil)
	case Text:
		c.texts = pick(c.texts, sources, rows, "")
	case Vector:
		c.vectors = pick(c.vectors, sources, rows, nil)
	default:
		c.numbers = pick(c.numbers, sources, rows, math.NaN())
	}
	return &c
}

func pick[V any](values []V, sources []int32, rows int, missing V) []V {
	picked := make([]V, rows)
	for row := range picked {
		if picked[row] = missing; row < len(sources) && sources[row] != none {
			picked[row] = values[sources[row]]
		}
	}
	return picked
}
