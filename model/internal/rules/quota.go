package rules

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/model/internal/catalogue"
)

// Quota admits at most so many items of each value of a column, in the order in which they are offered.
// An item counts towards each of its tags, and one without a value is always admitted.
type Quota struct {
	column  *catalogue.Column
	classes *classes
	most    int
	counts  map[int32]int // by tag, or by class
}

// Quota starts one on a column.
func (r *Rules) Quota(name string, most int) (*Quota, error) {
	switch c := r.table.Column(name); {
	case c == nil:
		return nil, fmt.Errorf("there is no column %.80q; %s", name, r.listColumns())
	case c.Kind == catalogue.Vector:
		return nil, fmt.Errorf("the column %.80q holds vectors, which do not put items in groups", c.Name)
	default:
		return &Quota{c, r.classes[c](), most, map[int32]int{}}, nil
	}
}

func (q *Quota) groups(item int32) []int32 {
	switch {
	case q.column.Kind == catalogue.Tags:
		return q.column.Codes(int(item))
	case !q.column.Has(int(item)):
		return nil
	}
	return q.classes.of[item:][:1]
}

func (q *Quota) hasRoom(item int32) bool {
	return !slices.ContainsFunc(q.groups(item), func(group int32) bool { return q.counts[group] == q.most })
}

// Admit counts an item, unless one of its groups is full.
func (q *Quota) Admit(item int32) bool {
	if !q.hasRoom(item) {
		return false
	}
	for _, group := range q.groups(item) {
		q.counts[group]++
	}
	return true
}

// Open returns the items that could still be admitted.
func (q *Quota) Open() Set {
	open := slices.Repeat([]bool{true}, len(q.classes.firsts))
	if q.column.Kind == catalogue.Tags {
		full := make([]bool, len(q.column.Values))
		for tag, count := range q.counts {
			full[tag] = count == q.most
		}
		for class, item := range q.classes.firsts {
			open[class] = !slices.ContainsFunc(q.groups(item), func(tag int32) bool { return full[tag] })
		}
	} else {
		for class, count := range q.counts {
			open[class] = count < q.most
		}
	}
	return expand(q.classes.of, open)
}
