package dataset

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

var usualLabels = [][]string{
	{"label", "title", "name", "itemname", "productname", "movietitle", "itemtitle", "producttitle", "prodname", "displayname"},
	{"description"},
}

// readCatalogue labels the log's items from a table of items. Its labels win over the log's.
func (r *reader) readCatalogue(ctx context.Context) error {
	return withContent(ctx, r.options.Labels, func(content content) error {
		if content.isParquet {
			return errors.New("this is a Parquet file; give the labels as CSV")
		}
		first, err := content.sample()
		if err != nil {
			return err
		}
		table, err := first.findCatalogue(r.options)
		if err != nil {
			return err
		}
		items, labelled := r.vocabularies[itemText], 0
		err = eachRow(ctx, content.lines, table, func(cells [][]byte, _ int) error {
			item, known := items.find(cell(cells, table.item))
			if label := cell(cells, table.label); known && len(label) > 0 {
				if err := checkText(label); err != nil {
					return fmt.Errorf("the label %w", err)
				}
				labelled++
				r.setLabel(item, label, math.MaxInt64)
			}
			return nil
		})
		if err == nil && labelled == 0 && items.len() > 0 {
			return fmt.Errorf("it labels none of the log's items, such as %s, with the item in column %s and the label in %s",
				excerpt(items.texts.at(0)), table.name(table.item), table.name(table.label))
		}
		r.summary.Columns = append(r.summary.Columns, fmt.Sprintf("of the labels, item %s, label %s", table.name(table.item), table.name(table.label)))
		return err
	})
}

// findCatalogue takes the columns by their names or, where no header names the item, the first two.
func (s sample) findCatalogue(options Options) (table *layout, err error) {
	if s == nil {
		return nil, errors.New("the file is empty")
	}
	item := role{"item", "", append(slices.Clone(usualItems), []string{plainName(options.Item)}, []string{"id"})}
	label := role{"label", options.Label, usualLabels}
	if table = s.namedTable(item, label); table == nil {
		separator := s.commonSeparator()
		if separator == "" {
			return nil, errors.New("it must have a column of items and a column of their names")
		}
		table = &layout{separator: separator, width: s.commonWidth(separator)}
		if named := s.namedTable(item); named != nil && named.separator == separator {
			table = named
		} else if item.given = "1"; label.given == "" {
			label.given = "2"
		}
	}
	table.width = s.widthOf(table)
	if table.item, err = item.find(table); err != nil {
		return nil, err
	}
	if table.label, err = label.find(table); err == nil && table.label == absent {
		err = fmt.Errorf("no label column was recognised among %s; name it with --label", listNames(table.header))
	}
	return table, err
}
