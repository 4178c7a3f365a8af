package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// ErrQuote marks a fault that another Options.Quote may cure.
var ErrQuote = errors.New("quote")

// quoted is what rows needs for a row that has quotes.
type quoted struct {
	text []byte // the row, unescaped
	ends []int  // of its cells in text

	firstLine []byte // of the row; a copy once a later line has been read
	copied    []byte
	// isEvent, if set, tells whether a line inside quotes looks like a row of its own.
	isEvent func(firstLine, line []byte) bool
	// lenient takes a quote that the last line leaves open for text.
	lenient bool
	// sawBackslash says that a quote inside this row's quotes followed a backslash.
	sawBackslash bool
}

func (r *rows) splitQuoted(line []byte) error {
	r.text, r.ends, r.firstLine, r.sawBackslash = r.text[:0], r.ends[:0], line, false
	strayQuotes := false
	for more := true; more; {
		var cell []byte
		if string(r.separator) == spaces {
			line = bytes.TrimLeft(line, spaces)
		}
		start, startLine := len(r.text), r.lines.Number
		if opened, isQuoted := bytes.CutPrefix(bytes.TrimLeft(line, " "), []byte(`"`)); isQuoted {
			after, err := r.appendQuoted(opened)
			stray, _, _ := bytes.Cut(after, r.separator)
			switch {
			case err != nil && !r.lenient:
				return err
			case err == nil && scan.IsBlank(stray):
				line = after
			case r.lines.Number == startLine:
				r.text = r.text[:start] // the quotes are text, as in: "Best dad" mug
			default:
				return r.errUnclosed("")
			}
		}
		cell, line, more = bytes.Cut(line, r.separator)
		strayQuotes = strayQuotes || r.sawBackslash && bytes.IndexByte(cell, '"') >= 0
		r.text = append(r.text, cell...)
		r.ends = append(r.ends, len(r.text))
	}
	if r.sawBackslash && !r.lenient && (strayQuotes || r.nextLineClosesAQuote()) {
		return r.errBackslash()
	}
	start := 0
	for _, end := range r.ends {
		r.cells = append(r.cells, scan.Trim(r.text[start:end]))
		start = end
	}
	return nil
}

// nextLineClosesAQuote finds the rest of a cell whose first line seemed to end it.
func (r *rows) nextLineClosesAQuote() bool {
	next, _ := r.lines.Peek(1) // a failure comes again with the next row
	before, _, hasQuote := bytes.Cut(scan.Cell(next, 0), []byte(`"`))
	before = scan.Trim(before)
	return hasQuote && len(before) > 0 && !bytes.Contains(before, r.separator) && bytes.HasSuffix(r.text, []byte(`\`))
}

// appendQuoted takes text up to the closing quote, which may be on a later
// line, and returns the rest of that line.
func (r *rows) appendQuoted(line []byte) ([]byte, error) {
	appendLine := r.appendDoubled
	if r.quote == schema.QuoteBackslash {
		appendLine = r.appendEscaped
	}
	for {
		if after, closed := appendLine(line); closed {
			return after, nil
		}
		if r.lines.Number == r.line {
			r.copied = append(r.copied[:0], r.firstLine...)
			r.firstLine = r.copied
		}
		var err error
		if line, err = r.lines.Next(); errors.Is(err, io.EOF) || len(r.text) > scan.MaxLineBytes {
			return nil, r.errUnclosed("")
		} else if err != nil {
			return nil, err
		}
		if r.isEvent != nil && r.isEvent(r.firstLine, line) {
			return nil, r.errUnclosed(fmt.Sprintf(" before line %d, which looks like a row of its own (if one cell does hold both lines, give Options.Quote=csv)", r.lines.Number))
		}
		r.text = append(r.text, '\n')
	}
}

// appendDoubled reads "" as a quote, as CSV writes it.
func (r *rows) appendDoubled(line []byte) (after []byte, closed bool) {
	for {
		inside, after, closed := bytes.Cut(line, []byte(`"`))
		r.text = append(r.text, inside...)
		r.sawBackslash = r.sawBackslash || closed && r.quote == "" && bytes.HasSuffix(inside, []byte(`\`))
		if !bytes.HasPrefix(after, []byte(`"`)) {
			return after, closed
		}
		r.text, line = append(r.text, '"'), after[1:]
	}
}

// appendEscaped reads \" as a quote and \\ as a backslash, as Spark writes them.
func (r *rows) appendEscaped(line []byte) (after []byte, closed bool) {
	for i := 0; i < len(line); i++ {
		if line[i] == '"' {
			return line[i+1:], true
		}
		if line[i] == '\\' && i+1 < len(line) && (line[i+1] == '"' || line[i+1] == '\\') {
			i++
		}
		r.text = append(r.text, line[i])
	}
	return nil, false
}

func (r *rows) errUnclosed(where string) error {
	if r.sawBackslash {
		return r.errBackslash()
	}
	return fmt.Errorf("line %d: a %w is opened and not closed%s; remove it or, if quotes are plain text in this file, give Options.Quote=none", r.line, ErrQuote, where)
}

func (r *rows) errBackslash() error {
	return fmt.Errorf("line %d: a %w inside quotes follows a backslash, as Spark writes it; give Options.Quote=backslash or, if the backslash is plain text, Options.Quote=csv", r.line, ErrQuote)
}

// isEvent reports whether a line that a quote has swallowed would be a row of the table without that quote.
func (t *table) isEvent(firstLine, line []byte) bool {
	if !bytes.Contains(line, []byte(t.separator)) {
		return false
	}
	own, other := t.split(firstLine, true), t.split(line, true)
	for _, column := range []int{t.User, t.Item} {
		if column != schema.Absent && len(t.Cell(other.cells, column)) == 0 {
			return false
		}
	}
	if t.Time != schema.Absent && t.Time < t.Width && !slices.Contains(t.TextLists, t.Time) {
		kindIn := func(r *rows) timeparse.Kind { return t.prober.Probe(scan.Cell(r.cells, t.Time)).Kind }
		kind := kindIn(other)
		return other.slots <= max(t.Width, t.slots) && (kind.IsTime() || kind == timeparse.Number && kindIn(own) == kind)
	}
	id := t.User
	if id == schema.Absent || id >= t.Width {
		id = t.Item
	}
	// Prose has a space after its commas, where a row has none.
	spaced := func(line []byte) bool { return bytes.Count(line, []byte(t.separator+" ")) >= other.slots-1 }
	return own.slots == other.slots && spaced(firstLine) == spaced(line) && areAlike(t.Cell(own.cells, id), t.Cell(other.cells, id))
}

// areAlike tells two ids from an id and some words.
func areAlike(a, b []byte) bool {
	hasSpace := func(text []byte) bool { return bytes.IndexByte(text, ' ') >= 0 }
	return hasSpace(a) == hasSpace(b) && (scan.HasDigit(a) == scan.HasDigit(b) || len(a) == len(b))
}
