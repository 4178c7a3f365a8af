package schema

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Role is a purpose that a column can have.
type Role struct {
	Given  string // a name, a position from 1, or nothing
	option string // the field of Options that gives it
	usual  [][]string
}

// Roles are all that a log is read for.
type Roles struct {
	User, Item, Time, Action, Label, Order Role
	Tested                                 []Role // by each condition
	Kept                                   []Role // for Options.Columns
	GuessAction                            bool   // whether a column with a usual name is the action
}

// NewRole makes the role that an option of that name gives.
func NewRole(option, given string) Role {
	return Role{strings.TrimSpace(given), option, usualNames[option]}
}

func (r Role) optionName() string { return "Options." + r.option }

func (r Role) noun() string { return strings.ToLower(strings.TrimPrefix(r.option, "Catalogue")) }

// IsPosition reports whether the column was given by its position.
func (r Role) IsPosition() bool {
	_, err := strconv.Atoi(r.Given)
	return err == nil
}

// IsIn reports whether one of the names fits the role.
func (r Role) IsIn(names [][]byte) bool { return r.matches(names) != nil }

// IsPartition reports whether a folder above the file fits the role.
func (o Options) IsPartition(role Role) bool {
	return slices.ContainsFunc(o.Partitions, func(partition Partition) bool { return role.IsIn([][]byte{[]byte(partition.Key)}) })
}

var ownerName = regexp.MustCompile(`^(user|customer|item|product)$`)

// innerName is the last part of a nested name: item for history.item. What lies
// in a user or an item, such as user.created_at, is not the event's time.
func (r Role) innerName(name string) string {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 || r.option == "Time" && ownerName.MatchString(plainName(name[:dot])) {
		return ""
	}
	return name[dot+1:]
}

func columnsWhere(names [][]byte, matches func(name string) bool) []int {
	var columns []int
	for i, name := range names {
		if matches(string(name)) {
			columns = append(columns, i)
		}
	}
	return columns
}

// matches returns the columns whose names fit the role best.
func (r Role) matches(names [][]byte) []int {
	groups := r.usual
	if r.Given != "" {
		if r.IsPosition() {
			return nil
		}
		if exact := columnsWhere(names, func(name string) bool { return name == r.Given }); exact != nil {
			return exact
		}
		groups = [][]string{{plainName(r.Given)}}
	}
	for _, part := range []func(string) string{strings.TrimSpace, r.innerName} {
		for _, group := range groups {
			isAmong := func(name string) bool {
				plain := plainName(part(name))
				return plain != "" && slices.Contains(group, plain)
			}
			if found := columnsWhere(names, isAmong); found != nil {
				return found
			}
		}
	}
	return nil
}

// Find returns the role's column, or Absent if none was given or recognised.
func (r Role) Find(l *Layout) (int, error) {
	if position, err := strconv.Atoi(r.Given); err == nil {
		if position < 1 || position > len(l.names) {
			return 0, fmt.Errorf("%s=%d: the columns are 1 to %d", r.optionName(), position, len(l.names))
		}
		return position - 1, nil
	}
	switch found := r.matches(l.names); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1 && r.Given != "":
		return 0, fmt.Errorf("%s %q could be column %d or column %d; give its position", r.optionName(), r.Given, found[0]+1, found[1]+1)
	case len(found) > 1:
		return 0, r.errEither(l, found[0], found[1])
	case r.Given == "":
		return Absent, nil
	case !l.HasHeader:
		return 0, fmt.Errorf("%s %q: the file has no header, so give a position from 1", r.optionName(), r.Given)
	}
	return 0, fmt.Errorf("%s %q: no such column among %s", r.optionName(), r.Given, l.ListNames())
}

func (r Role) errEither(l *Layout, first, second int) error {
	return fmt.Errorf("the %s could be column %d, %s, or column %d, %s; choose with Options.%s",
		r.noun(), first+1, l.Name(first), second+1, l.Name(second), r.option)
}

func findAll(roles []Role, l *Layout) (columns []int, err error) {
	columns = make([]int, len(roles))
	for i := 0; i < len(roles) && err == nil; i++ {
		columns[i], err = roles[i].Find(l)
	}
	return columns, err
}

// ErrNoColumn says that no column has a usual name for the user or the item.
var ErrNoColumn = errors.New("column was recognised")

// Assign finds the column of each role.
func (o Options) Assign(l *Layout) (err error) {
	if o.OfItems {
		return o.assignItems(l)
	}
	for _, wanted := range []struct {
		Role
		column   *int
		required bool
	}{{o.User, &l.User, true}, {o.Item, &l.Item, true}, {o.Action, &l.Action, false}, {o.Label, &l.Label, false}, {o.Order, &l.Order, false}} {
		if *wanted.column, err = wanted.Find(l); err != nil {
			return err
		} else if *wanted.column == Absent && wanted.required {
			return fmt.Errorf("no %s %w among %s; name it with Options.%s", wanted.noun(), ErrNoColumn, l.ListNames(), wanted.option)
		}
	}
	if l.Tested, err = findAll(o.Tested, l); err != nil {
		return err
	}
	if l.Kept, err = findAll(o.Kept, l); err != nil {
		return err
	}
	if l.User == l.Item {
		return fmt.Errorf("column %s cannot be both the user and the item", l.Name(l.User))
	}
	if err := l.assignTime(o.Time); err != nil {
		return err
	}
	if other, taken := map[int]string{l.User: "user", l.Item: "item"}[l.Time]; taken {
		return fmt.Errorf("column %s cannot be both the %s and the time", l.Name(l.Time), other)
	}
	if o.GuessAction {
		l.guessAction()
	}
	return l.findTextLists(o.Format)
}

// guessAction takes the first of the usual names that one column has, and that has no other role.
func (l *Layout) guessAction() {
	for _, name := range usualActions {
		found := columnsWhere(l.names, func(text string) bool { return plainName(text) == name })
		if len(found) == 1 && !slices.Contains([]int{l.User, l.Item, l.Time, l.TimeOfDay, l.Label, l.Order}, found[0]) {
			l.Action = found[0]
			return
		}
	}
}
