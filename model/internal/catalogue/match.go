package catalogue

import (
	"fmt"
	"slices"
	"strings"

	"github.com/transducer/transducer/model/internal/invalid"
)

// CheckMatch refuses a listing that seems not to be about the known ids, which are a log's or a model's, as owner says.
// old is their table, if they have one.
func (l *Listing) CheckMatch(ids []string, owner string, old *Table) error {
	known := make(map[string]bool, len(ids)) // and whether it is listed
	for _, id := range ids {
		known[id] = false
	}
	var strangers []string
	for _, id := range l.IDs {
		if _, found := known[id]; found {
			known[id] = true
		} else {
			strangers = append(strangers, id)
		}
	}
	if len(strangers) == 0 {
		return nil
	}
	matched := len(l.IDs) - len(strangers)
	listed, other, count := respelt(strangers, ids, known)
	isChance := count <= 2 && count <= matched || 10*count <= min(len(strangers), len(known)-matched) ||
		strings.EqualFold(listed, other) && 20*count <= matched // some shops do have both 84997b and 84997B
	if !isChance {
		return invalid.Errorf("%d of the catalogue's ids are spelt otherwise than %s, such as %.80q for %.80q; a spreadsheet or a column of floats may have changed them", count, owner, listed, other)
	}
	isFew := 20*matched < min(len(known), 10*len(l.IDs))
	advice := l.betterColumn(known, matched)
	if !isFew || advice == "" && l.mayBeAllNew(old) {
		return nil
	}
	const examples = 3
	return invalid.Errorf("only %d of the catalogue's %d ids are among %s %d: it has %s, and they are like %s%s", matched, len(l.IDs), owner, len(known),
		ListNames(strangers[:min(len(strangers), examples)]), ListNames(ids[:min(len(ids), examples)]), advice)
}

// mayBeAllNew reports whether a listing is like one of new items: it describes them, and is much shorter than the table.
func (l *Listing) mayBeAllNew(old *Table) bool {
	const few = 20
	has := func(c *Column) bool {
		return slices.ContainsFunc(l.Columns, func(a Attribute) bool { return Key(a.Name) == Key(c.Name) })
	}
	lacks := func(c *Column) bool { return !has(c) }
	return old != nil && len(l.IDs) <= max(few, old.Len()/2) && (slices.ContainsFunc(old.Learnt(), has) || !slices.ContainsFunc(old.Columns, lacks))
}

// respelt counts the strangers that differ from an id which is not listed only by case, leading zeros or a ".0", and returns the first.
func respelt(strangers, ids []string, isListed map[string]bool) (stranger, id string, count int) {
	loose := func(id string) string { return strings.TrimLeft(strings.TrimSuffix(strings.ToLower(id), ".0"), "0") }
	unlisted := map[string]string{}
	for _, id := range ids {
		if !isListed[id] {
			unlisted[loose(id)] = id
		}
	}
	for _, listed := range slices.Backward(strangers) {
		if other, found := unlisted[loose(listed)]; found {
			stranger, id, count = listed, other, count+1
		}
	}
	return stranger, id, count
}

// betterColumn points to one that has the known ids, if there is one.
func (l *Listing) betterColumn(known map[string]bool, matched int) string {
	for _, a := range l.Columns {
		found := map[string]bool{}
		for _, cell := range a.Cells {
			if _, isKnown := known[cell]; isKnown {
				found[cell] = true
			}
		}
		if len(found) > matched && 2*len(found) > len(known) {
			return fmt.Sprintf("; the column %.80q has %d of them, so name it with Options.CatalogueItem", a.Name, len(found))
		}
	}
	return ""
}
