package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// sampleLines bounds the search for a header under titles and comments.
const sampleLines = 64

// separators are in order of preference: a comma is the likeliest inside a cell.
var separators = []string{doubleColon, "\t", ";", "|", ","}

// layout says where a table's events are.
type layout struct {
	separator  string
	linesAbove int      // titles and the header
	header     [][]byte // nil if there is none
	width      int

	user, item, time, action, label int   // from 0, or absent
	tested                          []int // by each condition
}

func (l *layout) name(column int) string {
	if name := cell(l.header, column); len(name) > 0 {
		return excerpt(name)
	}
	return strconv.Itoa(column + 1)
}

func (l *layout) String() string {
	text := fmt.Sprintf("user %s, item %s", l.name(l.user), l.name(l.item))
	if l.action != absent {
		text += ", action " + l.name(l.action)
	}
	if l.label != absent {
		text += ", label " + l.name(l.label)
	}
	if l.time == absent {
		return text + ", no time (events are in file order)"
	}
	return text + ", time " + l.name(l.time)
}

func findLayout(sample [][]byte, roles roles) (*layout, error) {
	if bytes.IndexByte(sample[0], 0) >= 0 {
		return nil, errors.New("this is not text in UTF-8, or in UTF-16 with a byte-order mark")
	}
	table := namedTable(sample, roles)
	if table == nil {
		var err error
		if table, err = unnamedTable(sample, &roles); err != nil {
			return nil, err
		}
	}
	table.width = widthOf(table, sample)
	if err := roles.assign(table); err != nil {
		return nil, fmt.Errorf("line %d: %w", max(table.linesAbove, 1), err)
	}
	return table, nil
}

// widthOf is the most cells that a row may have. A row with more has a stray
// separator, which would shift its columns.
func widthOf(table *layout, sample [][]byte) int {
	slots := func(line []byte) int { return 1 + bytes.Count(line, []byte(table.separator)) }
	switch {
	case table.header == nil:
		return max(table.width, slots(sample[table.linesAbove]))
	case table.linesAbove == len(sample):
		return len(table.header)
	}
	// A last column may have no name, if the first row fills it.
	filled := len(splitLine(sample[table.linesAbove], table.separator))
	return max(len(table.header), min(filled, slots(sample[table.linesAbove-1])))
}

// namedTable finds the first line that names both the user and the item.
func namedTable(sample [][]byte, roles roles) *layout {
	for i, line := range sample {
		for _, separator := range separators {
			cells := splitLine(line, separator)
			if len(roles.user.matches(cells)) > 0 && len(roles.item.matches(cells)) > 0 {
				return &layout{separator: separator, linesAbove: i + 1, header: cells}
			}
		}
	}
	return nil
}

// unnamedTable goes by the shape of the rows. It serves columns that are given
// by position, and finds the header that an error should show.
func unnamedTable(sample [][]byte, roles *roles) (*layout, error) {
	first := sample[slices.IndexFunc(sample, func(line []byte) bool { return len(trim(line)) > 0 })]
	if trim(first)[0] == '{' {
		return nil, errors.New("this is JSON; give the log as CSV")
	}
	table := commonShape(sample)
	if table == nil {
		return nil, fmt.Errorf("no comma, semicolon, tab, | or :: separates the columns of %s", excerpt(first))
	}
	top := slices.IndexFunc(sample, func(line []byte) bool {
		return len(splitLine(line, table.separator)) >= table.width
	})
	cells := splitLine(sample[top], table.separator)
	if table.separator != doubleColon && !slices.ContainsFunc(cells, startsWithDigit) {
		table.header, table.linesAbove = cells, top+1
		return table, nil
	}
	// Above the first full row, only lines of a single cell are titles.
	table.linesAbove = slices.IndexFunc(sample, func(line []byte) bool { return len(splitLine(line, table.separator)) > 1 })
	if table.separator == doubleColon {
		roles.user.given, roles.item.given = cmp.Or(roles.user.given, "1"), cmp.Or(roles.item.given, "2")
		if table.width == 4 {
			roles.time.given = cmp.Or(roles.time.given, "4")
		}
	}
	if roles.user.given == "" || roles.item.given == "" || roles.time.given == "" && table.width > 2 {
		return nil, fmt.Errorf("line %d: no header was found above %s; give positions, such as --user 1 --item 2 --time %d (or --time none)",
			top+1, excerpt(sample[top]), max(table.width, 3))
	}
	return table, nil
}

// commonShape finds the separator and width that the most lines share.
func commonShape(sample [][]byte) *layout {
	var best *layout
	bestLines := 0
	for _, separator := range separators {
		linesOfWidth := map[int]int{}
		for _, line := range sample {
			width := len(splitLine(line, separator))
			if linesOfWidth[width]++; width > 1 && linesOfWidth[width] > bestLines {
				best, bestLines = &layout{separator: separator, width: width}, linesOfWidth[width]
			}
		}
	}
	return best
}

func splitLine(line []byte, separator string) [][]byte {
	row := rows{lines: newLinesOf(line), separator: []byte(separator)}
	cells, _ := row.next() // a line with an open quote is no header, and has no cells
	return cells
}

func startsWithDigit(cell []byte) bool { return len(cell) > 0 && isDigit(cell[0]) }

func isDigit(b byte) bool { return '0' <= b && b <= '9' }
