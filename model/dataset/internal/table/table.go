// Package table reads logs and catalogues whose rows are separated cells, such as CSV.
package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// dialect is how a file writes its cells.
type dialect struct{ separator, quote string }

// split reads one line as a row. Unless lenient, a line with an open quote has no cells.
func (d dialect) split(line []byte, lenient bool) *rows {
	row := d.rowsOf(scan.LinesOf(line))
	row.lenient = lenient
	_, _ = row.next()
	return row
}

func (d dialect) cells(line []byte) [][]byte { return d.split(line, false).cells }

func (d dialect) rowsOf(lines *scan.Lines) *rows {
	return &rows{lines: lines, separator: []byte(d.separator), quote: d.quote}
}

// shape is where a table lies in its file.
type shape struct {
	dialect
	linesAbove int      // titles and the header
	header     [][]byte // nil if there is none
	// width is the most cells that a row may fill. A row with more has a stray separator, which would shift its columns.
	width int
	// filledWidth is how many cells most rows fill, if no header names the columns.
	filledWidth int
	// slots, if not 0, is the length to which a spreadsheet has padded every row. One no longer may have notes beside the table.
	slots int
}

type table struct {
	shape
	*schema.Layout
	prober *timeparse.Prober
}

// Read gives the sink parts that have a record for each row. first is the file's first lines.
func Read(lines *scan.Lines, first [][]byte, options schema.Options, sink schema.PartSink) error {
	found, err := sample{first, options}.findShape()
	if err != nil {
		return err
	}
	t, err := open(lines, found, options)
	if err != nil {
		return err
	}
	if err := t.assign(options, first); err != nil {
		return fmt.Errorf("line %d: %w", t.topLine(), err)
	}
	sink.Start(t.Layout)
	return schema.AddRanges(lines, sink, func(ctx context.Context, lines *scan.Lines, records schema.BatchSink) error {
		own := table{t.shape, t.Layout, new(timeparse.Prober)}
		return own.eachRow(ctx, lines, records, records.AddCells)
	})
}

// open samples the rows below the header.
func open(lines *scan.Lines, found shape, options schema.Options) (*table, error) {
	ahead, err := lines.Peek(found.linesAbove + scan.SampleLines)
	if err != nil {
		return nil, err
	}
	t := &table{shape: found, prober: options.Prober}
	t.measure(ahead)
	var sampled [][][]byte
	reader := t.rowsOf(scan.LinesOf(ahead[t.linesAbove:]...))
	for len(sampled) < scan.SampleLines && err == nil {
		var cells [][]byte
		if cells, err = reader.next(); len(cells) > 0 && !t.isDecoration(cells) {
			for i := range cells {
				cells[i] = bytes.Clone(cells[i])
			}
			sampled = append(sampled, slices.Clone(cells))
		}
	}
	t.Layout = options.NewLayout("line", t.header, t.width, func(column int) (values [][]byte) {
		for _, cells := range sampled {
			values = append(values, scan.Cell(cells, column))
		}
		return values
	})
	t.Empty = sampled == nil && errors.Is(err, io.EOF) && lines.Ended()
	return t, nil
}

// measure sets the width and the slots from the file's first lines.
func (s *shape) measure(lines [][]byte) {
	s.width = max(s.width, len(s.header))
	rows := slices.DeleteFunc(slices.Clone(lines[s.linesAbove:]), scan.IsBlank)
	if s.separator == spaces || len(rows) == 0 {
		return
	}
	first := s.split(rows[0], true)
	if s.header == nil {
		s.width = max(s.width, first.slots)
		return
	}
	// A last column may have no name, if the first row fills it.
	slots := s.split(lines[s.linesAbove-1], true).slots
	if s.width = max(len(s.header), min(len(first.cells), slots)); first.slots == slots {
		s.slots = slots
	}
}

func (t *table) topLine() int {
	if t.header == nil {
		return t.linesAbove + 1
	}
	return t.linesAbove
}

