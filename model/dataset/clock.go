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
