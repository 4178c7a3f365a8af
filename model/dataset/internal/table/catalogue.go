package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// ReadItems gives the sink a record for each row of a table of items. Where no header names the item, it is the first column.
func ReadItems(ctx context.Context, lines *scan.Lines, first [][]byte, options schema.Options, sink schema.Sink) error {
	found, err := sample{first, options}.findItems()
	if err != nil {
		return err
	}
	t, err := open(lines, found, options)
	if err != nil {
		return err
	}
	if !options.Item.IsIn(found.header) && !options.IsPartition(options.Item) {
		options.Item.Given = cmp.Or(options.Item.Given, "1")
	}
	if found.header == nil {
		t.NameByPosition(found.separator == doubleColon)
	}
	if err := options.Assign(t.Layout); err != nil {
		return err
	}
	sink.Start(t.Layout)
	return t.eachRow(ctx, lines, nil, func(cells [][]byte, line int) error {
		for i, cell := range cells {
			if found.separator == doubleColon && !utf8.Valid(cell) { // the movies.dat of MovieLens 1M
				cells[i], _ = charmap.Windows1252.NewDecoder().Bytes(cell)
			}
		}
		return sink.AddCells(cells, line)
	})
}

func (s sample) findItems() (shape, error) {
	d := s.commonDialect()
	width := s.commonWidth(d)
	// A row of data may hold a word such as "product", so a header comes before any line as full as itself.
	if found, named := s.namedTable(s.options.Item); named && (len(found.header) > 1 || d.separator == "" || found.linesAbove == 1) {
		if !slices.ContainsFunc(s.lines[:found.linesAbove-1], func(line []byte) bool {
			return !scan.IsComment(line) && len(found.cells(line)) >= max(len(found.header), 2) && !bytes.HasPrefix(line, []byte("sep="))
		}) {
			if d.separator != spaces && len(d.cells(s.lines[found.linesAbove-1])) > len(found.header) {
				found.dialect, found.header = d, d.cells(s.lines[found.linesAbove-1])
			}
			return found, nil
		}
	}
	if d.separator == "" {
		return shape{}, errors.New("it must have a column of items and others that describe them, or the header item_id")
	}
	top := s.firstOfWidth(d, 2)
	cells := d.cells(s.lines[top])
	if hasHeader, sure := s.from(top+1).isHeader(cells, d); hasHeader && d.separator != doubleColon && (sure || s.options.Label.IsIn(cells)) {
		return shape{dialect: d, linesAbove: top + 1, header: cells}, nil
	} else if hasHeader && d.separator != doubleColon && !s.options.OnlyLabels && !s.options.Item.IsPosition() {
		return shape{}, fmt.Errorf("line %d: %s could be a header or an item; start the file with a header that calls the ids item_id", top+1, scan.Excerpt(s.lines[top]))
	}
	return shape{dialect: d, width: width, linesAbove: top}, nil
}
