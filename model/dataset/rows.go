package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// rows splits lines into trimmed cells. encoding/csv would allocate for each
// row, has no bound on a row's size, and cannot split at "::".
type rows struct {
	lines     *lines
	separator []byte
	line      int // where the row last returned starts

	cells [][]byte
	text  []byte // a row with quotes, unescaped
	ends  []int  // of its cells in text
}

const (
	doubleColon   = "::"
	hiveSeparator = "\x01"
	spaces        = " " // a run of them is one separator
)

// next returns a row without its trailing empty cells, valid until the next
// call, or io.EOF.
func (r *rows) next() ([][]byte, error) {
	line, err := r.lines.next()
	if err != nil {
		return nil, err
	}
	r.line, r.cells = r.lines.number, r.cells[:0]
	if string(r.separator) != doubleColon && bytes.IndexByte(line, '"') >= 0 {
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
			r.cells = append(r.cells, trim(cell))
		}
	}
	for len(r.cells) > 0 && len(r.cells[len(r.cells)-1]) == 0 {
		r.cells = r.cells[:len(r.cells)-1]
	}
	return r.cells, nil
}

// appendCells is a plain loop: cells are too short for a search to pay.
func appendCells(cells [][]byte, line []byte, separator byte) [][]byte {
	start := 0
	for i, b := range line {
		if b == separator {
			cells, start = append(cells, trim(line[start:i])), i+1
		}
	}
	return append(cells, trim(line[start:]))
}

// appendWords splits at spaces and tabs, but keeps a time of day with its date.
func appendWords(words [][]byte, line []byte) [][]byte {
	line = trim(line)
	for start, end, previous := 0, 0, absent; start < len(line); start = end + 1 {
		for end = start; end < len(line) && line[end] != ' ' && line[end] != '\t'; {
			end++
		}
		switch word := line[start:end]; {
		case len(word) == 0:
		case previous != absent && len(word) > 3 && isDigit(word[0]) && (word[1] == ':' || word[2] == ':') && isDateLike(words[len(words)-1]):
			words[len(words)-1] = line[previous:end]
		default:
			words, previous = append(words, word), start
		}
	}
	return words
}

func isDateLike(word []byte) bool {
	return isDigit(word[0]) && isDigit(word[len(word)-1]) && bytes.ContainsAny(word, "-/.")
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func (r *rows) splitQuoted(line []byte) error {
	r.text, r.ends = r.text[:0], r.ends[:0]
	for more := true; more; {
		var cell []byte
		if string(r.separator) == spaces {
			line = bytes.TrimLeft(line, spaces)
		}
		start, startLine := len(r.text), r.lines.number
		if opened, isQuoted := bytes.CutPrefix(bytes.TrimLeft(line, " "), []byte(`"`)); isQuoted {
			after, err := r.appendQuoted(opened)
			if err != nil {
				return err
			}
			if stray, _, _ := bytes.Cut(after, r.separator); len(trim(stray)) == 0 {
				line = after
			} else if r.lines.number == startLine {
				r.text = r.text[:start] // the quotes are text, as in: "Best dad" mug
			} else {
				return r.unclosed()
			}
		}
		cell, line, more = bytes.Cut(line, r.separator)
		r.text = append(r.text, cell...)
		r.ends = append(r.ends, len(r.text))
	}
	start := 0
	for _, end := range r.ends {
		r.cells = append(r.cells, trim(r.text[start:end]))
		start = end
	}
	return nil
}

// appendQuoted takes text up to the closing quote, which may be on a later
// line, and returns the rest of that line.
func (r *rows) appendQuoted(line []byte) ([]byte, error) {
	for {
		inside, after, closed := bytes.Cut(line, []byte(`"`))
		r.text = append(r.text, inside...)
		if closed {
			if len(after) == 0 || after[0] != '"' {
				return after, nil
			}
			r.text, line = append(r.text, '"'), after[1:]
			continue
		}
		var err error
		if line, err = r.lines.next(); errors.Is(err, io.EOF) || len(r.text) > maxLineBytes {
			return nil, r.unclosed()
		} else if err != nil {
			return nil, err
		}
		r.text = append(r.text, '\n')
	}
}

func (r *rows) unclosed() error {
	return fmt.Errorf("line %d: a quote is opened and not closed", r.line)
}

// trim drops spaces, and the byte-order marks that joined files hold.
func trim(cell []byte) []byte {
	isPlain := func(b byte) bool { return ' ' < b && b < utf8.RuneSelf }
	if len(cell) == 0 || isPlain(cell[0]) && isPlain(cell[len(cell)-1]) {
		return cell
	}
	return bytes.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}
