package parquet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

const batchRows = 1 << 13

// readBatches reads columns without lists, many rows at a time. A batch lies within one page of each.
func (r *reader) readBatches(ctx context.Context, group parquet.RowGroup, rowsBefore int, sink schema.BatchSink) error {
	used := r.layout.Used()
	cursors, columns := make([]*batchCursor, len(used)), make([]schema.Column, len(used))
	for i, column := range used {
		leaf := r.leaves[column]
		c := &batchCursor{columnCursor: newCursor(group, leaf, r.spellings[i]), batchBuffers: spareBuffers.Get().(*batchBuffers), present: byte(leaf.MaxDefinitionLevel())}
		if len(r.file.RowGroups()) < runtime.GOMAXPROCS(0) { // some cores would have nothing to do
			c.pages = readAhead(c.pages)
		}
		defer c.close()
		defer spareBuffers.Put(c.batchBuffers)
		if c.isText = r.verbatim[i]; r.layout.OnlyTime(column) {
			c.wholes = wholesOf(leaf.Type(), r.zone)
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
			var err error
			if columns[i], err = c.next(rows); err != nil {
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

// batchCursor gives a column's values in batches. Text stays in its page, and a dictionary is spelt once.
type batchCursor struct {
	*columnCursor
	*batchBuffers
	present byte    // the definition level of a value that is not null
	isText  bool    // whether the values' bytes are their spelling
	wholes  *wholes // set for a time that can be given as numbers

	dictionary schema.Column
	// Of the page:
	left   int    // rows
	levels []byte // of those
	taken  int    // values that are not null
}

type batchBuffers struct {
	spelt, speltDictionary speltTexts
	codes                  []int32
	numbers                []int64
	batch                  []parquet.Value
}

type speltTexts struct {
	bytes   []byte
	offsets []uint32
}

var spareBuffers = sync.Pool{New: func() any { return new(batchBuffers) }}

// ready finds a page that has rows left.
func (c *batchCursor) ready() error {
	for c.left <= 0 {
		if err := c.nextPage(); err != nil {
			return err
		}
		c.left, c.levels, c.taken = int(c.page.NumValues()), c.page.DefinitionLevels(), 0
	}
	return nil
}

func (c *batchCursor) next(rows int) (schema.Column, error) {
	c.left -= rows
	first := c.taken
	codes := c.nextCodes(rows)
	data, dictionary := c.page.Data(), c.page.Dictionary()
	switch {
	case dictionary != nil && c.wholes == nil:
		return c.fromDictionary(dictionary, data.Int32()[first:c.taken], codes)
	case c.isText:
		bytes, offsets := data.ByteArray()
		if c.taken == first {
			return schema.Column{Codes: codes}, nil
		}
		column := schema.Adjoining(bytes, offsets[first:c.taken+1])
		column.Codes = codes
		return column, nil
	case c.wholes != nil && c.wholes.arePlain() && dictionary == nil && c.page.NumNulls() == 0:
		if c.numbers = number.Resized(c.numbers, rows); c.wholes.scaleAll(c.numbers, data.Int64()[first:c.taken]) {
			return schema.Column{Wholes: c.numbers}, nil
		}
		return c.spellAll(&c.spelt, rows, func(i int) parquet.Value { return parquet.Int64Value(data.Int64()[first+i]) })
	}
	c.batch = number.Resized(c.batch, rows)
	if err := readValues(c.values, c.batch); err != nil {
		return schema.Column{}, err
	}
	if c.numbers = number.Resized(c.numbers, rows); c.wholes != nil && codes == nil && c.wholes.convert(c.numbers, c.batch) {
		return schema.Column{Wholes: c.numbers}, nil
	}
	return c.spellAll(&c.spelt, rows, func(i int) parquet.Value { return c.batch[i] })
}

// nextCodes numbers the rows that are not null from 0. It returns nil if that is all of them.
func (c *batchCursor) nextCodes(rows int) []int32 {
	if c.present == 0 || c.page.NumNulls() == 0 {
		c.taken += rows
		return nil
	}
	codes, filled := number.Resized(c.codes, rows), 0
	for i, level := range c.levels[:rows] {
		if codes[i] = schema.Null; level == c.present {
			codes[i] = int32(filled)
			filled++
		}
	}
	c.codes, c.levels, c.taken = codes, c.levels[rows:], c.taken+filled
	if filled == rows {
		return nil
	}
	return codes
}

func (c *batchCursor) fromDictionary(dictionary parquet.Dictionary, indices, codes []int32) (schema.Column, error) {
	size := dictionary.Len()
	if !c.dictionary.IsDictionary && c.isText {
		data := dictionary.Page().Data()
		c.dictionary = schema.Adjoining(data.ByteArray())
	} else if !c.dictionary.IsDictionary {
		var err error
		if c.dictionary, err = c.spellAll(&c.speltDictionary, size, func(i int) parquet.Value { return dictionary.Index(int32(i)) }); err != nil {
			return schema.Column{}, err
		}
	}
	for _, index := range indices {
		if uint(index) >= uint(size) {
			return schema.Column{}, fmt.Errorf("a page has entry %d of a dictionary of %d", index, size)
		}
	}
	for i, code := range codes {
		if code != schema.Null {
			codes[i] = indices[code]
		}
	}
	if c.dictionary.IsDictionary, c.dictionary.Codes = true, codes; codes == nil {
		c.dictionary.Codes = indices
	}
	return c.dictionary, nil
}

func (c *batchCursor) spellAll(into *speltTexts, count int, at func(i int) parquet.Value) (schema.Column, error) {
	text, offsets := into.bytes[:0], append(into.offsets[:0], 0)
	for i := range count {
		if value := at(i); !value.IsNull() {
			text = c.spell(text, value)
		}
		if len(text) > math.MaxInt32 {
			return schema.Column{}, errors.New("a page spells more than 2 GiB")
		}
		offsets = append(offsets, uint32(len(text)))
	}
	into.bytes, into.offsets = text, offsets
	return schema.Adjoining(text, offsets), nil
}

func readValues(from parquet.ValueReader, values []parquet.Value) error {
	for len(values) > 0 {
		n, err := from.ReadValues(values)
		if values = values[n:]; len(values) > 0 && err != nil {
			return err
		} else if n == 0 {
			return io.ErrNoProgress
		}
	}
	return nil
}
