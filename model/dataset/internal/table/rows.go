package table

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// rows splits lines into trimmed cells. encoding/csv would allocate for each
// row, has no bound on a row's size, and cannot split at "::".
type rows struct {
	lines     *scan.Lines
	separator []byte
	quote     string
	line      int // where the row last returned starts
	slots     int // its cells, with the empty ones at its end

	cells [][]byte
	quoted
}

const (
	doubleColon   = "::"
	hiveSeparator = "\x01"
	spaces        = " " // a run of them is one separator
)

// next returns a row without its trailing empty cells, valid until the next
// call, or io.EOF.
func (r *rows) next() ([][]byte, error) {
	line, err := r.lines.Next()
	if err != nil {
		return nil, err
	}
	r.line, r.cells = r.lines.Number, r.cells[:0]
	if bytes.IndexByte(line, '"') >= 0 && string(r.separator) != doubleColon && r.quote != schema.QuoteNone {
		if err := r.splitQuoted(line); err != nil {
			return nil, err
		}
	} else if string(r.separator) == spaces {
		r.cells = appendWords(r.cells, line)
	} else if len(r.separator) == 1 {
		r.cells = appendCells(r.cells, line, r.separator[0])
	} else {
		for more := true; more; {
			var cell []byte
			cell, line, more = bytes.Cut(line, r.separator)
			r.cells = append(r.cells, scan.Trim(cell))
		}
	}
	r.slots = len(r.cells)
	for len(r.cells) > 0 && len(r.cells[len(r.cells)-1]) == 0 {
		r.cells = r.cells[:len(r.cells)-1]
	}
	return r.cells, nil
}

// appendCells looks at eight bytes at a time: cells are too short for a search to pay.
func appendCells(cells [][]byte, line []byte, separator byte) [][]byte {
	const ones, lowBits = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	start, at := 0, 0
	for ; at+8 <= len(line); at += 8 {
		word := binary.LittleEndian.Uint64(line[at:]) ^ ones*uint64(separator)
		for zeros := ^((word&lowBits + lowBits) | word | lowBits); zeros != 0; zeros &= zeros - 1 {
			end := at + bits.TrailingZeros64(zeros)/8
			cells, start = append(cells, scan.Trim(line[start:end])), end+1
		}
	}
	for ; at < len(line); at++ {
		if line[at] == separator {
			cells, start = append(cells, scan.Trim(line[start:at])), at+1
		}
	}
	return append(cells, scan.Trim(line[start:]))
}

// appendWords splits at spaces and tabs, but keeps a time of day with its date.
func appendWords(words [][]byte, line []byte) [][]byte {
	line = scan.Trim(line)
	for start, end, previous := 0, 0, schema.Absent; start < len(line); start = end + 1 {
		for end = start; end < len(line) && line[end] != ' ' && line[end] != '\t'; {
			end++
		}
		switch word := line[start:end]; {
		case len(word) == 0:
		case previous != schema.Absent && len(word) > 3 && scan.IsDigit(word[0]) && (word[1] == ':' || word[2] == ':') && isDateLike(words[len(words)-1]):
			words[len(words)-1] = line[previous:end]
		default:
			words, previous = append(words, word), start
		}
	}
	return words
}

func isDateLike(word []byte) bool {
	return scan.IsDigit(word[0]) && scan.IsDigit(word[len(word)-1]) && bytes.ContainsAny(word, "-/.")
}
