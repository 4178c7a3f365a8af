package timeparse

import (
	"regexp"
	"slices"
	"time"

	"github.com/transducer/transducer/model/dataset/internal/scan"
)

// Kind is what a text looks like, for finding the column that holds the times.
type Kind int

const (
	Other     Kind = iota
	Number         // but not of the size of a recent Unix time
	TimeOfDay      // without a date
	Day            // a date, or its midnight
	Moment
)

// IsTime reports whether the kind has a date.
func (k Kind) IsTime() bool { return k >= Day }

// Probed is a text's kind and, if it can be read, its time.
type Probed struct {
	Kind Kind
	reading
}

var (
	recentUnixTime = regexp.MustCompile(`^([89]\d{8}|1\d{9}(\d{3}){0,3})(\.\d+)?$`)
	numberLike     = regexp.MustCompile(`^-?\d+([.,]\d+)?$`)
	timeOfDayLike  = regexp.MustCompile(`(?i)^[012]?\d:[0-5]\d(:\d\d([.,]\d+)?)?(\s?[AP]M)?$`)
	dateLike       = regexp.MustCompile(`^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}(\b|T)|^\d{8}T\d{6}`)
	monthName      = regexp.MustCompile(`(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ /-]\d`)
)

// Prober looks at texts that may not be times, each on its own. The zero value is ready.
type Prober struct{ parser Parser }

// Probe reads a text in UTC.
func (p *Prober) Probe(text []byte) Probed {
	const longest = 64
	if len(text) > longest {
		return Probed{}
	}
	var micros int64
	text = scan.PlainNumber(text)
	switch layout := compactLayout(string(text)); {
	case layout != "":
		moment, _ := time.Parse(layout, string(text))
		micros = moment.UnixMicro()
	case recentUnixTime.Match(text):
		micros, _ = unixMicros(text)
	case numberLike.Match(text):
		return Probed{Kind: Number}
	case timeOfDayLike.Match(text):
		return Probed{Kind: TimeOfDay}
	case dateLike.Match(text) || monthName.Match(text):
		return p.probeDate(text)
	default:
		return Probed{}
	}
	return probedAt(reading{micros, micros})
}

func (p *Prober) probeDate(text []byte) Probed {
	if p.parser.order = ""; p.parser.layouts == nil {
		p.parser.zone, p.parser.layouts = time.UTC, slices.Clone(dateLayouts)
	}
	if found, err := p.parser.parse(text); err == nil {
		return probedAt(found)
	} else if dateLike.Match(text) {
		return Probed{Kind: Moment} // reading it will name the fault
	}
	return Probed{}
}

func probedAt(found reading) Probed {
	if found.micros%(daySeconds*1e6) == 0 {
		return Probed{Day, found}
	}
	return Probed{Moment, found}
}

// FallsOn reports whether a moment lies in a day, in some zone.
func (p Probed) FallsOn(day Probed) bool {
	const earliestZone, latestZone = -14 * 3600e6, (24 + 12) * 3600e6
	within := func(micros int64) bool { return earliestZone <= micros && micros < latestZone }
	return within(p.micros-day.micros) || within(p.ifMonthFirst-day.ifMonthFirst)
}

// KindOf is the kind of most of a column's values. It is Day only if none is finer.
func (p *Prober) KindOf(values [][]byte) Kind {
	var counts [Moment + 1]int
	for _, value := range values {
		counts[p.Probe(value).Kind]++
	}
	switch half := len(values) / 2; {
	case counts[Day]+counts[Moment] > half && counts[Moment] > 0:
		return Moment
	case counts[Day] > half:
		return Day
	case counts[TimeOfDay] > half:
		return TimeOfDay
	case counts[Number] > half:
		return Number
	}
	return Other
}
