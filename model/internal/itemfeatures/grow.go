package itemfeatures

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/catalogue"
)

// The table of features is bounded, and with it the cost of a step. Words stop joining first, which leaves room for later categories and tags.
const (
	mostWithWords = 1 << 16
	mostFeatures  = 1 << 17
)

// Grow returns the schema of a table's learnt columns, for a network that is trained on some of its items, or nil if those
// have no value in any. The features of the old schema keep their rows and weights, and its columns their knots and components.
//
// A category, a tag or a word joins if a trained item and any other item have it. One item's alone says no more than its id.
func (s *Schema) Grow(table *catalogue.Table, trained []int32) *Schema {
	old := cmp.Or(s, &Schema{})
	grown := &Schema{keys: slices.Clone(old.keys), rarity: slices.Clone(old.rarity), rows: map[int64]int32{}}
	maps.Copy(grown.rows, old.rows)
	for _, values := range table.Learnt() {
		if c, usable := old.columnFor(values, trained); usable {
			grown.columns = append(grown.columns, c)
		}
	}
	if grown.columns == nil {
		return nil
	}
	var offers []offer
	for _, r := range grown.readers(table) {
		offers = append(offers, grown.offersOf(&r, table.Len(), trained)...)
	}
	slices.SortFunc(offers, func(a, b offer) int {
		return cmp.Or(cmp.Compare(b.limit, a.limit), cmp.Compare(b.trained, a.trained), cmp.Compare(a.key, b.key))
	})
	for _, o := range offers {
		if _, known := grown.rows[o.key]; !known && len(grown.keys) < o.limit {
			grown.rows[o.key] = int32(len(grown.keys))
			grown.keys, grown.rarity = append(grown.keys, o.key), append(grown.rarity, o.rarity)
		}
	}
	return grown
}

// columnFor returns the schema's own column for some values, or else fits one if a trained item has any.
func (s *Schema) columnFor(values *catalogue.Column, trained []int32) (c column, usable bool) {
	if i := slices.IndexFunc(s.columns, func(c column) bool { return c.Name == values.Name && c.reads(values) }); i >= 0 {
		return s.columns[i], true
	}
	having := slices.DeleteFunc(slices.Clone(trained), func(item int32) bool { return !values.Has(int(item)) })
	switch c = (column{Name: values.Name, Kind: values.Kind}); {
	case len(having) == 0:
		return c, false
	case c.isNumeric():
		c.Knots = knotsOf(values, having)
	case c.Kind == catalogue.Vector:
		c.projection, c.Components = projectionOf(values, having)
	}
	return c, true
}

func (c *column) reads(values *catalogue.Column) bool {
	return values != nil && values.Kind == c.Kind && (c.Kind != catalogue.Vector || len(c.projection) == (1+c.Components)*values.Dim)
}

// offer is a feature that may join a schema.
type offer struct {
	key          int64
	limit        int // the size of a schema that is too full for it
	trained, all int // items that have it
	rarity       float32
}

func (s *Schema) offersOf(r *reader, items int, trained []int32) (offers []offer) {
	fixed := 1 + r.Components
	if r.isNumeric() {
		fixed += coarseSpans + 1 + len(r.Knots)
	}
	for number := range fixed {
		offers = append(offers, offer{key: r.numbered(number), limit: math.MaxInt, rarity: 1})
	}
	if !r.isDiscrete() {
		return offers
	}
	limit, places := mostFeatures, map[int64]int{}
	if r.Kind == catalogue.Text {
		limit = mostWithWords
	}
	for _, item := range trained {
		if !r.values.Has(int(item)) {
			continue
		}
		for _, t := range r.tokens(int(item)) {
			if _, known := s.rows[t.key]; known {
				continue
			}
			if places[t.key] == 0 {
				places[t.key], offers = len(offers), append(offers, offer{key: t.key, limit: limit})
			}
			offers[places[t.key]].trained++
		}
	}
	having := 0
	for item := 0; item < items && len(places) > 0; item++ {
		if !r.values.Has(item) {
			continue
		}
		having++
		for _, t := range r.tokens(item) {
			if place, offered := places[t.key]; offered {
				offers[place].all++
			}
		}
	}
	for i := fixed; i < len(offers); i++ {
		offers[i].rarity = float32(math.Log1p(float64(having) / float64(offers[i].all)))
	}
	return slices.DeleteFunc(offers, func(o offer) bool { return o.all == 1 })
}
