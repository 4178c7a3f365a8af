package catalogue

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/vocab"
)

// Merge returns the table of some items: an older table's values, which may be nil, under those that a listing gives.
// Unless features says otherwise, old columns keep their kinds, new ones have theirs inferred, and only a first listing chooses which are learnt.
func Merge(old *Table, oldItems *vocab.Vocabulary, l *Listing, features []string, items *vocab.Vocabulary) (*Table, error) {
	l = cmp.Or(l, &Listing{})
	table := &Table{rows: items.Len()}
	if old != nil {
		table = old.Pick(oldItems.FindAll(items.IDs), items.Len())
	}
	attributes := map[*Column]*Attribute{}
	for i, a := range l.Columns {
		c := table.Column(a.Name)
		if c == nil {
			c = &Column{Name: a.Name}
			table.Columns = append(table.Columns, c)
		}
		if attributes[c] = &l.Columns[i]; len(table.Columns) > MaxColumns {
			return nil, invalid.Errorf("the catalogue has more than the limit of %d columns; give a vector as one column of lists", MaxColumns)
		}
	}
	chosen, err := parseChoices(features, table.Names())
	if err != nil {
		return nil, err
	}
	rowOf := slices.Repeat([]int32{none}, items.Len())
	for row, item := range items.FindAll(l.IDs) {
		if item != none {
			rowOf[item] = int32(row)
		}
	}
	for i, c := range table.Columns {
		a := attributes[c]
		kind := cmp.Or(chosen.byKey[Key(c.Name)].kind, c.kindFor(a))
		if c, err = c.as(kind, items); err != nil {
			return nil, err
		}
		if a != nil {
			given, err := a.typed(*c, len(l.IDs), l.place)
			if err != nil {
				return nil, err
			}
			c = c.under(given, func(item int) int32 {
				if row := rowOf[item]; row != none && !at(a.Omitted, int(row)) {
					return row
				}
				return none
			})
		}
		if c.Learnt = chosen.learns(c.Name, c.Learnt || old == nil && c.isWorthLearning()); c.Learnt && c.Kind == Vector && c.Dim == 0 {
			return nil, invalid.Errorf("the catalogue's column %.80q has no vector to learn from", c.Name)
		}
		table.Columns[i] = c
	}
	return table, nil
}

// Names lists those of the columns.
func (t *Table) Names() (names []string) {
	for _, c := range t.All() {
		names = append(names, c.Name)
	}
	return names
}

// Doubts says which of a listing's columns are not numbers in a table only because of a few cells.
func (t *Table) Doubts(l *Listing) (notes []string) {
	for i := range l.Columns {
		if c := t.Column(l.Columns[i].Name); c.Kind == Category {
			if _, note := l.Columns[i].kind(l.place); note != "" {
				notes = append(notes, note)
			}
		}
	}
	return notes
}

// kindFor returns the kind that a column is to have with an attribute's values, which may be nil.
// One that is only for rules may have had too few values to show it: none, or a stock of only 0 and 1.
func (c *Column) kindFor(a *Attribute) Kind {
	if a == nil || c.Learnt {
		return c.Kind
	}
	isBlank := c.Kind == "" || c.Kind == Category && len(c.Values) == 0
	if isBlank || c.Kind == Boolean {
		if kind, _ := a.kind(func(int) string { return "" }); isBlank || kind == Number {
			return kind
		}
	}
	return c.Kind
}

// as returns a column in another kind.
func (c *Column) as(kind Kind, items *vocab.Vocabulary) (*Column, error) {
	if c.Kind == kind {
		return c, nil
	}
	place := func(item int) string { return fmt.Sprintf("the model's item %.80q", items.IDs[item]) }
	return c.attribute().typed(Column{Name: c.Name, Kind: kind, Learnt: c.Learnt}, items.Len(), place)
}

// under returns a column in which each item takes the value of its row in another of the same kind, if it has a row.
func (c *Column) under(given *Column, rowOf func(item int) int32) *Column {
	like := *given
	like.Values = nil
	merged, values := like.pick(nil, c.len()), dictionary{}
	var tags []string
	for item := range c.len() {
		from, row := c, item
		if listed := rowOf(item); listed != none {
			from, row = given, int(listed)
		}
		switch c.Kind {
		case Category:
			merged.codes[item] = values.code(merged, from.Text(row))
		case Tags:
			tags = tags[:0]
			for _, code := range from.tags[row] {
				tags = append(tags, from.Values[code])
			}
			merged.tags[item] = values.codes(merged, tags)
		case Text:
			merged.texts[item] = from.texts[row]
		case Vector:
			merged.vectors[item] = from.vectors[row]
		default:
			merged.numbers[item] = from.numbers[row]
		}
	}
	return merged
}
