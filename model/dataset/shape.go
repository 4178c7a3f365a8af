package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// sampleLines bounds the search for a header under titles and comments.
const sampleLines = 64

// separators are in order of preference: a comma is the likeliest inside a cell.
// Spaces, which titles and cells hold too, come only after all of these.
var separators = []string{hiveSeparator, doubleColon, "\t", ";", "|", ","}

// errSequences says that a file is no table, but has a user and then items on each line.
var errSequences = errors.New("one user a line")

// sample is the first lines of a file. At least one is not blank.
type sample [][]byte

func isBlank(line []byte) bool { return len(trim(line)) == 0 }

// findLayout finds a table's separator, header and columns.
func (s sample) findLayout(roles roles, options Options) (table *layout, err error) {
	if options.Header != noHeader {
		table = s.namedTable(roles.user, roles.item)
	}
	if table == nil {
		if table, err = s.unnamedTable(&roles, options); err != nil {
			return nil, err
		}
	}
	table.width = s.widthOf(table)
	if err := roles.assign(table); err != nil {
		return nil, fmt.Errorf("line %d: %w", max(table.linesAbove, 1), err)
	}
	if table.header != nil && table.time == absent && roles.time.given == "" {
		if column := s[table.linesAbove:].timeColumn(table.separator); column != absent && !slices.Contains(table.used(), column) {
			return nil, fmt.Errorf("line %d: %w", table.linesAbove, table.mayBeTime(column))
		}
	}
	return table, nil
}

// widthOf is the most cells that a row may have. A row with more has a stray
// separator, which would shift its columns.
func (s sample) widthOf(table *layout) int {
	slots := func(line []byte) int { return 1 + bytes.Count(line, []byte(table.separator)) }
	switch {
	case table.separator == spaces || table.linesAbove == len(s):
		return max(table.width, len(table.header))
	case table.header == nil:
		return max(table.width, slots(s[table.linesAbove]))
	}
	// A last column may have no name, if the first row fills it.
	filled := len(splitLine(s[table.linesAbove], table.separator))
	return max(len(table.header), min(filled, slots(s[table.linesAbove-1])))
}

// namedTable finds the first line that names all the wanted columns.
func (s sample) namedTable(wanted ...role) *layout {
	for _, candidates := range [][]string{separators, {spaces}} {
		for i, line := range s {
			for _, separator := range candidates {
				cells := splitLine(line, separator)
				if slices.ContainsFunc(wanted, func(r role) bool { return r.matches(cells) == nil }) {
					continue
				}
				// A title, "Sales by user and item", has the names too, but not the rows' width.
				if separator != spaces || s[i+1:].commonWidth(spaces) == len(cells) || i+1 == len(s) {
					return &layout{separator: separator, linesAbove: i + 1, header: cells}
				}
			}
		}
	}
	return nil
}

// unnamedTable goes by the shape of the rows. It serves columns that are given
// by position, and finds the header that an error should show.
func (s sample) unnamedTable(roles *roles, options Options) (*layout, error) {
	separator := s.commonSeparator()
	if separator == "" {
		return nil, fmt.Errorf("no comma, semicolon, tab, |, :: or space separates the columns of %s", excerpt(s.rows()[0]))
	}
	guessing := options.Format == "" && roles.user.given == "" && roles.item.given == ""
	if guessing && s.isRagged(separator) {
		if !s.isMostlyIDs(separator) {
			return nil, fmt.Errorf("no header was found, and the lines differ in length; if %s is a user and then items, give --format sequences", excerpt(s.rows()[0]))
		}
		return nil, errSequences
	}
	table := &layout{separator: separator, width: s.commonWidth(separator)}
	top := slices.IndexFunc(s, func(line []byte) bool { return !isComment(line) && len(splitLine(line, separator)) >= table.width })
	cells := splitLine(s[top], separator)
	hasHeader := options.Header == withHeader
	if options.Header == "" && separator != doubleColon {
		var sure bool
		if hasHeader, sure = s[top+1:].isHeader(cells, separator); !sure && roles.user.isPosition() && roles.item.isPosition() {
			return nil, fmt.Errorf("line %d: %s could be a header or an event; say which with --header yes or --header no", top+1, excerpt(s[top]))
		}
	}
	if hasHeader {
		table.header, table.linesAbove = cells, top+1
		return table, nil
	}
	// Above the first full row, only comments and lines of a single cell are titles.
	table.linesAbove = slices.IndexFunc(s, func(line []byte) bool { return !isComment(line) && len(splitLine(line, separator)) > 1 })
	if guessing && table.width == 2 && s[top:].secondCellsAreLists(separator) {
		return nil, fmt.Errorf("line %d: %s could be a user and one item, or a user and several; say which with --format table or --format sequences", top+1, excerpt(s[top]))
	}
	if separator == doubleColon || table.width == 2 {
		roles.user.given, roles.item.given = cmp.Or(roles.user.given, "1"), cmp.Or(roles.item.given, "2")
		if table.width == 4 {
			roles.time.given = cmp.Or(roles.time.given, "4")
		}
	}
	if roles.user.given == "" || roles.item.given == "" || roles.time.given == "" && table.width > 2 {
		return nil, s.needsPositions(table, top)
	}
	return table, nil
}

