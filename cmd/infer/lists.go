package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/transducer/transducer/model"
)

const maxListBytes = 1 << 30

// readList returns the lines of a list of items, whatever ends them.
func readList(path string) ([]string, error) {
	text, err := readText(path, maxListBytes)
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

func readAllowList(path string, known func(id string) bool, console *console) (*allowList, error) {
	lines, err := readList(path)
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

var (
	rowHeading = regexp.MustCompile(`(?i)(^|[,;\t|])[ "]*row[ "]*([,;\t|]|$)`)
	headings   = map[string]string{"row": "row", "item": "item", "item_id": "item", "id": "item", "label": "label", "name": "label", "title": "label"}
)

// readItemMap reads a table with the columns row, item and perhaps label. The
// header is required: ids are often numbers too, and could pass for rows.
func readItemMap(path string) ([]model.ImportedItem, error) {
	lines, err := readList(path)
	if err != nil {
		return nil, err
	}
	top := slices.IndexFunc(lines, rowHeading.MatchString)
	if top < 0 || !strings.ContainsAny(lines[top], ",;\t|") {
		return nil, fmt.Errorf("%s needs the header row,item or row,item,label", path)
	}
	// Empty lines in place of the titles keep the reader's line numbers true.
	table := csv.NewReader(strings.NewReader(strings.Repeat("\n", top) + strings.Join(lines[top:], "\n")))
	table.Comma = rune(lines[top][strings.IndexAny(lines[top], ",;\t|")])
	table.FieldsPerRecord, table.TrimLeadingSpace = -1, table.Comma != '\t'
	items, err := readItemRows(table)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return items, nil
}

func readItemRows(table *csv.Reader) ([]model.ImportedItem, error) {
	header, err := table.Read()
	if err != nil {
		return nil, err
	}
	columns := map[string]int{}
	for i, name := range header {
		if heading, ok := headings[strings.ToLower(strings.TrimSpace(name))]; ok {
			if other, taken := columns[heading]; taken {
				return nil, fmt.Errorf("both %q and %q could be the %s column; rename one", header[other], name, heading)
			}
			columns[heading] = i
		}
	}
	if _, ok := columns["item"]; !ok {
		return nil, errors.New("the header has no column named item")
	}
	var items []model.ImportedItem
	for {
		cells, err := table.Read()
		if errors.Is(err, io.EOF) && len(items) > 0 {
			return items, nil
		} else if errors.Is(err, io.EOF) {
			return nil, errors.New("no items are listed")
		} else if err != nil {
			return nil, err
		}
		if strings.TrimSpace(strings.Join(cells, "")) == "" || slices.Equal(cells, header) {
			continue
		}
		cell := func(heading string) string {
			if column, ok := columns[heading]; ok && column < len(cells) {
				return strings.TrimSpace(cells[column])
			}
			return ""
		}
		line, _ := table.FieldPos(0)
		row, err := strconv.Atoi(strings.TrimSuffix(cell("row"), ".0")) // as pandas writes a column with gaps
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d: the row %.80q is not a whole number", line, cell("row"))
		case cell("item") == "":
			return nil, fmt.Errorf("line %d: the item is empty", line)
		case len(cells) > len(header) && strings.TrimSpace(strings.Join(cells[len(header):], "")) != "":
			return nil, fmt.Errorf("line %d: more cells than the header has; a cell that holds %q must be in quotes", line, table.Comma)
		}
		items = append(items, model.ImportedItem{Row: row, ID: cell("item"), Label: cell("label")})
	}
}
