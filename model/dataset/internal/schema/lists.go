package schema

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/transducer/transducer/model/dataset/internal/scan"
)

var (
	wordStart   = regexp.MustCompile(`([a-z])([A-Z])`)
	listName    = regexp.MustCompile(`(?i)^sequence[_ -]|[_ .-](list|sequence|seq)(:|$)|^(item[_ -]?ids|items|history|sequence|timestamps|times|ratings|actions)$`)
	historyName = regexp.MustCompile(`(?i)hist|seq|^the rest$`)
	basketName  = regexp.MustCompile(`(?i)basket|cart|^(items|item_?ids|products)(\.|$)`)

	// plainList holds numbers or strings, so its brackets are no part of an id.
	plainList     = regexp.MustCompile(`(?s)^\[\s*(-?\d[\d\s,.]*|['"].*['"]|np\..*|\{.*\})?\s*\]$`)
	joinedNumbers = regexp.MustCompile(`^\d+([,;| ] ?\d+)*$`)
	groupedNumber = regexp.MustCompile(`^\d{1,3}([, ]\d{3})*$|^\d+,\d\d?$`)
)

// isListName says whether a column holds a list in each cell, as Meta's sequence_item_ids does. A playlist is one item.
func isListName(name []byte) bool {
	return listName.Match(wordStart.ReplaceAll(name, []byte("${1}_$2")))
}

// IsPrintedList finds a list of several values in a column of single ids.
func IsPrintedList(id []byte) bool {
	return id[0] == '[' && id[len(id)-1] == ']' && (bytes.ContainsRune(id, ',') && bytes.Count(id, []byte("]")) == 1 || bytes.ContainsAny(id, ", ") && plainList.Match(id))
}

// MayHoldBaskets reports whether a row's list of items may be one purchase, which a user could make again, and not a history.
func (l *Layout) MayHoldBaskets() bool {
	name := l.names[l.Item]
	return !historyName.Match(name) && (l.Time != Absent || basketName.Match(name))
}

// findTextLists goes by a column's name, or by the brackets around all of its first values.
func (l *Layout) findTextLists(format string) error {
	isList := func(column int) bool {
		return column < l.Width && (isListName(l.names[column]) || l.holdsLists(column))
	}
	if isList(l.Item) {
		l.TextLists = slices.DeleteFunc(l.Used(), func(column int) bool { return column == l.User || !isList(column) })
		return nil
	}
	values := l.filled(l.Item)
	if format != "" || !all(values, joinedNumbers.Match) || all(values, groupedNumber.Match) || !lengthsVary(values) {
		return nil
	}
	return l.ErrMayBeList(slices.MaxFunc(values, func(a, b []byte) int { return cmp.Compare(len(a), len(b)) }))
}

// ErrMayBeList says that an item could be one id or several.
func (l *Layout) ErrMayBeList(item []byte) error {
	return fmt.Errorf("the item %s in column %s could be one id or a list; if the column holds lists, end its name with _list, and if not, name the file's format, as in Options.Format=table",
		scan.Excerpt(item), l.Name(l.Item))
}

func (l *Layout) holdsLists(column int) bool {
	values := l.filled(column)
	_, first := scan.Brackets(scan.Cell(values, 0))
	if first == 0 || !all(values, func(value []byte) bool { _, opening := scan.Brackets(value); return opening == first }) {
		return false
	}
	square := first == '['
	// One id may be in brackets too: a title, a GUID, or a key of two parts.
	return square && all(values, plainList.Match) || lengthsVary(values) ||
		square && slices.ContainsFunc(values, func(value []byte) bool { return bytes.ContainsAny(value, ",(") })
}

func lengthsVary(lists [][]byte) bool {
	lengths := map[int]bool{}
	for _, list := range lists {
		elements, _ := scan.SplitList(nil, list)
		lengths[len(elements)] = true
	}
	return len(lengths) > 1
}