// assign knows two tables without a header: pairs, and MovieLens's ratings.
func (t *table) assign(options schema.Options, first [][]byte) error {
	if t.header == nil {
		isRatings := t.filledWidth == 4 && (t.separator == doubleColon || t.IsRatings())
		isPairs := t.filledWidth == 2 && !options.IsPartition(options.User) && !options.IsPartition(options.Item)
		if isRatings || isPairs || t.separator == doubleColon {
			options.User.Given, options.Item.Given = cmp.Or(options.User.Given, "1"), cmp.Or(options.Item.Given, "2")
		}
		if isRatings {
			options.Time.Given = cmp.Or(options.Time.Given, "4")
		}
		if options.User.Given == "" || options.Item.Given == "" || options.Time.Given == "" && t.filledWidth > 2 && !options.IsPartition(options.Time) {
			return fmt.Errorf("no header was found above %s; give positions, such as %s", scan.Excerpt(first[t.linesAbove]), options.SuggestPositions(t.Layout))
		}
	}
	err := options.Assign(t.Layout)
	if errors.Is(err, schema.ErrNoColumn) && t.width == 2 {
		return fmt.Errorf("%w, or give Options.Header=no if that line is an event", err)
	}
	return err
}

// isDecoration finds the header again, in files that were joined, and the dashes that a database's shell draws under it.
func (s *shape) isDecoration(cells [][]byte) bool {
	return s.header != nil && (slices.EqualFunc(cells, s.header, bytes.EqualFold) || !slices.ContainsFunc(cells, func(cell []byte) bool { return len(cell) > 0 && !isDashes(cell) }))
}

func isDashes(text []byte) bool {
	return len(text) > 1 && (text[0] == '-' || text[0] == ':') && bytes.HasPrefix(bytes.Trim(text, ":"), []byte("--")) && len(bytes.Trim(text, "-:")) == 0
}

// isDecoration looks only at the ids, which is quicker and allows for a header that has since gained a column.
func (t *table) isDecoration(cells [][]byte) bool {
	if t.Layout == nil || t.User == schema.Absent || max(t.User, t.Item) >= t.Width {
		return t.shape.isDecoration(cells)
	}
	user, item := scan.Cell(cells, t.User), scan.Cell(cells, t.Item)
	return t.header != nil && len(item) > 0 &&
		(bytes.EqualFold(item, scan.Cell(t.header, t.Item)) && bytes.EqualFold(user, scan.Cell(t.header, t.User)) || isDashes(item) && isDashes(user))
}

// eachRow visits the rows that start in the range, are below the header and are not empty. Plain ones go to batches instead, unless that is nil.
func (t *table) eachRow(ctx context.Context, lines *scan.Lines, batches schema.BatchSink, visit func(cells [][]byte, line int) error) error {
	for lines.Number < t.linesAbove && lines.InRange() {
		if _, err := lines.Next(); err != nil {
			return err
		}
	}
	reader := t.rowsOf(lines)
	if t.quote != schema.QuoteCSV {
		reader.isEvent = t.isEvent
	}
	var used []int
	nextBatch, plain := math.MaxInt, spareBatches.Get().(*batch)
	defer spareBatches.Put(plain)
	if batches != nil && t.takesBatches() {
		nextBatch, used = 0, t.Used()
	}
	for i := 0; lines.InRange(); i++ {
		if i%scan.RowsBetweenChecks == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if i >= nextBatch {
			rows, err := plain.read(t, used, lines, batches)
			if err != nil {
				return fmt.Errorf("line %d: %w", lines.Number+1+rows, err)
			} else if rows < leastBatch {
				nextBatch = i + rowsAlone
			}
			if !lines.InRange() {
				break
			}
		}
		cells, err := reader.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case len(cells) > t.width && reader.slots > t.slots:
			err = fmt.Errorf("%d cells in a table of %d columns; a cell that holds %q must be in quotes", len(cells), t.width, t.separator)
			if t.header == nil {
				err = fmt.Errorf("%w, and a file with one user a line needs Options.Format=sequences", err)
			}
		case len(cells) > 0 && !t.isDecoration(cells):
			err = visit(cells, reader.line)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", reader.line, err)
		}
	}
	return nil
}
