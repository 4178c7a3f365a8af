package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	dayFirst   = "dmy"
	monthFirst = "mdy"
	// A spreadsheet's day numbers for 1982 and 2091.
	firstDayNumber, lastDayNumber = 30_000, 70_000
	// latestMicros is in the year 5138, just before requests take seconds for milliseconds.
	latestMicros = (1e11 - 3600) * 1e6
)

// clock reads the times of one log as Unix microseconds.
type clock struct {
	zone    *time.Location
	layouts []string // the one that worked last comes first

	file          string // and what its records are called
	readAny       bool   // in this file
	compactLayout string // set if this file's numbers are dates, such as 20240131

	// Parsing a date is slow, so each hour is parsed once. The key is the text without minutes and seconds.
	hours map[string]reading
	key   []byte

	unit         string
	dayNumber    string // the first number that could be a spreadsheet's day
	otherNumbers bool

	order string
	// Until a date settles the order, doubtful ones are read day first and
	// their other reading is kept.
	undecided  []otherReading
	firstDoubt string
}

// reading is a time. The two differ if it could have the day or the month first.
type reading struct{ micros, ifMonthFirst int64 }

func (r reading) plus(micros int64) reading {
	return reading{r.micros + micros, r.ifMonthFirst + micros}
}

type otherReading struct {
	event  int
	micros int64
}

var dateLayouts = func() []string {
	layouts := []string{time.ANSIC, "Mon Jan _2 15:04:05 UTC 2006", time.RubyDate}
	for _, date := range []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2-Jan-2006", "2-Jan-06", "2/Jan/2006",
		"2 January 2006", "Jan 2, 2006", "Jan 2 2006", "January 2, 2006", "Mon, 2 Jan 2006", "Mon Jan 2 2006", "Monday, January 2, 2006", "Monday, 2 January 2006",
	} {
		layouts = append(layouts, date)
		for _, clock := range []string{" 15:04:05", "T15:04:05", " 15:04", "T15:04", " 3:04:05 PM", " 3:04 PM", ", 3:04:05 PM", ", 3:04 PM", ", 15:04:05", ", 15:04", ":15:04:05", "T150405", " 03.04.05 PM"} {
			// Other abbreviations of zones are not unique, so they are refused.
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 MST"} {
				layouts = append(layouts, date+clock+zone)
			}
		}
	}
	return layouts
}()

func newClock(options Options) (*clock, error) {
	zone, err := time.LoadLocation(options.Timezone)
	if err != nil {
		return nil, fmt.Errorf("--timezone %q is not a zone's name, such as Europe/London", options.Timezone)
	}
	return &clock{zone: zone, layouts: slices.Clone(dateLayouts), unit: options.TimeUnit, order: options.DateOrder, hours: map[string]reading{}}, nil
}

func (c *clock) startFile(file string) { c.file, c.readAny, c.compactLayout = file, false, "" }

var (
	// With dashes, two digits at the end could as well be the day.
	yearLast     = regexp.MustCompile(`^(\d\d?)(?:[/.-](\d\d?)[/.-](\d{4})|[/.](\d\d?)[/.](\d\d))\b`)
	decimalComma = regexp.MustCompile(`^\d{5},\d+$`)
	// A program's 1.7067063e+09 has all its digits, unlike a spreadsheet's 1.70671E+09.
	scientific = regexp.MustCompile(`^\d(\.\d+)?e\+?\d\d?$|^\d\.\d{7,}E\+?\d\d?$`)
)

// read parses the time of the log's event with the given index.
func (c *clock) read(text []byte, event, line int) (int64, error) {
	if len(text) == 0 {
		return 0, errors.New("the time is empty; every event needs one, unless --time none ignores them all")
	}
	if !c.readAny {
		c.readAny, c.compactLayout = true, compactLayout(string(text))
	}
	if c.compactLayout != "" {
		moment, err := time.ParseInLocation(c.compactLayout, string(text), c.zone)
		if err != nil {
			return 0, fmt.Errorf("%s is not a date in digits, as the file's first time is", excerpt(text))
		}
		return moment.UnixMicro(), nil
	}
	if micros, ok := unixMicros(text); ok && c.unit != unitDays {
		if micros < firstDayNumber*1e6 || micros >= lastDayNumber*1e6 {
			c.otherNumbers = true
		} else if c.dayNumber == "" {
			c.dayNumber = fmt.Sprintf("%s %d: %s", c.file, line, excerpt(text))
		}
		return micros, nil
	} else if ok {
		return c.readDayNumber(text, micros), nil
	}
	if c.unit == unitDays && decimalComma.Match(text) {
		return c.read(bytes.Replace(text, []byte(","), []byte("."), 1), event, line)
	}
	found, err := c.readDate(text)
	if err == nil && found.micros != found.ifMonthFirst {
		if c.undecided == nil {
			c.firstDoubt = fmt.Sprintf("%s %d: %s", c.file, line, excerpt(text))
		}
		c.undecided = append(c.undecided, otherReading{event, found.ifMonthFirst})
	}
	return found.micros, err
}

