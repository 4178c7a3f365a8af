package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// ReadLabels visits the rows of a table of items, and returns the layout that it found. It takes the columns by their
// names or, where no header names the item, the first two.
func ReadLabels(ctx context.Context, lines *scan.Lines, first [][]byte, options schema.Options, visit func(item, label []byte) error) (*schema.Layout, error) {
	s := sample{first, options}
	item, label := schema.CatalogueRoles(options.Item.Given, options.Label.Given)
	found, named := s.namedTable(item, label)
	if !named {
		d := s.commonDialect()
		if d.separator == "" {
			return nil, errors.New("it must have a column of items and a column of their names")
		}
		if found, named = s.namedTable(item); !named || found.dialect != d {
			found = shape{dialect: d, width: s.commonWidth(d)}
			item.Given, label.Given = "1", cmp.Or(label.Given, "2")
		}
	}
	t, err := open(lines, found, options)
	if err != nil {
		return nil, err
	}
	if t.Item, err = item.Find(t.Layout); err != nil {
		return nil, err
	}
	if t.Label, err = label.Find(t.Layout); err != nil {
		return nil, err
	} else if t.Label == schema.Absent {
		return nil, fmt.Errorf("no label column was recognised among %s; name it with Options.Label", t.ListNames())
	}
	return t.Layout, t.eachRow(ctx, lines, func(cells [][]byte, _ int) error { return visit(scan.Cell(cells, t.Item), scan.Cell(cells, t.Label)) })
}
