package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxListBytes = 1 << 30

// readList returns the lines of a list of items, whatever ends them.
func readList(ctx context.Context, path string) ([]string, error) {
	text, err := readText(ctx, path, maxListBytes)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(text)), "\n")
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		bad := slices.IndexFunc(lines, func(line string) bool { return !utf8.ValidString(line) || strings.Contains(line, "\x00") })
		return nil, fmt.Errorf("%s: line %d is not UTF-8; save the file as UTF-8", path, bad+1)
	}
	return lines, nil
}

// allowList is the items of --allow. A nil one allows everything.
type allowList struct {
	ids []string
	has map[string]bool
}

func readAllowList(ctx context.Context, path string, known func(id string) bool, console *console) (*allowList, error) {
	lines, err := readList(ctx, path)
	if err != nil {
		return nil, err
	}
	list := &allowList{ids: []string{}, has: map[string]bool{}}
	unknown, firstUnknown := 0, ""
	for i, line := range lines {
		id := strings.TrimSpace(line)
		if !known(id) {
			id = spreadsheetCell(id)
		}
		switch {
		case id == "" || list.has[id]:
		case known(id):
			list.ids, list.has[id] = append(list.ids, id), true
		default:
			if err := refuseRow(path, id, known); err != nil {
				return nil, err
			}
			if unknown++; unknown == 1 {
				firstUnknown = fmt.Sprintf("line %d, %.80q", i+1, id)
			}
		}
	}
	switch {
	case unknown > 0 && len(list.ids) == 0:
		return nil, fmt.Errorf("%s: the model knows none of its ids (%s); the file must hold one id a line", path, firstUnknown)
	case unknown > 0:
		console.warn(fmt.Sprintf("%s: the model does not know %d of its ids, the first at %s", path, unknown, firstUnknown))
	case len(list.ids) == 0:
		console.warn(path + " is empty, so no item is allowed")
	}
	return list, nil
}

// refuseRow fails if an unknown id is really a table's row, which has a known id beside other cells.
func refuseRow(path, id string, known func(id string) bool) error {
	cells := strings.FieldsFunc(id, func(r rune) bool { return r == ',' || r == ';' || r == '\t' })
	if i := slices.IndexFunc(cells, func(cell string) bool { return known(spreadsheetCell(strings.TrimSpace(cell))) }); i >= 0 {
		return fmt.Errorf("%s: %.80q has other cells beside the item %.80q; the file must hold one id a line", path, id, cells[i])
	}
	return nil
}

// spreadsheetCell undoes what saving one column as CSV does to it.
func spreadsheetCell(line string) string {
	cell := strings.TrimRight(line, ",;\t ")
	if len(cell) >= 2 && cell[0] == '"' && cell[len(cell)-1] == '"' {
		cell = strings.ReplaceAll(cell[1:len(cell)-1], `""`, `"`)
	}
	return strings.TrimSpace(cell)
}

// narrow returns what both the list and a request's own list allow.
func (l *allowList) narrow(requested []string) []string {
	switch {
	case l == nil:
		return requested
	case requested == nil:
		return l.ids
	}
	return slices.DeleteFunc(requested, func(id string) bool { return !l.has[id] })
}

// readIDs returns the distinct ids of a file that has one a line. No path is no ids.
func readIDs(ctx context.Context, path string) (ids []string, err error) {
	if path == "" {
		return nil, nil
	}
	lines, err := readList(ctx, path)
	for _, line := range lines {
		if id := spreadsheetCell(strings.TrimSpace(line)); id != "" {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}