// readDayNumber counts from 30 December 1899, as spreadsheets do. A number too large for that stays Unix time.
func (c *clock) readDayNumber(text []byte, asUnix int64) int64 {
	days, _ := strconv.ParseFloat(string(text), 64)
	if days < 0 || days >= lastDayNumber {
		return asUnix
	}
	whole, fraction := math.Modf(days)
	return time.Date(1899, time.December, 30+int(whole), 0, 0, int(math.Round(fraction*daySeconds)), 0, c.zone).UnixMicro()
}

func (c *clock) readDate(text []byte) (reading, error) {
	const mostHours = 1 << 18
	var pastHour int64
	c.key, pastHour = hourOf(c.key[:0], text)
	if hour, known := c.hours[string(c.key)]; known {
		return hour.plus(pastHour), nil
	}
	order := c.order
	found, err := c.parse(text)
	if err == nil && found.micros >= latestMicros {
		err = fmt.Errorf("%s is too far in the future to be an event's time; --where can drop such rows", excerpt(text))
	}
	if c.order != order || len(c.hours) == mostHours {
		clear(c.hours)
	}
	if err == nil {
		c.hours[string(c.key)] = found.plus(-pastHour)
	}
	return found, err
}

// hourOf appends a time's text with a mark in place of its minutes and seconds, and returns what they add.
func hourOf(key, text []byte) (hour []byte, pastHour int64) {
	colon := bytes.IndexByte(text, ':')
	sixtieth := func(at int) bool {
		return at+2 < len(text) && text[at] == ':' && '0' <= text[at+1] && text[at+1] <= '5' && isDigit(text[at+2])
	}
	startsHour := func(at int) bool { return text[at] == ' ' || text[at] == 'T' }
	if colon < 3 || !sixtieth(colon) || !startsHour(colon-3) && !startsHour(colon-2) {
		return append(append(key, '='), text...), 0
	}
	number := func(at int) int64 { return int64(text[at+1]-'0')*10 + int64(text[at+2]-'0') }
	pastHour, end, mark := number(colon)*60e6, colon+3, byte('m')
	if sixtieth(end) {
		pastHour, end, mark = pastHour+number(end)*1e6, end+3, 's'
		if end+1 < len(text) && (text[end] == '.' || text[end] == ',') && isDigit(text[end+1]) {
			end, mark = end+1, 'f'
			for unit := int64(1e5); end < len(text) && isDigit(text[end]); end, unit = end+1, unit/10 {
				pastHour += int64(text[end]-'0') * unit
			}
		}
	}
	return append(append(append(key, mark), text[:colon+1]...), text[end:]...), pastHour
}

func (c *clock) parse(text []byte) (reading, error) {
	if parts := yearLast.FindSubmatch(text); parts != nil {
		return c.parseYearLast(text, parts)
	}
	if scientific.Match(text) {
		number, _ := strconv.ParseFloat(string(text), 64)
		if micros, ok := unixMicros(strconv.AppendFloat(nil, number, 'f', -1, 64)); ok {
			return reading{micros, micros}, nil
		}
	}
	if micros, ok := c.parseDate(string(text)); ok {
		return reading{micros, micros}, nil
	}
	if decimalComma.Match(text) {
		return reading{}, fmt.Errorf("%s could be a spreadsheet's day number; say so with --time-unit days", excerpt(text))
	}
	if roundedNumber.Match(text) {
		return reading{}, fmt.Errorf("%s was rounded by a spreadsheet; export the times with all their digits", excerpt(text))
	}
	return reading{}, fmt.Errorf("%s is neither Unix time nor a date such as 2024-01-31 13:05:00 or 2024-01-31T13:05:00+01:00", excerpt(text))
}

// readAlone parses a time that no later one can settle.
func (c *clock) readAlone(text []byte) (int64, error) {
	micros, err := c.read(text, 0, 0)
	if err == nil && c.undecided != nil {
		return 0, fmt.Errorf("%s could have the day or the month first; give --date-order dmy or mdy", excerpt(text))
	}
	return micros, err
}

