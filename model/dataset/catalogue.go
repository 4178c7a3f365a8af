package dataset

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"

	"github.com/transducer/transducer/model/dataset/internal/jsonl"
	"github.com/transducer/transducer/model/dataset/internal/parquet"
	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/table"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// Catalogue is a table of items, as [ReadCatalogue] reads it or as a program fills it.
// Its columns get their kinds when package train gives it to a model.
type Catalogue struct {
	Items   []string // the id of each row
	Columns []Attribute

	files   []catalogueFile
	records []int // of each row, in its file
}

// Attribute is a column of a catalogue. A row has its value in one of Cells, Lists and Vectors, or has none.
// A slice may end before the last row.
type Attribute struct {
	Name    string
	Cells   []string // as in CSV, such as "Acme", "19.99", "true", "2024-01-31" or "gift|wood"
	Lists   [][]string
	Vectors [][]float32
	Omitted []bool // the rows that say nothing of the attribute, so that a model keeps the value it has
}

type catalogueFile struct {
	place    string // the path, and what a record is called
	firstRow int
}

// Place says where a row, counted from 0, came from, as in "items.csv: line 7".
func (c *Catalogue) Place(row int) string {
	if row >= len(c.records) {
		return fmt.Sprint("row ", row+1)
	}
	file := sort.Search(len(c.files), func(i int) bool { return c.files[i].firstRow > row }) - 1
	return fmt.Sprint(c.files[file].place, " ", c.records[row])
}

// ReadCatalogue makes one table of items of the files and folders, in any format that [Read] takes but sequences.
// Of the options it uses CatalogueItem, Quote, DateOrder and Missing. Item, as the name of a log's column, is looked for too.
func ReadCatalogue(ctx context.Context, paths []string, options Options) (*Catalogue, error) {
	r, err := readItems(ctx, paths, options, false)
	if err != nil {
		return nil, err
	}
	r.dropTotal()
	if len(r.Items) == 0 {
		return nil, fmt.Errorf("%s lists no items", paths[0])
	}
	for i := range r.Columns {
		r.Columns[i].settleDates(options.DateOrder)
	}
	return &r.Catalogue, nil
}

// readItems uses the options' quoting only if it is needed: the table is seldom from the program that wrote the log.
func readItems(ctx context.Context, paths []string, options Options, onlyLabels bool) (*itemReader, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	files, err := findFiles(ctx, options.Mounts, paths, &Summary{})
	if err != nil {
		return nil, err
	}
	times, err := timeparse.New("", "", "")
	if err != nil {
		return nil, err
	}
	format := schema.Options{
		Roles: schema.ItemRoles(options.CatalogueItem, options.Item, options.Label), OfItems: true, OnlyLabels: onlyLabels,
		Zone: times.Zone(), Prober: new(timeparse.Prober),
	}
	r := &itemReader{options: options}
	if err = r.readFiles(ctx, files, format); errors.Is(err, table.ErrQuote) && options.Quote != "" {
		r, format.Quote = &itemReader{options: options}, options.Quote
		err = r.readFiles(ctx, files, format)
	}
	return r, err
}

func (r *itemReader) readFiles(ctx context.Context, paths []string, options schema.Options) error {
	for _, r.path = range paths {
		// A folder above one file, such as an export's date, says nothing of its items.
		if len(paths) > 1 {
			options.Partitions = partitionsOf(r.path)
		}
		err := scan.Open(ctx, r.options.Mounts, r.path, func(content scan.Content) error {
			if content.IsParquet {
				return parquet.ReadItems(ctx, content.File, options, r)
			}
			switch first, err := content.Sample(); {
			case first == nil:
				return err
			case jsonl.Recognise(first):
				return jsonl.ReadItems(ctx, content.Lines, options, r)
			default:
				return table.ReadItems(ctx, content.Lines, first, options, r)
			}
		})
		if err != nil {
			return fmt.Errorf("%s: %w", r.path, err)
		}
	}
	return nil
}

// dropTotal drops the last row if it is a spreadsheet's sum of the others, which has no words but its id.
func (c *Catalogue) dropTotal() {
	last := len(c.Items) - 1
	if last < 1 || !totalRow.MatchString(c.Items[last]) || slices.ContainsFunc(c.Columns, func(a Attribute) bool {
		return len(a.Lists) > last || len(a.Vectors) > last || len(a.Cells) > last && !scan.HasDigit([]byte(a.Cells[last]))
	}) {
		return
	}
	c.Items = c.Items[:last]
	for i, a := range c.Columns {
		c.Columns[i].Cells, c.Columns[i].Omitted = a.Cells[:min(len(a.Cells), last)], a.Omitted[:min(len(a.Omitted), last)]
	}
}

var totalRow = regexp.MustCompile(`(?i)^(grand )?totals?:?$`)

// settleDates rewrites a column in ISO 8601, if all its cells are dates and the order of day and month is known.
func (a *Attribute) settleDates(order string) {
	times, err := timeparse.New("", "", order)
	if err != nil {
		return
	}
	var prober timeparse.Prober
	var micros []int64
	for _, cell := range a.Cells {
		if !scan.HasDigit([]byte(cell)) && len(cell) <= len("NULL") {
			continue
		}
		if !isSpeltDate([]byte(cell), &prober) {
			return
		}
		moment, err := times.Read([]byte(cell), len(micros), 0)
		if micros = append(micros, moment); err != nil {
			return
		}
	}
	if order, err := times.Settle(); err != nil {
		return
	} else if order == timeparse.MonthFirst {
		times.SwapDoubtful(micros, 0)
	}
	for row, cell := range a.Cells {
		if scan.HasDigit([]byte(cell)) {
			a.Cells[row], micros = spellDate(micros[0]), micros[1:]
		}
	}
}
