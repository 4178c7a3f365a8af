package table

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sync"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

const (
	batchCells = 1 << 13
	// After a batch of fewer than leastBatch rows, so many are read one at a time.
	leastBatch, rowsAlone = 8, 64
)

// batch finds the cells of many plain rows at once: those without quotes that have a cell for each column, and ids that
// are plainly ids. Any other row ends it, and is read alone.
type batch struct {
	ends    []uint32 // of each row's cells; the first is the one before the first row
	bounds  []uint32 // of the used columns
	columns []schema.Column
}

var spareBatches = sync.Pool{New: func() any { return new(batch) }}

// takesBatches reports whether a separator is all that lies between the cells of plain rows.
func (t *table) takesBatches() bool {
	return len(t.separator) == 1 && t.separator != spaces && t.User != schema.Absent && max(t.User, t.Item) < t.Width && t.Width == t.width && t.width <= batchCells/leastBatch
}

// read gives the sink the next plain rows, and returns how many there were, or the one at which it failed.
func (b *batch) read(t *table, used []int, lines *scan.Lines, sink schema.BatchSink) (rows int, err error) {
	text := lines.Rest()
	rows = t.plainRows(text, b.split(text, t.separator[0], t.width), b.ends)
	if rows == 0 {
		return 0, nil
	}
	b.columns, b.bounds = b.columns[:0], b.bounds[:0]
	for _, column := range used {
		b.bounds = append(b.bounds, make([]uint32, 2*rows)...)
		starts, ends := b.bounds[len(b.bounds)-2*rows:][:rows], b.bounds[len(b.bounds)-rows:]
		for row := range starts {
			cell := b.ends[row*t.width+column:][:2]
			starts[row], ends[row] = cell[0]+1, cell[1]
		}
		for row := 0; column == t.width-1 && row < rows; row++ {
			if ends[row] > starts[row] && text[ends[row]-1] == '\r' {
				ends[row]--
			}
		}
		b.columns = append(b.columns, schema.Column{Bytes: text, Starts: starts, Ends: ends})
	}
	if taken, err := sink.AddBatch(b.columns, rows, lines.Number+1); err != nil {
		return taken, err
	}
	lines.Skip(rows, int(b.ends[rows*t.width])+1)
	return rows, nil
}

// split finds the ends of the cells of whole rows, up to the first that has a quote or another number of them. It looks at eight bytes at a time.
func (b *batch) split(text []byte, separator byte, width int) (rows int) {
	const ones, lowBits = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	if b.ends == nil {
		b.ends = make([]uint32, 1+batchCells+8)
	}
	ends, separators := b.ends, ones*uint64(separator)
	ends[0] = ^uint32(0)
	found, rowEnd := 0, width
	for at := 0; at+8 <= len(text) && found < batchCells; at += 8 {
		word := binary.LittleEndian.Uint64(text[at:])
		x, y, z := word^separators, word^ones*'\n', word^ones*'"'
		x, y, z = (x&lowBits+lowBits)|x, (y&lowBits+lowBits)|y, (z&lowBits+lowBits)|z // whose top bits are clear in the bytes that match
		for marks := ^(x&y&z | lowBits); marks != 0; marks &= marks - 1 {
			end := at + bits.TrailingZeros64(marks)/8
			if found++; found != rowEnd && text[end] != separator {
				return rows
			} else if ends[found] = uint32(end); found == rowEnd {
				if text[end] != '\n' {
					return rows
				}
				rows, rowEnd = rows+1, rowEnd+width
			}
		}
	}
	return rows
}

// plainRows counts the rows before the first that may be blank or a decoration.
func (t *table) plainRows(text []byte, rows int, ends []uint32) int {
	name := scan.Cell(t.header, t.Item)
	for row := range rows {
		cell := ends[row*t.width+t.Item:][:2]
		item := text[cell[0]+1 : cell[1]]
		if len(item) == 0 || item[0] <= ' ' || item[0] >= 0x80 || item[0] == '-' || item[0] == ':' {
			item = scan.Trim(item)
			if len(item) == 0 || isDashes(item) {
				return row
			}
		}
		if len(name) > 0 && (item[0]|name[0] >= 0x80 || item[0]|0x20 == name[0]|0x20) && bytes.EqualFold(scan.Trim(item), name) {
			return row
		}
	}
	return rows
}
