package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// readItemMap reads a catalogue with a column called row, and perhaps one of labels. The
// header is required: ids are often numbers too, and could pass for rows.
func readItemMap(ctx context.Context, path string) ([]model.ImportedItem, error) {
	table, err := readTables(ctx, dataset.ReadCatalogue, []string{path}, dataset.Options{Item: "item"})
	if err != nil {
		return nil, err
	}
	rows, rowsErr := cellsOf(table, "row")
	labels, labelsErr := cellsOf(table, "label", "name", "title")
	if err := cmp.Or(rowsErr, labelsErr); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if rows == nil {
		return nil, fmt.Errorf("%s needs the header row,item or row,item,label", path)
	}
	items := make([]model.ImportedItem, len(table.Items))
	for i, id := range table.Items {
		row, err := strconv.Atoi(strings.TrimSuffix(rows[i], ".0")) // as pandas writes a column with gaps
		if err != nil {
			return nil, fmt.Errorf("%s: the row %.80q is not a whole number", table.Place(i), rows[i])
		} else if id == "" {
			return nil, fmt.Errorf("%s: the item is empty", table.Place(i))
		}
		if items[i] = (model.ImportedItem{Row: row, ID: id}); labels != nil {
			items[i].Label = labels[i]
		}
	}
	return items, nil
}

// cellsOf returns a cell for each row of the column that has one of some names, or nil if there is none.
func cellsOf(table *dataset.Catalogue, names ...string) (cells []string, err error) {
	found := ""
	for _, column := range table.Columns {
		if !slices.Contains(names, strings.ToLower(column.Name)) {
			continue
		} else if found != "" {
			return nil, fmt.Errorf("both %q and %q could be the %s column; rename one", found, column.Name, names[0])
		}
		found, cells = column.Name, append(column.Cells, make([]string, len(table.Items)-len(column.Cells))...)
	}
	return cells, nil
}
