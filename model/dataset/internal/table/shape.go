package table

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// separators are in order of preference: a comma is the likeliest inside a cell.
// Spaces, which titles and cells hold too, come only after all of these.
var separators = []string{hiveSeparator, doubleColon, "\t", ";", "|", ","}

// ErrSequences says that a file is no table, but has a user and then items on each line. No line has been taken from it.
var ErrSequences = errors.New("one user a line")

// sample is the first lines of a file. At least one is not blank.
type sample struct {
	lines   [][]byte
	options schema.Options
}

func (s sample) from(line int) sample { return sample{s.lines[line:], s.options} }

func (s sample) dialect(separator string) dialect { return dialect{separator, s.options.Quote} }

// findShape finds a table's separator and header.
func (s sample) findShape() (shape, error) {
	if s.options.Header != schema.NoHeader {
		wanted := slices.DeleteFunc([]schema.Role{s.options.User, s.options.Item}, s.options.IsPartition)
		if found, named := s.namedTable(wanted...); named && len(wanted) > 0 {
			return found, nil
		}
	}
	return s.unnamedTable()
}

// namedTable finds the first line that names all the wanted columns.
func (s sample) namedTable(wanted ...schema.Role) (found shape, named bool) {
	for _, candidates := range [][]string{separators, {spaces}} {
		for i, line := range s.lines {
			for _, separator := range candidates {
				d := s.dialect(separator)
				cells := d.cells(line)
				if slices.ContainsFunc(wanted, func(role schema.Role) bool { return !role.IsIn(cells) }) {
					continue
				}
				// A title, "Sales by user and item", has the names too, but not the rows' width.
				if separator != spaces || s.from(i+1).commonWidth(d) == len(cells) || i+1 == len(s.lines) {
					return shape{dialect: d, linesAbove: i + 1, header: cells}, true
				}
			}
		}
	}
	return shape{}, false
}

// unnamedTable goes by the shape of the rows. It serves columns that are given
// by position, and finds the header that an error should show.
func (s sample) unnamedTable() (shape, error) {
	d, o := s.commonDialect(), s.options
	if d.separator == "" {
		return shape{}, fmt.Errorf("no comma, semicolon, tab, |, :: or space separates the columns of %s", scan.Excerpt(scan.Filled(s.lines)[0]))
	}
	guessing := o.Format == "" && o.User.Given == "" && o.Item.Given == ""
	if guessing && s.isRagged(d) {
		if !s.isMostlyIDs(d) {
			return shape{}, fmt.Errorf("no header was found, and the lines differ in length; if %s is a user and then items, give Options.Format=sequences", scan.Excerpt(scan.Filled(s.lines)[0]))
		}
		return shape{}, ErrSequences
	}
	width := s.commonWidth(d)
	found := shape{dialect: d, width: width, filledWidth: width}
	top := s.firstOfWidth(d, width)
	cells := d.cells(s.lines[top])
	hasHeader := o.Header == schema.WithHeader
	if o.Header == "" && d.separator != doubleColon {
		var sure bool
		if hasHeader, sure = s.from(top+1).isHeader(cells, d); !sure && o.User.IsPosition() && o.Item.IsPosition() {
			return shape{}, fmt.Errorf("line %d: %s could be a header or an event; say which with Options.Header=yes or Options.Header=no", top+1, scan.Excerpt(s.lines[top]))
		}
	}
	if hasHeader {
		found.header, found.linesAbove = cells, top+1
		return found, nil
	}
	// Above the first full row, only comments and lines of a single cell are titles.
	found.linesAbove = s.firstOfWidth(d, 2)
	if guessing && width == 2 && s.from(top).secondCellsAreLists(d) {
		return shape{}, fmt.Errorf("line %d: %s could be a user and one item, or a user and several; say which with Options.Format=table or Options.Format=sequences", top+1, scan.Excerpt(s.lines[top]))
	}
	return found, nil
}

// firstOfWidth takes an open quote for text, so that such a row is read, and refused, and does not pass for a title.
func (s sample) firstOfWidth(d dialect, least int) int {
	return slices.IndexFunc(s.lines, func(line []byte) bool { return !scan.IsComment(line) && len(d.split(line, true).cells) >= least })
}

// widths counts the lines of each width above 1.
func (s sample) widths(d dialect) (linesOfWidth map[int]int, lines int) {
	linesOfWidth = map[int]int{}
	for _, line := range s.lines {
		if width := len(d.cells(line)); width > 1 && !scan.IsComment(line) {
			linesOfWidth[width]++
			lines++
		}
	}
	return linesOfWidth, lines
}

func (s sample) commonWidth(d dialect) (common int) {
	linesOfWidth, _ := s.widths(d)
	for width, lines := range linesOfWidth {
		if cmp.Or(cmp.Compare(lines, linesOfWidth[common]), cmp.Compare(width, common)) > 0 {
			common = width
		}
	}
	return common
}

// commonDialect has the separator that gives the most lines one width, or none.
func (s sample) commonDialect() (best dialect) {
	bestAlike, bestSplit := 0, 0
	for _, separator := range separators {
		d := s.dialect(separator)
		linesOfWidth, split := s.widths(d)
		if alike := linesOfWidth[s.commonWidth(d)]; alike > bestAlike {
			best, bestAlike, bestSplit = d, alike, split
		}
	}
	if _, split := s.widths(s.dialect(spaces)); split > 2*bestSplit {
		return s.dialect(spaces)
	}
	return best
}

// isRagged tells lists of items from rows, whose widths differ only by a few empty cells.
func (s sample) isRagged(d dialect) bool {
	linesOfWidth, lines := s.widths(d)
	if len(linesOfWidth) < 2 || len(linesOfWidth) == 2 && d.separator != spaces {
		return false
	}
	return 4*linesOfWidth[s.commonWidth(d)] < 3*lines && !s.hasTimes(d)
}

// isMostlyIDs keeps prose, such as a README that a wildcard caught, from passing for users and items.
func (s sample) isMostlyIDs(d dialect) bool {
	withDigits, all := 0, 0
	for _, line := range scan.Filled(s.lines) {
		for _, text := range d.cells(line) {
			if all++; scan.HasDigit(text) {
				withDigits++
			}
		}
	}
	return 4*withDigits > 3*all
}

// hasTimes looks for a column in which most lines have a time.
func (s sample) hasTimes(d dialect) bool {
	times, rows := map[int]int{}, scan.Filled(s.lines)
	for _, line := range rows {
		cells := d.cells(line)
		for column, text := range cells[:min(len(cells), schema.MaxSampledColumns)] {
			if s.options.Prober.Probe(text).Kind.IsTime() {
				if times[column]++; 2*times[column] > len(rows) {
					return true
				}
			}
		}
	}
	return false
}

func (s sample) secondCellsAreLists(d dialect) bool {
	lists, rows := 0, scan.Filled(s.lines)
	for _, line := range rows {
		if bytes.ContainsAny(scan.Cell(d.cells(line), 1), " ,;|") {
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
func (s sample) isHeader(first [][]byte, d dialect) (is, sure bool) {
	if first == nil || slices.ContainsFunc(first, idLike.Match) {
		return false, true
	}
	form := func(text []byte) string { return string(digitRuns.ReplaceAll(text, []byte("0"))) }
	for _, line := range s.lines {
		cells := d.cells(line)
		if slices.EqualFunc(cells, first, bytes.Equal) {
			continue // joined files, or an event twice
		}
		for column, text := range cells {
			if len(text) > 0 && form(text) == form(scan.Cell(first, column)) {
				return false, true
			}
			sure = sure || scan.HasDigit(text)
		}
	}
	return true, sure
}
