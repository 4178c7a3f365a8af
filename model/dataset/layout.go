package dataset

import (
	"fmt"
	"slices"
	"strconv"
)

// layout says where a file's events are.
type layout struct {
	header [][]byte // nil if there is none
	width  int

	user, item, time, action, label int   // from 0, or absent
	timeOfDay                       int   // if the time's column has only the date
	tested                          []int // by each condition
	kept                            []int // for Options.Columns

	// Of a table:
	separator  string
	linesAbove int // titles and the header
}

func (l *layout) name(column int) string {
	if name := cell(l.header, column); len(name) > 0 {
		return excerpt(name)
	}
	return strconv.Itoa(column + 1)
}

// mayBeTime is an error, since taking file order for time order would spoil a model without a sign.
func (l *layout) mayBeTime(column int) error {
	return fmt.Errorf("column %s may be the time of the event; say so with --time %[1]s, or give --time none", l.name(column))
}

// used lists the columns that are read.
func (l *layout) used() []int {
	columns := slices.Concat([]int{l.user, l.item, l.time, l.timeOfDay, l.action, l.label}, l.tested, l.kept)
	slices.Sort(columns)
	return slices.DeleteFunc(slices.Compact(columns), func(column int) bool { return column == absent })
}

func (l *layout) String() string {
	text := fmt.Sprintf("user %s, item %s", l.name(l.user), l.name(l.item))
	if l.separator != "" && isListName(cell(l.header, l.item)) {
		text += " (lists)"
	}
	if l.action != absent {
		text += ", action " + l.name(l.action)
	}
	if l.label != absent {
		text += ", label " + l.name(l.label)
	}
	if l.time == absent {
		return text + ", no time (events are in file order)"
	}
	text += ", time " + l.name(l.time)
	if l.timeOfDay != absent {
		text += " and " + l.name(l.timeOfDay)
	}
	return text
}

// layoutOf finds the roles among the names of a file that has its own structure.
func layoutOf(names [][]byte, roles roles) (*layout, error) {
	l := &layout{header: names, width: len(names)}
	return l, roles.assign(l)
}

func cell(cells [][]byte, column int) []byte {
	if column == absent || column >= len(cells) {
		return nil
	}
	return cells[column]
}
