package dataset

import (
	"context"
	"fmt"
	"math"
)

// readLabels gives each of the log's items its first label in a table of items. Those win over the log's.
func (r *reader) readLabels(ctx context.Context) error {
	table, err := readItems(ctx, []string{r.options.Labels}, r.options, true)
	if err != nil {
		return err
	}
	if len(table.Columns) == 0 {
		return fmt.Errorf("%s: the file is empty", r.options.Labels)
	}
	find, labelled := r.itemFinder(), map[int32]bool{}
	for _, column := range table.Columns {
		for row, label := range column.Cells {
			item, known := find(table.Items[row])
			if !known || label == "" || label == databaseNull || labelled[item] {
				continue
			}
			if err := checkText([]byte(label)); err != nil {
				return fmt.Errorf("%s: the label %w", table.Place(row), err)
			}
			labelled[item] = true
			r.setLabel(item, r.vocabularies[labelText].number([]byte(label)), math.MaxInt64)
		}
	}
	item, label := table.layout.Name(table.layout.Item), table.layout.Name(table.layout.Label)
	if len(labelled) == 0 && r.events > 0 {
		return fmt.Errorf("%s: it labels none of the log's items, such as %s, with the item in column %s and the label in %s", r.options.Labels, r.firstItem(), item, label)
	}
	r.summary.Columns = append(r.summary.Columns, fmt.Sprintf("of the labels, item %s, label %s", item, label))
	return nil
}
