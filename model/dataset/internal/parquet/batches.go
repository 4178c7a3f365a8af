package parquet

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// readBatches reads columns without lists, many rows at a time. A batch lies within one page of each.
func (r *reader) readBatches(ctx context.Context, group parquet.RowGroup, rowsBefore int, sink schema.BatchSink) error {
	used := r.layout.Used()
	cursors, columns := make([]*batchCursor, len(used)), make([]schema.Column, len(used))
	for i, column := range used {
		leaf := r.leaves[column]
		c := &batchCursor{columnCursor: newCursor(group, leaf, r.spellings[i]), present: byte(leaf.MaxDefinitionLevel()), dictionary: spareDictionaries.Get().(*scan.Texts)}
		defer c.close()
		defer spareDictionaries.Put(c.dictionary)
		if c.dictionary.Reset(); r.layout.OnlyTime(column) {
			c.whole = wholeOf(leaf.Type(), r.zone)
		}
		cursors[i] = c
	}
	for row, end := rowsBefore+1, rowsBefore+1+int(group.NumRows()); row < end; {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		rows := min(end-row, batchRows)
		for _, c := range cursors {
			if err := c.ready(); err != nil {
				return fmt.Errorf("row %d: %w", row, damaged(err))
			}
			rows = min(rows, c.left)
		}
		for i, c := range cursors {
			if err := c.next(&columns[i], rows); err != nil {
				return fmt.Errorf("row %d: %w", row, damaged(err))
			}
		}
		if taken, err := sink.AddBatch(columns, rows, row); err != nil {
			return fmt.Errorf("row %d: %w", row+taken, err)
		}
		row += rows
	}
	return nil
}

var spareDictionaries = sync.Pool{New: func() any { return new(scan.Texts) }}

// batchCursor gives a column's values in batches. It spells each value of a dictionary once.
type batchCursor struct {
	*columnCursor
	present byte                              // the definition level of a value that is not null
	whole   func(parquet.Value) (int64, bool) // set for a time that can be given as a number
	left    int                               // of the page's values

	// dictionary has the empty text, for a null, and then the chunk's.
	dictionary *scan.Texts
	coded      bool // whether the page is read by these:
	indices    []int32
	levels     []byte
}

// ready finds a page that has values left.
func (c *batchCursor) ready() error {
	for c.left <= 0 {
		if err := c.nextPage(); err != nil {
			return err
		}
		c.left = int(c.page.NumValues())
		dictionary := c.page.Dictionary()
		if c.coded = dictionary != nil && c.whole == nil; !c.coded {
			continue
		}
		data := c.page.Data()
		if c.indices, c.levels = data.Int32(), c.page.DefinitionLevels(); c.dictionary.Len() > 0 {
			continue
		}
		c.dictionary.Add(nil)
		for i := range dictionary.Len() {
			c.text = c.spell(c.text[:0], dictionary.Index(int32(i)))
			c.dictionary.Add(scan.Trim(c.text))
		}
	}
	return nil
}

func (c *batchCursor) next(column *schema.Column, rows int) error {
	column.Texts, column.Codes, column.Wholes = column.Texts[:0], column.Codes[:0], column.Wholes[:0]
	if c.left -= rows; c.coded {
		return c.nextCodes(column, rows)
	}
	values := c.buffer[:rows]
	for filled := 0; filled < rows; {
		n, err := c.values.ReadValues(values[filled:])
		if filled += n; filled < rows && err != nil {
			return err
		} else if n == 0 {
			return io.ErrNoProgress
		}
	}
	if c.whole != nil && c.asWholes(column, values) {
		return nil
	}
	text, texts := c.text[:0], slices.Grow(column.Texts, rows)[:rows]
	for i := range values {
		start := len(text)
		if !values[i].IsNull() {
			text = c.spell(text, values[i])
		}
		texts[i] = scan.Trim(text[start:])
	}
	c.text, column.Texts = text, texts
	return nil
}

func (c *batchCursor) asWholes(column *schema.Column, values []parquet.Value) bool {
	wholes := slices.Grow(column.Wholes, len(values))[:len(values)]
	for i := range values {
		ok := !values[i].IsNull()
		if ok {
			wholes[i], ok = c.whole(values[i])
		}
		if !ok {
			return false
		}
	}
	column.Wholes = wholes
	return true
}

func (c *batchCursor) nextCodes(column *schema.Column, rows int) error {
	codes, texts, taken := slices.Grow(column.Codes, rows)[:rows], slices.Grow(column.Texts, rows)[:rows], 0
	for i := range codes {
		if codes[i] = 0; c.present > 0 && c.levels[i] != c.present {
			continue
		}
		index := c.indices[taken]
		if taken++; uint(index) >= uint(c.dictionary.Len()-1) {
			return fmt.Errorf("a page has entry %d of a dictionary of %d", index, c.dictionary.Len()-1)
		}
		codes[i] = index + 1
	}
	for i, code := range codes {
		texts[i] = c.dictionary.At(int(code))
	}
	if c.indices = c.indices[taken:]; c.present > 0 {
		c.levels = c.levels[rows:]
	}
	column.Codes, column.Texts = codes, texts
	return nil
}
