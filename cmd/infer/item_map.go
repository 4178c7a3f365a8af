package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/model"
)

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
		case swallowsRow(cells, columns["row"], string(table.Comma)):
			return nil, fmt.Errorf("line %d: a quote is opened and not closed before the next row", line)
		case cell("item") == "":
			return nil, fmt.Errorf("line %d: the item is empty", line)
		case len(cells) > len(header) && strings.TrimSpace(strings.Join(cells[len(header):], "")) != "":
			return nil, fmt.Errorf("line %d: more cells than the header has; a cell that holds %q must be in quotes", line, table.Comma)
		}
		items = append(items, model.ImportedItem{Row: row, ID: cell("item"), Label: cell("label")})
	}
}

// swallowsRow finds a cell that a stray quote has stretched over a line with a row's number.
func swallowsRow(cells []string, rowColumn int, separator string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool {
		return slices.ContainsFunc(strings.Split(cell, "\n")[1:], func(line string) bool {
			inner := strings.Split(line, separator)
			_, err := strconv.Atoi(inner[min(rowColumn, len(inner)-1)])
			return err == nil && len(inner) >= len(cells)
		})
	})
}
