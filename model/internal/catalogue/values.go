package catalogue

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// isPlaceholder finds what people write for an unknown number, boolean or date. As a category it could be a value.
func isPlaceholder(cell string) bool {
	switch cell {
	case "", "NA", "N/A", "n/a", "None", "NaT", "-", "?", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!":
		return true
	}
	return false
}

func isNaN(cell string) bool { return strings.EqualFold(cell, "nan") }

// ParseBoolean reads the spellings of programs, databases and spreadsheets.
func ParseBoolean(cell string) (value float64, ok bool) {
	switch strings.ToLower(cell) {
	case "true", "yes", "y", "t", "1", "1.0", "wahr", "vrai", "verdadero":
		return 1, true
	case "false", "no", "n", "f", "0", "0.0", "falsch", "faux", "falso":
		return 0, true
	}
	return 0, false
}

var dateLayouts = []string{time.DateOnly, time.RFC3339, time.DateTime, "2006-01-02T15:04:05"}

// ParseDate reads ISO 8601 as Unix seconds, in UTC unless it names a zone.
func ParseDate(cell string) (seconds float64, ok bool) {
	for _, layout := range dateLayouts {
		if moment, err := time.Parse(layout, cell); err == nil {
			return float64(moment.Unix()), true
		}
	}
	return 0, false
}

// parseMoment reads a date, a spreadsheet's day number, or a Unix time in the unit that its size shows.
func parseMoment(cell string) (seconds float64, ok bool) {
	if seconds, ok = ParseDate(cell); ok {
		return seconds, true
	}
	if day, err := time.Parse("20060102", cell); err == nil {
		return float64(day.Unix()), true
	}
	seconds, err := strconv.ParseFloat(cell, 64)
	const dayOf1970, lastDay = 25569, 60000
	if err == nil && dayOf1970 <= seconds && seconds <= lastDay {
		return math.Round((seconds - dayOf1970) * 24 * 60 * 60), true
	}
	if err != nil || math.IsInf(seconds, 0) || !(seconds >= 1e8) {
		return 0, false
	}
	for seconds >= 1e11 {
		seconds /= 1000
	}
	return math.Floor(seconds), true
}

var (
	currencyCode = regexp.MustCompile(`^(USD|EUR|GBP|JPY|CNY|INR|CAD|AUD|CHF|SEK|NOK|DKK|PLN|BRL|MXN|R\$|US\$)\s*|\s*(USD|EUR|GBP|JPY|CNY|INR|CAD|AUD|CHF|SEK|NOK|DKK|PLN|BRL|MXN)$`)
	pointNumber  = regexp.MustCompile(`^[-+]?\d{1,3}([, '\x{a0}\x{202f}]\d{3})+(\.\d+)?$`)
	commaNumber  = regexp.MustCompile(`^[-+]?(\d+|\d{1,3}([. \x{a0}\x{202f}]\d{3})+)(,\d+)?$`)
)

// bareNumber drops a currency or a per cent sign.
func bareNumber(cell string) string {
	cell = strings.TrimFunc(cell, func(r rune) bool { return unicode.Is(unicode.Sc, r) || unicode.IsSpace(r) || r == '%' })
	if cell != "" && (cell[0] > '9' || cell[len(cell)-1] > '9') {
		return currencyCode.ReplaceAllString(cell, "")
	}
	return cell
}

// hasDecimalComma looks for a cell that only a decimal comma explains, such as 12,5.
func (a *Attribute) hasDecimalComma() bool {
	return slices.ContainsFunc(a.Cells, func(cell string) bool {
		if !strings.Contains(cell, ",") {
			return false
		}
		cell = bareNumber(cell)
		return commaNumber.MatchString(cell) && (!pointNumber.MatchString(cell) || strings.HasPrefix(cell, "0,"))
	})
}

// parseNumber may return NaN or infinity.
func parseNumber(cell string, decimalComma bool) (value float64, ok bool) {
	cell = bareNumber(cell)
	digitsAnd := func(point rune) string {
		return strings.Map(func(r rune) rune {
			if r == point {
				return '.'
			} else if r == '-' || unicode.IsDigit(r) {
				return r
			}
			return -1
		}, cell)
	}
	if decimalComma && commaNumber.MatchString(cell) {
		cell = digitsAnd(',')
	} else if strings.ContainsAny(cell, ", '\u00a0\u202f") && pointNumber.MatchString(cell) {
		cell = digitsAnd('.')
	}
	value, err := strconv.ParseFloat(cell, 64)
	return value, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.ContainsAny(cell, "_xX")
}

// vector returns a row's numbers, with NaN for a gap, or false if it has anything else.
func (a *Attribute) vector(row int) (values []float32, ok bool) {
	if values = at(a.Vectors, row); len(values) > 0 {
		return values, true
	}
	elements := at(a.Lists, row)
	if cell := a.cell(row); len(elements) == 0 && !isPlaceholder(cell) {
		elements = strings.FieldsFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("[],;|", r) })
	}
	if len(elements) == 0 {
		return nil, true
	}
	values = make([]float32, len(elements))
	for i, element := range elements {
		value, err := strconv.ParseFloat(element, 32)
		if element == "" {
			value = math.NaN()
		} else if err != nil && !errors.Is(err, strconv.ErrRange) {
			return nil, false
		}
		values[i] = float32(value)
	}
	return values, true
}

// tags returns a row's, which may repeat or be empty.
func (a *Attribute) tags(row int, separator string) []string {
	cell := a.cell(row)
	switch {
	case a.isList(row):
		return a.list(row)
	case cell == "" || cell == "(no genres listed)": // as MovieLens has it
		return nil
	case separator == "":
		return []string{cell}
	}
	return strings.Split(cell, separator)
}

// separator chooses what divides a cell's tags. Commas and semicolons may be part of a tag, so they yield to a known one.
func (a *Attribute) separator(known string) string {
	for _, mark := range []string{"|", known, ";", ","} {
		if mark != "" && (mark == known || slices.ContainsFunc(a.Cells, func(cell string) bool { return strings.Contains(cell, mark) })) {
			return mark
		}
	}
	return ""
}
