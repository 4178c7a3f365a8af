// Package itemfeatures turns an item's attributes into a bag of weighted features, whose rows the item encoder adds to the item's own:
//
//	a category, a tag, a word    one feature each, weighted by how rare it is
//	a number or a date           the knots on either side of it, at two resolutions
//	a vector                     its principal components
//
// Each column that an item has a value in gives a part of about length 1.
package itemfeatures

import (
	"math"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/catalogue"
)

// Schema says which features a model has, and how attributes become them. It never changes. The nil Schema has none.
type Schema struct {
	columns []column
	keys    []int64   // of each feature: a hash of its column's name and its own
	rarity  []float32 // of each: its inverse document frequency when it joined
	rows    map[int64]int32
}

// column is what a model has fixed about one column of its catalogue.
type column struct {
	Name       string         `json:"name"`
	Kind       catalogue.Kind `json:"kind"`
	Knots      []float64      `json:"knots,omitempty"`      // of a number or a date, rising
	Components int            `json:"components,omitempty"` // of a vector
	projection []float32      // its mean, and then a row for each component
}

// Len is the number of features.
func (s *Schema) Len() int {
	if s == nil {
		return 0
	}
	return len(s.keys)
}

// Columns lists those that are read, each as its name and its kind.
func (s *Schema) Columns() (names []string) {
	if s == nil {
		return nil
	}
	for _, c := range s.columns {
		names = append(names, c.Name+":"+string(c.Kind))
	}
	return names
}

// Fits reports whether a table has the schema's columns, each of the kind that it had.
func (s *Schema) Fits(table *catalogue.Table) bool {
	return s == nil || !slices.ContainsFunc(s.columns, func(c column) bool { return !c.reads(table.Column(c.Name)) })
}

// Describes reports whether an item's bag holds anything.
func (s *Schema) Describes(table *catalogue.Table, item int) bool {
	return s != nil && item < table.Len() && slices.ContainsFunc(table.Columns, func(values *catalogue.Column) bool {
		return values.Has(item) && slices.ContainsFunc(s.columns, func(c column) bool { return c.Name == values.Name })
	})
}

// Cost is roughly how long an item's bag takes one core.
func (s *Schema) Cost() (cost time.Duration) {
	for _, c := range s.columns {
		cost += time.Microsecond + time.Duration(len(c.projection))
	}
	return cost
}

// Bags returns those of some items of a table.
func (s *Schema) Bags(table *catalogue.Table, items []int32) layers.Bags {
	bags, readers := layers.Bags{Offsets: make([]int32, 1, len(items)+1)}, s.readers(table)
	for _, item := range items {
		first, parts := len(bags.Features), 0
		for i := range readers {
			if r := &readers[i]; item >= 0 && r.values.Has(int(item)) {
				s.appendPart(&bags, r, int(item))
				parts++
			}
		}
		scale(bags.Weights[first:], 1/math.Sqrt(float64(parts)))
		bags.Offsets = append(bags.Offsets, int32(len(bags.Features)))
	}
	return bags
}

// appendPart adds the features of one value. All that the schema lacks are the column's one other feature.
func (s *Schema) appendPart(bags *layers.Bags, r *reader, item int) {
	first, tokens := len(bags.Features), r.tokens(item)
	add := func(t token) bool {
		row, known := s.rows[t.key]
		if known && t.weight != 0 {
			bags.Features, bags.Weights = append(bags.Features, row), append(bags.Weights, t.weight*s.rarity[row])
		}
		return known
	}
	hasOther := len(tokens) == 0
	for _, t := range tokens {
		hasOther = !add(t) || hasOther
	}
	if hasOther {
		add(token{r.numbered(otherFeature), 1})
	}
	if !r.isDiscrete() {
		return
	}
	var squares float64
	for _, weight := range bags.Weights[first:] {
		squares += float64(weight) * float64(weight)
	}
	scale(bags.Weights[first:], 1/math.Sqrt(squares))
}

func scale(values []float32, factor float64) {
	for i := range values {
		values[i] *= float32(factor)
	}
}

// hash is FNV-1a of a text, from a seed. Files hold its results, so it never changes.
func hash(seed uint64, text string) uint64 {
	for i := range len(text) {
		seed = (seed ^ uint64(text[i])) * 0x100000001B3
	}
	return keyed.Mix(seed)
}
