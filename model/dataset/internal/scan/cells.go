// Package scan turns a file into lines, and has what the readers of all formats do to a cell's text.
package scan

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// Input past these limits is refused.
const (
	MaxLineBytes = 16 << 20 // a row of a log, with the line breaks inside its quotes
	MaxTextBytes = 1024     // a user, an item, an action, a label or a column's name
)

// RowsBetweenChecks is how often a reader looks whether it was cancelled.
const RowsBetweenChecks = 1 << 10

// Trim drops spaces, and the byte-order marks that joined files hold.
func Trim(cell []byte) []byte {
	isPlain := func(b byte) bool { return ' ' < b && b < utf8.RuneSelf }
	if len(cell) == 0 || isPlain(cell[0]) && isPlain(cell[len(cell)-1]) {
		return cell
	}
	return bytes.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}

// Cell returns nil for a column that the row does not have.
func Cell(cells [][]byte, column int) []byte {
	if uint(column) < uint(len(cells)) {
		return cells[column]
	}
	return nil
}

// Unquote drops a pair of single or double quotes around the text.
func Unquote[Text string | []byte](text Text) (inside Text, quoted bool) {
	if len(text) >= 2 && text[0] == text[len(text)-1] && (text[0] == '"' || text[0] == '\'') {
		return text[1 : len(text)-1], true
	}
	return text, false
}

func IsDigit(b byte) bool { return '0' <= b && b <= '9' }

func HasDigit(text []byte) bool { return slices.ContainsFunc(text, IsDigit) }

func IsBlank(line []byte) bool { return len(Trim(line)) == 0 }

func IsComment(line []byte) bool { return bytes.HasPrefix(line, []byte("# ")) }

var rounded = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)

// IsRounded finds a long number that a spreadsheet has cut to a few digits.
func IsRounded(text []byte) bool {
	return len(text) > 5 && text[len(text)-3] == '+' && rounded.Match(text)
}

var exponent = regexp.MustCompile(`^\d\.(\d+)[eE]\+?(\d\d?)$`)

// PlainNumber undoes what storing a whole number as a float does to it, as in 20240131.0 or 2.0240131E+07. Other text stays as it is.
func PlainNumber(text []byte) []byte {
	if bytes.IndexByte(text, '.') < 0 {
		return text
	}
	if parts := exponent.FindSubmatch(text); parts != nil {
		if power, _ := strconv.Atoi(string(parts[2])); len(parts[1]) >= power || bytes.IndexByte(text, 'e') >= 0 { // a spreadsheet's E may hide digits
			number, _ := strconv.ParseFloat(string(text), 64)
			return strconv.AppendFloat(nil, number, 'f', -1, 64)
		}
	}
	if whole, fraction, _ := bytes.Cut(text, []byte(".")); len(bytes.Trim(fraction, "0")) == 0 {
		return whole
	}
	return text
}

// Filled leaves out blank lines and comments, unless there is nothing but comments.
func Filled(lines [][]byte) [][]byte {
	filled := slices.DeleteFunc(slices.Clone(lines), IsBlank)
	if rows := slices.DeleteFunc(slices.Clone(filled), IsComment); len(rows) > 0 {
		return rows
	}
	return filled
}

// Excerpt quotes the start of a user's text for a message.
func Excerpt(text []byte) string {
	const longest = 80
	if len(text) > longest {
		return fmt.Sprintf("%.*q...", longest, text)
	}
	return fmt.Sprintf("%q", text)
}

// Texts lie end to end, so that many cost few allocations.
type Texts struct {
	Bytes []byte
	ends  []int
}

func (t *Texts) Add(text []byte) {
	t.Bytes = append(t.Bytes, text...)
	t.ends = append(t.ends, len(t.Bytes))
}

func (t *Texts) At(i int) []byte {
	if i == 0 {
		return t.Bytes[:t.ends[0]]
	}
	return t.Bytes[t.ends[i-1]:t.ends[i]]
}

func (t *Texts) Len() int { return len(t.ends) }

func (t *Texts) Reset() { t.Bytes, t.ends = t.Bytes[:0], t.ends[:0] }
