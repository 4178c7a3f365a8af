// Package timeparse reads the times of a log, in the spellings that databases, programs and spreadsheets write.
package timeparse

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/transducer/transducer/model/dataset/internal/scan"
)

// The orders of a date whose year comes last, and the units of a number that could be either.
const (
	DayFirst   = "dmy"
	MonthFirst = "mdy"

	UnitDays    = "days"
	UnitSeconds = "seconds"
)

const (
	daySeconds = 24 * 60 * 60
	// A spreadsheet's day numbers for 1982 and 2091.
	firstDayNumber, lastDayNumber = 30_000, 70_000
	// LatestMicros is in the year 5138, just before requests take seconds for milliseconds.
	LatestMicros = (1e11 - 3600) * 1e6
)

// Parser reads the times of one log as Unix microseconds.
type Parser struct {
	zone    *time.Location
	layouts []string // the one that worked last comes first

	unit string

	file string // and what its records are called
	State
	Doubts

	// Parsing a date is slow, so each hour is parsed once. The key is the text without minutes and seconds.
	hours        map[string]reading
	key, lastKey []byte
	lastHour     reading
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

// New takes the options of the same names. Each may be empty.
func New(timezone, timeUnit, dateOrder string) (*Parser, error) {
	zone, err := time.LoadLocation(timezone)
	if err != nil {
		return nil, fmt.Errorf("Options.Timezone %q is not a zone's name, such as Europe/London", timezone)
	}
	return &Parser{zone: zone, layouts: slices.Clone(dateLayouts), unit: timeUnit, State: State{order: dateOrder}, hours: map[string]reading{}}, nil
}

// Zone is that of times which name none.
func (p *Parser) Zone() *time.Location { return p.zone }

var (
	// With dashes, two digits at the end could as well be the day.
	yearLast     = regexp.MustCompile(`^(\d\d?)(?:[/.-](\d\d?)[/.-](\d{4})|[/.](\d\d?)[/.](\d\d))\b`)
	decimalComma = regexp.MustCompile(`^\d{5},\d+$`)
	// A program's 1.7067063e+09 has all its digits, unlike a spreadsheet's 1.70671E+09.
	scientific = regexp.MustCompile(`^\d(\.\d+)?e\+?\d\d?$|^\d\.\d{7,}E\+?\d\d?$`)
)

// Read parses the time of the event that has the given index in its part of the log.
func (p *Parser) Read(text []byte, event, line int) (int64, error) {
	if len(text) == 0 {
		return 0, errors.New("the time is empty; every event needs one, unless Options.Time=none ignores them all")
	}
	if !p.readAny {
		p.readAny, p.compactLayout = true, compactLayout(string(scan.PlainNumber(text)))
	}
	if p.compactLayout != "" {
		moment, err := time.ParseInLocation(p.compactLayout, string(scan.PlainNumber(text)), p.zone)
		if err != nil {
			return 0, fmt.Errorf("%s is not a date in digits, as the file's first time is", scan.Excerpt(text))
		}
		return moment.UnixMicro(), nil
	}
	if micros, ok := unixMicros(text); ok && p.unit != UnitDays {
		if micros < firstDayNumber*1e6 || micros >= lastDayNumber*1e6 {
			p.otherNumbers = true
		} else if p.dayNumber == "" {
			p.dayNumber = fmt.Sprintf("%s %d: %s", p.file, line, scan.Excerpt(text))
		}
		return micros, nil
	} else if ok {
		return p.readDayNumber(text, micros), nil
	}
	if p.unit == UnitDays && decimalComma.Match(text) {
		return p.Read(bytes.Replace(text, []byte(","), []byte("."), 1), event, line)
	}
	found, err := p.readDate(text)
	if err == nil && found.micros != found.ifMonthFirst {
		if p.firstDoubt == "" {
			p.firstDoubt = fmt.Sprintf("%s %d: %s", p.file, line, scan.Excerpt(text))
		}
		p.undecided = append(p.undecided, otherReading{event, found.ifMonthFirst})
	}
	return found.micros, err
}

// ReadWhole is [Parser.Read] of a number's digits.
func (p *Parser) ReadWhole(number int64, event, line int) (int64, error) {
	var micros [1]int64
	if p.ReadUnix(micros[:], []int64{number}) == 0 {
		return p.Read(strconv.AppendInt(nil, number, 10), event, line)
	}
	return micros[0], nil
}

// ReadUnix is [Parser.ReadWhole] of as many of some numbers as are sure to be Unix times. It returns how many that is.
func (p *Parser) ReadUnix(micros, numbers []int64) int {
	if !p.readAny || p.compactLayout != "" {
		return 0
	}
	for i, number := range numbers {
		if number < lastDayNumber {
			return i
		}
		micros[i], _ = wholeMicros(uint64(number))
		p.otherNumbers = true
	}
	return len(numbers)
}

// readDayNumber counts from 30 December 1899, as spreadsheets do. A number too large for that stays Unix time.
func (p *Parser) readDayNumber(text []byte, asUnix int64) int64 {
	days, _ := strconv.ParseFloat(string(text), 64)
	if days < 0 || days >= lastDayNumber {
		return asUnix
	}
	whole, fraction := math.Modf(days)
	return time.Date(1899, time.December, 30+int(whole), 0, 0, int(math.Round(fraction*daySeconds)), 0, p.zone).UnixMicro()
}

// ReadAlone parses a time that no later one can settle.
func (p *Parser) ReadAlone(text []byte) (int64, error) {
	micros, err := p.Read(text, 0, 0)
	if err == nil && p.firstDoubt != "" {
		return 0, fmt.Errorf("%s could have the day or the month first; give Options.DateOrder=dmy or Options.DateOrder=mdy", scan.Excerpt(text))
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
	for ; digits < len(text) && scan.IsDigit(text[digits]); digits++ {
		whole = whole*10 + uint64(text[digits]-'0')
	}
	fraction, hasPoint := bytes.CutPrefix(text[digits:], []byte("."))
	if digits == 0 || digits > 19 || !hasPoint && len(fraction) > 0 {
		return 0, false
	}
	micros, unit := wholeMicros(whole)
	for _, digit := range fraction {
		if !scan.IsDigit(digit) {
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

func wholeMicros(whole uint64) (micros, unit int64) {
	switch {
	case whole < 1e11:
		return int64(whole) * 1e6, 1e6
	case whole < 1e14:
		return int64(whole) * 1e3, 1e3
	case whole < 1e17:
		return int64(whole), 1
	}
	return int64(whole / 1e3), 1
}

// Settle returns the order of day and month, once every time has been read.
func (p *Parser) Settle() (order string, err error) {
	if p.dayNumber != "" && !p.otherNumbers && p.unit == "" {
		return "", fmt.Errorf("%s could be a spreadsheet's day number or seconds, like every time in the log; give Options.TimeUnit=days or Options.TimeUnit=seconds", p.dayNumber)
	}
	if p.firstDoubt != "" && p.order == "" {
		return "", fmt.Errorf("%s could have the day or the month first, and no other date settles it; give Options.DateOrder=dmy or Options.DateOrder=mdy", p.firstDoubt)
	}
	return p.order, nil
}

// SwapDoubtful changes the times that were read day first, since the order was not known, to their other reading, and
// reports whether there were any. It takes all times since it was last called, and the index of the first one's event.
func (p *Parser) SwapDoubtful(times []int64, firstEvent int) (swapped bool) {
	for _, other := range p.undecided {
		if i := other.event - firstEvent; i < len(times) { // a bad row has a time and no event
			times[i], swapped = other.micros, true
		}
	}
	p.undecided = p.undecided[:0]
	return swapped
}

// IsWholeDay tells a date from a moment, in text that is one of the two.
func IsWholeDay(text string) bool {
	text = strings.TrimSpace(text)
	if _, isNumber := unixMicros([]byte(text)); isNumber {
		return compactLayout(text) == "20060102"
	}
	return !strings.Contains(text, ":") && !compactClock.MatchString(text)
}
