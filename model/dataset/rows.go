package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// lines reads text a line at a time, and can look ahead.
type lines struct {
	scanner *bufio.Scanner
	ahead   [][]byte
	number  int // of the line last returned, from 1
}

func newLines(text io.Reader) *lines {
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, bufferBytes), MaxLineBytes)
	scanner.Split(scanLine)
	return &lines{scanner: scanner}
}

func newLinesOf(line []byte) *lines {
	return &lines{scanner: bufio.NewScanner(bytes.NewReader(nil)), ahead: [][]byte{line}}
}

// scanLine ends a line at LF, CRLF or CR.
func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexByte(data, '\n')
	if end < 0 {
		end = len(data)
	}
	if cr := bytes.IndexByte(data[:end], '\r'); cr >= 0 && cr+1 < end {
		return cr + 1, data[:cr], nil
	}
	if end == len(data) && (!atEOF || end == 0) {
		return 0, nil, nil
	}
	return min(end+1, len(data)), bytes.TrimSuffix(data[:end], []byte("\r")), nil
}

// peek returns up to n coming lines.
func (l *lines) peek(n int) ([][]byte, error) {
	for size := 0; len(l.ahead) < n && size < MaxLineBytes && l.scanner.Scan(); size += len(l.scanner.Bytes()) {
		l.ahead = append(l.ahead, bytes.Clone(l.scanner.Bytes()))
	}
	return l.ahead, l.failure()
}

// next returns a line that is valid until the next call, or io.EOF.
func (l *lines) next() (line []byte, err error) {
	if len(l.ahead) > 0 {
		line, l.ahead = l.ahead[0], l.ahead[1:]
	} else if l.scanner.Scan() && l.scanner.Err() == nil {
		line = l.scanner.Bytes()
	} else if err := l.failure(); err != nil {
		return nil, err
	} else {
		return nil, io.EOF
	}
	l.number++
	return line, nil
}

func (l *lines) failure() error {
	switch err := l.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d is longer than the limit of %d MiB", l.number+len(l.ahead)+1, MaxLineBytes>>20)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the file is cut short")
	default:
		return err
	}
}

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

const doubleColon = "::"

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

func (r *rows) splitQuoted(line []byte) error {
	r.text, r.ends = r.text[:0], r.ends[:0]
	for more := true; more; {
		var cell []byte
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
		if line, err = r.lines.next(); errors.Is(err, io.EOF) || len(r.text) > MaxLineBytes {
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