func (s sample) needsPositions(table *layout, top int) error {
	advice := fmt.Sprintf("--time %d (or --time none), or --format sequences if a line is a user and then items", max(table.width, 3))
	if column := s[top:].timeColumn(table.separator); column > 1 {
		advice = fmt.Sprintf("--time %d", column+1)
	}
	return fmt.Errorf("line %d: no header was found above %s; give positions, such as --user 1 --item 2 %s", top+1, excerpt(s[top]), advice)
}

func isComment(line []byte) bool { return bytes.HasPrefix(line, []byte("# ")) }

// rows leaves out blank lines and comments, unless there is nothing else.
func (s sample) rows() sample {
	filled := slices.DeleteFunc(slices.Clone(s), isBlank)
	if rows := slices.DeleteFunc(slices.Clone(filled), isComment); len(rows) > 0 {
		return rows
	}
	return filled
}

// widths counts the lines of each width above 1.
func (s sample) widths(separator string) (linesOfWidth map[int]int, lines int) {
	linesOfWidth = map[int]int{}
	for _, line := range s {
		if width := len(splitLine(line, separator)); width > 1 && !isComment(line) {
			linesOfWidth[width]++
			lines++
		}
	}
	return linesOfWidth, lines
}

func (s sample) commonWidth(separator string) (common int) {
	linesOfWidth, _ := s.widths(separator)
	for width, lines := range linesOfWidth {
		if cmp.Or(cmp.Compare(lines, linesOfWidth[common]), cmp.Compare(width, common)) > 0 {
			common = width
		}
	}
	return common
}

// commonSeparator finds the separator that gives the most lines one width, or is empty.
func (s sample) commonSeparator() (best string) {
	bestAlike, bestSplit := 0, 0
	for _, separator := range separators {
		linesOfWidth, split := s.widths(separator)
		if alike := linesOfWidth[s.commonWidth(separator)]; alike > bestAlike {
			best, bestAlike, bestSplit = separator, alike, split
		}
	}
	if _, split := s.widths(spaces); split > 2*bestSplit {
		return spaces
	}
	return best
}

// isRagged tells lists of items from rows, whose widths differ only by a few empty cells.
func (s sample) isRagged(separator string) bool {
	linesOfWidth, lines := s.widths(separator)
	if len(linesOfWidth) < 2 || len(linesOfWidth) == 2 && separator != spaces || s.timeColumn(separator) != absent {
		return false
	}
	return 4*linesOfWidth[s.commonWidth(separator)] < 3*lines
}

// isMostlyIDs keeps prose, such as a README that a wildcard caught, from passing for users and items.
func (s sample) isMostlyIDs(separator string) bool {
	withDigits, all := 0, 0
	for _, line := range s.rows() {
		for _, text := range splitLine(line, separator) {
			if all++; digitRuns.Match(text) {
				withDigits++
			}
		}
	}
	return 4*withDigits > 3*all
}

var timeLike = regexp.MustCompile(`^([89]\d{8}|1\d{9}(\d{3}){0,3})(\.\d+)?$|^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b`)

// timeColumn finds the last column in which most lines have something like a time.
func (s sample) timeColumn(separator string) int {
	times, found, rows := map[int]int{}, absent, s.rows()
	for _, line := range rows {
		for column, text := range splitLine(line, separator) {
			if timeLike.Match(text) {
				if times[column]++; 2*times[column] > len(rows) {
					found = max(found, column)
				}
			}
		}
	}
	return found
}

func (s sample) secondCellsAreLists(separator string) bool {
	lists, rows := 0, s.rows()
	for _, line := range rows {
		if bytes.ContainsAny(cell(splitLine(line, separator), 1), " ,;|") {
			lists++
		}
	}
	return 2*lists > len(rows)
}

var (
	digitRuns = regexp.MustCompile(`\d+`)
	idLike    = regexp.MustCompile(`^-?\d|\d.*\d.*\d`)
)

// isHeader compares a first row with the rows below it.
func (s sample) isHeader(first [][]byte, separator string) (is, sure bool) {
	if slices.ContainsFunc(first, idLike.Match) {
		return false, true
	}
	form := func(text []byte) string { return string(digitRuns.ReplaceAll(text, []byte("0"))) }
	for _, line := range s {
		cells := splitLine(line, separator)
		if slices.EqualFunc(cells, first, bytes.Equal) {
			continue // joined files, or an event twice
		}
		for column, text := range cells {
			if len(text) > 0 && form(text) == form(cell(first, column)) {
				return false, true
			}
			sure = sure || digitRuns.Match(text)
		}
	}
	return true, sure
}

func splitLine(line []byte, separator string) [][]byte {
	row := rows{lines: newLinesOf(line), separator: []byte(separator)}
	cells, _ := row.next() // a line with an open quote is no header, and has no cells
	return cells
}
