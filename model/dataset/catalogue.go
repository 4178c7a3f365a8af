package dataset

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/table"
)

// readCatalogue labels the log's items from a table of items. Its labels win over the log's.
func (r *reader) readCatalogue(ctx context.Context) error {
	// The table is seldom from the program that wrote the log, so it gets the log's quoting only if it needs it.
	labels, layout, err := r.readLabels(ctx, "")
	if errors.Is(err, table.ErrQuote) && r.options.Quote != "" {
		labels, layout, err = r.readLabels(ctx, r.options.Quote)
	}
	if err != nil {
		return err
	}
	item, label := layout.Name(layout.Item), layout.Name(layout.Label)
	if items := r.vocabularies[itemText]; len(labels) == 0 && items.len() > 0 {
		return fmt.Errorf("it labels none of the log's items, such as %s, with the item in column %s and the label in %s", scan.Excerpt(items.texts.At(0)), item, label)
	}
	for item, label := range labels {
		r.setLabel(item, label, math.MaxInt64)
	}
	r.summary.Columns = append(r.summary.Columns, fmt.Sprintf("of the labels, item %s, label %s", item, label))
	return nil
}

// readLabels returns the first label of each of the log's items.
func (r *reader) readLabels(ctx context.Context, quote string) (labels map[int32][]byte, layout *schema.Layout, err error) {
	labels = map[int32][]byte{}
	options := schema.Options{Quote: quote, Prober: r.formatOptions.Prober}
	options.Item.Given, options.Label.Given = r.options.Item, r.options.Label
	err = scan.Open(ctx, r.options.Labels, func(content scan.Content) error {
		if content.IsParquet {
			return errors.New("this is a Parquet file; give the labels as CSV")
		}
		first, err := content.Sample()
		if first == nil {
			return cmp.Or(err, errors.New("the file is empty"))
		}
		layout, err = table.ReadLabels(ctx, content.Lines, first, options, func(id, label []byte) error {
			item, known := r.vocabularies[itemText].find(id)
			if !known || len(label) == 0 || string(label) == databaseNull || labels[item] != nil {
				return nil
			}
			if err := checkText(label); err != nil {
				return fmt.Errorf("the label %w", err)
			}
			labels[item] = bytes.Clone(label)
			return nil
		})
		return err
	})
	return labels, layout, err
}
