package dataset

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const daySeconds = 24 * 60 * 60

// ParseTime reads one moment as a log's times are read, in the options' zone and
// date order. A date alone is the start of that day.
func (o Options) ParseTime(text string) (time.Time, error) {
	clock, err := newClock(o)
	if err != nil {
		return time.Time{}, err
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, errors.New("the time is empty")
	}
	micros, err := clock.readAlone([]byte(text))
	if err != nil {
		return time.Time{}, err
	}
	// A year, as in --until 2024, would pass for a time in 1970.
	if len(text) == len("2006") && isDigit(text[0]) {
		return time.Time{}, fmt.Errorf("%q is not a whole date, such as %s-01-31", text, text)
	}
	return time.UnixMicro(micros).In(clock.zone), nil
}

// isWholeDay tells a date from a moment, in text that is one of the two.
func isWholeDay(text string) bool {
	text = strings.TrimSpace(text)
	if _, isNumber := unixMicros([]byte(text)); isNumber {
		return compactLayout(text) == "20060102"
	}
	return !strings.Contains(text, ":") && !compactClock.MatchString(text)
}

// calendar finds the day that a moment lies in. It remembers the last answer.
type calendar struct {
	zone       *time.Location
	start, end int64
}

// around returns the first second of the day, and of the next.
func (c *calendar) around(moment int64) (start, end int64) {
	if moment < c.start || moment >= c.end {
		year, month, day := time.Unix(moment, 0).In(c.zone).Date()
		c.start = startOfDay(year, month, day, c.zone)
		c.end = max(startOfDay(year, month, day+1, c.zone), moment+1)
	}
	return c.start, c.end
}

func startOfDay(year int, month time.Month, day int, zone *time.Location) int64 {
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if start.Hour() == 23 { // summer time skipped midnight
		start = start.Add(time.Hour)
	}
	return start.Unix()
}