var compactClock = regexp.MustCompile(`(?i)\dT\d{6}`)

func compactLayout(text string) string {
	const longest = "20060102150405"
	if len(text) != 8 && len(text) != 12 && len(text) != 14 {
		return ""
	}
	moment, err := time.Parse(longest[:len(text)], text)
	if err != nil || moment.Year() < 1970 || moment.Year() > 2099 {
		return ""
	}
	return longest[:len(text)]
}

// unixMicros reads a number whose size gives its unit: 1e11 is the year 5138 in
// seconds and 1973 in milliseconds, and so on for the finer units.
func unixMicros(text []byte) (micros int64, ok bool) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	var whole uint64
	digits := 0
	for ; digits < len(text) && isDigit(text[digits]); digits++ {
		whole = whole*10 + uint64(text[digits]-'0')
	}
	fraction, hasPoint := bytes.CutPrefix(text[digits:], []byte("."))
	if digits == 0 || digits > 19 || !hasPoint && len(fraction) > 0 {
		return 0, false
	}
	unit := int64(1)
	switch {
	case whole < 1e11:
		unit = 1e6
	case whole < 1e14:
		unit = 1e3
	case whole >= 1e17:
		whole /= 1e3
	}
	micros = int64(whole) * unit
	for _, digit := range fraction {
		if !isDigit(digit) {
			return 0, false
		}
		unit /= 10
		micros += int64(digit-'0') * unit
	}
	if negative {
		micros = -micros
	}
	return micros, true
}

func (c *clock) parseDate(text string) (micros int64, ok bool) {
	const longest = 64
	if len(text) > longest {
		return 0, false
	}
	text = strings.ToUpper(strings.Join(strings.Fields(text), " ")) // also the narrow space before PM
	for i, layout := range c.layouts {
		if moment, err := time.ParseInLocation(layout, text, zoneFor(layout, c.zone)); err == nil {
			copy(c.layouts[1:], c.layouts[:i])
			c.layouts[0] = layout
			return moment.UnixMicro(), true
		}
	}
	return 0, false
}

func zoneFor(layout string, zone *time.Location) *time.Location {
	if strings.Contains(layout, " UTC") || strings.HasSuffix(layout, " GMT") {
		return time.UTC
	}
	return zone
}

func (c *clock) parseYearLast(text []byte, parts [][]byte) (reading, error) {
	first, second, year := parts[1], parts[2], string(parts[3])
	if second == nil {
		short, _ := time.Parse("06", string(parts[5]))
		second, year = parts[4], strconv.Itoa(short.Year())
	}
	inOrder := func(order string, day, month []byte) (int64, bool) {
		if c.order != "" && c.order != order || len(month) == 2 && string(month) > "12" {
			return 0, false
		}
		return c.parseDate(fmt.Sprintf("%s-%s-%s%s", year, month, day, text[len(parts[0]):]))
	}
	dmy, fitsDMY := inOrder(dayFirst, first, second)
	mdy, fitsMDY := inOrder(monthFirst, second, first)
	switch {
	case fitsDMY && fitsMDY:
		return reading{dmy, mdy}, nil
	case fitsDMY:
		c.order = dayFirst
		return reading{dmy, dmy}, nil
	case fitsMDY:
		c.order = monthFirst
		return reading{mdy, mdy}, nil
	case c.order != "":
		return reading{}, fmt.Errorf("%s is not a date in the order %s, which earlier dates or --date-order set", excerpt(text), c.order)
	}
	return reading{}, fmt.Errorf("%s is not a date, whether the day or the month comes first", excerpt(text))
}

// settle corrects the times that were read before the order of day and month
// was known, and returns that order.
func (c *clock) settle(chunks iter.Seq[chunk]) (order string, err error) {
	if c.dayNumber != "" && !c.otherNumbers && c.unit == "" {
		return "", fmt.Errorf("%s could be a spreadsheet's day number or seconds, like every time in the log; give --time-unit days or seconds", c.dayNumber)
	}
	if len(c.undecided) > 0 && c.order == "" {
		return "", fmt.Errorf("%s could have the day or the month first, and no other date settles it; give --date-order dmy or mdy", c.firstDoubt)
	}
	if c.order == monthFirst {
		first := 0
		for chunk := range chunks {
			for ; len(c.undecided) > 0 && c.undecided[0].event < first+len(chunk.times); c.undecided = c.undecided[1:] {
				chunk.times[c.undecided[0].event-first] = c.undecided[0].micros
			}
			first += len(chunk.times)
		}
	}
	return c.order, nil
}
