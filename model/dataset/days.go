package dataset

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

const daySeconds = 24 * 60 * 60

// ParseTime reads one moment as a log's times are read, in the options' zone and
// date order. A date alone is the start of that day.
func (o Options) ParseTime(text string) (time.Time, error) {
	parser, err := o.timeParser()
	if err != nil {
		return time.Time{}, err
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, errors.New("the time is empty")
	}
	micros, err := parser.ReadAlone([]byte(text))
	if err != nil {
		return time.Time{}, err
	}
	// A year, as in Options.Until=2024, would pass for a time in 1970.
	if len(text) == len("2006") && scan.IsDigit(text[0]) {
		return time.Time{}, fmt.Errorf("%q is not a whole date, such as %s-01-31", text, text)
	}
	return time.UnixMicro(micros).In(parser.Zone()), nil
}

func (o Options) timeParser() (*timeparse.Parser, error) {
	return timeparse.New(o.Timezone, o.TimeUnit, o.DateOrder)
}

// calendar finds the day that a moment lies in. That is slow, so it remembers the two that overlap each of some days of UTC.
type calendar struct {
	zone   *time.Location
	recent [1 << 10][2]struct{ start, end int64 }
}

// around returns the first second of the day, and of the next.
func (c *calendar) around(moment int64) (start, end int64) {
	recent := &c.recent[uint64(moment)/daySeconds%uint64(len(c.recent))]
	for _, day := range recent {
		if day.start <= moment && moment < day.end {
			return day.start, day.end
		}
	}
	year, month, day := time.Unix(moment, 0).In(c.zone).Date()
	start, end = startOfDay(year, month, day, c.zone), startOfDay(year, month, day+1, c.zone)
	recent[1], recent[0].start, recent[0].end = recent[0], start, end
	return start, max(end, moment+1)
}

func startOfDay(year int, month time.Month, day int, zone *time.Location) int64 {
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if start.Hour() == 23 { // summer time skipped midnight
		start = start.Add(time.Hour)
	}
	return start.Unix()
}
