package dataset

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const absent = -1

// role is a purpose that a column can have.
type role struct {
	name  string // as in the flag, if it has one
	given string
	usual [][]string
}

type roles struct {
	user, item, time, action, label role
	tested                          []role // by each condition
	kept                            []role // for Options.Columns
}

func rolesOf(options Options, conditions []condition) roles {
	if options.Labels != "" {
		options.Label = ""
	}
	var tested, kept []role
	for _, name := range options.Columns {
		kept = append(kept, role{"", strings.TrimSpace(name), nil})
	}
	for _, c := range conditions {
		tested = append(tested, role{"where", c.column, nil})
	}
	return roles{
		tested: tested,
		kept:   kept,
		action: role{"action", strings.TrimSpace(options.Action), nil},
		user:   role{"user", strings.TrimSpace(options.User), usualUsers},
		item:   role{"item", strings.TrimSpace(options.Item), usualItems},
		time:   role{"time", strings.TrimSpace(options.Time), usualTimes},
		label:  role{"label", strings.TrimSpace(options.Label), nil},
	}
}

var ownerName = regexp.MustCompile(`^(user|customer|item|product)$`)

// innerName is the last part of a nested name: item for history.item. What lies
// in a user or an item, such as user.created_at, is not the event's time.
func (r role) innerName(name string) string {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 || r.name == "time" && ownerName.MatchString(plainName(name[:dot])) {
		return ""
	}
	return name[dot+1:]
}

func (r role) flag() string {
	if r.name == "" {
		return "the column"
	}
	return "--" + r.name
}

func findAll(wanted []role, table *layout) (columns []int, err error) {
	columns = make([]int, len(wanted))
	for i := 0; i < len(wanted) && err == nil; i++ {
		columns[i], err = wanted[i].find(table)
	}
	return columns, err
}

func (r role) isPosition() bool {
	_, err := strconv.Atoi(r.given)
	return err == nil
}

func columnsWhere(header [][]byte, matches func(name string) bool) []int {
	var columns []int
	for i, name := range header {
		if matches(string(name)) {
			columns = append(columns, i)
		}
	}
	return columns
}

// matches returns the columns whose names fit the role best.
func (r role) matches(header [][]byte) []int {
	groups := r.usual
	if r.given != "" {
		if r.isPosition() {
			return nil
		}
		if exact := columnsWhere(header, func(name string) bool { return name == r.given }); exact != nil {
			return exact
		}
		groups = [][]string{{plainName(r.given)}}
	}
	for _, part := range []func(string) string{strings.TrimSpace, r.innerName} {
		for _, names := range groups {
			isAmong := func(name string) bool {
				plain := plainName(part(name))
				return plain != "" && slices.Contains(names, plain)
			}
			if found := columnsWhere(header, isAmong); found != nil {
				return found
			}
		}
	}
	return nil
}

// find returns the role's column, or absent if none was given or recognised.
func (r role) find(table *layout) (int, error) {
	if position, err := strconv.Atoi(r.given); err == nil {
		if position < 1 || position > table.width {
			return 0, fmt.Errorf("%s %d: the columns are 1 to %d", r.flag(), position, table.width)
		}
		return position - 1, nil
	}
	switch found := r.matches(table.header); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1 && r.given != "":
		return 0, fmt.Errorf("%s %q could be column %d or column %d; give its position", r.flag(), r.given, found[0]+1, found[1]+1)
	case len(found) > 1:
		advice := ""
		if r.name == "time" {
			advice = fmt.Sprintf(", or join a date and a time of day with --time %d+%d", found[0]+1, found[1]+1)
		}
		return 0, fmt.Errorf("the %s could be column %d, %s, or column %d, %s; choose with --%s%s",
			r.name, found[0]+1, table.name(found[0]), found[1]+1, table.name(found[1]), r.name, advice)
	case r.given == "":
		return absent, nil
	case table.header == nil:
		return 0, fmt.Errorf("%s %q: the file has no header, so give a position from 1", r.flag(), r.given)
	}
	return 0, fmt.Errorf("%s %q: no such column among %s", r.flag(), r.given, listNames(table.header))
}

func (r roles) assign(table *layout) error {
	table.time, table.timeOfDay = absent, absent
	if date, timeOfDay, joined := strings.Cut(r.time.given, "+"); joined && r.time.matches(table.header) == nil {
		var err error
		r.time.given = strings.TrimSpace(date)
		if table.timeOfDay, err = (role{"time", strings.TrimSpace(timeOfDay), nil}).find(table); err != nil {
			return err
		}
	}
	taken := map[int]string{}
	for _, wanted := range []struct {
		role
		column   *int
		required bool
	}{{r.user, &table.user, true}, {r.item, &table.item, true}, {r.time, &table.time, false}} {
		if !wanted.required && wanted.given == noTimeColumn {
			continue
		}
		column, err := wanted.find(table)
		if err != nil {
			return err
		}
		if column == absent && wanted.required {
			advice := ""
			if table.separator != "" && table.width == 2 {
				advice = ", or give --header no if that line is an event"
			}
			return fmt.Errorf("no %s column was recognised among %s; name it with --%[1]s%[3]s", wanted.name, listNames(table.header), advice)
		}
		if other, isTaken := taken[column]; isTaken {
			return fmt.Errorf("column %s cannot be both the %s and the %s", table.name(column), other, wanted.name)
		}
		*wanted.column, taken[column] = column, wanted.name
	}
	if doubtful := slices.IndexFunc(table.header, possibleTime.Match); table.time == absent && r.time.given == "" && doubtful >= 0 {
		return table.mayBeTime(doubtful)
	}
	var err error
	if table.tested, err = findAll(r.tested, table); err != nil {
		return err
	}
	if table.kept, err = findAll(r.kept, table); err != nil {
		return err
	}
	if table.action, err = r.action.find(table); err != nil {
		return err
	}
	table.label, err = r.label.find(table)
	return err
}

func listNames(header [][]byte) string {
	const most = 40
	var names [][]byte
	for _, name := range header[:min(len(header), most)] {
		names = append(names, []byte(excerpt(name)))
	}
	if len(header) > most {
		names = append(names, []byte("..."))
	}
	return string(bytes.Join(names, []byte(", ")))
}
