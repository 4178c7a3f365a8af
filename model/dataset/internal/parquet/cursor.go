package parquet

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// columnCursor gives a column's values as text, row by row.
type columnCursor struct {
	pages  pageSource
	page   parquet.Page
	values parquet.ValueReader
	buffer [512]parquet.Value
	ahead  []parquet.Value

	unread int64 // the chunk's values in later pages

	spell spelling
	text  []byte
}

func newCursor(group parquet.RowGroup, leaf *parquet.Column, spell spelling) *columnCursor {
	chunk := group.ColumnChunks()[leaf.Index()]
	return &columnCursor{pages: guardedPages{chunk.Pages()}, unread: chunk.NumValues(), spell: spell}
}

func (c *columnCursor) nextRow(f *schema.Field) error {
	c.text, f.Values = c.text[:0], f.Values[:0]
	for {
		if len(c.ahead) == 0 {
			if err := c.fill(); errors.Is(err, io.EOF) && len(f.Values) > 0 {
				return nil
			} else if err != nil {
				return damaged(err)
			}
		}
		value, start := c.ahead[0], len(c.text)
		if value.RepetitionLevel() == 0 && len(f.Values) > 0 {
			return nil
		}
		if c.ahead = c.ahead[1:]; !value.IsNull() {
			c.text = c.spell(c.text, value)
		}
		if f.Values = append(f.Values, scan.Trim(c.text[start:])); len(f.Values) > schema.MaxHistory {
			return fmt.Errorf("a list is longer than the limit of %d", schema.MaxHistory)
		}
		if !f.IsList {
			return nil
		}
	}
}

func (c *columnCursor) fill() error {
	for {
		if c.values != nil {
			n, err := c.values.ReadValues(c.buffer[:])
			if c.ahead = c.buffer[:n]; n > 0 {
				return nil
			} else if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
		}
		if err := c.nextPage(); err != nil {
			return err
		}
	}
}

func (c *columnCursor) nextPage() error {
	parquet.Release(c.page)
	c.page, c.values = nil, nil
	page, err := c.pages.read()
	if errors.Is(err, io.EOF) && c.unread > 0 {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	c.page, c.values, c.unread = page, page.Values(), c.unread-page.NumValues()
	return nil
}

func (c *columnCursor) close() {
	parquet.Release(c.page)
	c.pages.close()
}
