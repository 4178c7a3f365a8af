package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

var (
	timeName = regexp.MustCompile(`(?i)time|date|[_ .](at|ts)$|^(day|when)$`)
	// notTimeName is a zone or a length of time.
	notTimeName = regexp.MustCompile(`(?i)zone|tz|utc.?offset|duration|length|dwell|(play|watch|view|run|life).?time`)
	// momentName is a plain name that says nothing but "time" and a unit or zone, such as time_ms.
	momentName = regexp.MustCompile(`^(utc|unix|epoch|event)*(time|timestamp|ts|datetime|epoch)(utc|unix|epoch|s|secs?|seconds|ms|millis|milliseconds|us|micros|ns|nanos)*$`)
	// orderNames are in order of preference.
	orderNames = []*regexp.Regexp{
		regexp.MustCompile(`(?i)time|offset|hour|minute|second`),
		regexp.MustCompile(`(?i)(^|[_ .])(seq|sequence|position|pos|step|rank|order)`),
	}
)

// assignTime goes by names, and then by values. Where they leave a doubt it
// fails, since events in the wrong order would spoil a model without a sign.
func (l *Layout) assignTime(role Role) (err error) {
	date, timeOfDay, joined := strings.Cut(role.Given, "+")
	switch {
	case role.Given == NoTime || role.Given == "" && l.Empty:
		return nil
	case joined && !role.IsIn(l.names):
		if l.TimeOfDay, err = NewRole("Time", timeOfDay).Find(l); err == nil {
			l.Time, err = NewRole("Time", date).Find(l)
		}
		return err
	case role.Given != "":
		l.Time, err = role.Find(l)
	default:
		err = l.recogniseTime(role)
	}
	if err == nil && l.Time != Absent && l.Order == Absent && l.holdsDays(l.Time) {
		l.suggestOrder()
	}
	return err
}

func (l *Layout) holdsDays(column int) bool {
	isMoment := func(value []byte) bool { return l.prober.Probe(value).Kind == timeparse.Moment }
	return !slices.ContainsFunc(l.values(column), isMoment) && l.kind(column) == timeparse.Day
}

func (l *Layout) spareOfKind(kinds ...timeparse.Kind) []int {
	return slices.DeleteFunc(l.spare(), func(column int) bool { return !slices.Contains(kinds, l.kind(column)) })
}

func (l *Layout) recogniseTime(role Role) error {
	found := role.matches(l.names[:l.Width])
	if found == nil { // a folder may be named after the time of its export
		found = role.matches(l.names)
	}
	if len(found) > 1 {
		finer := slices.DeleteFunc(slices.Clone(found), l.holdsDays)
		if len(finer) != 1 || !slices.Contains([]timeparse.Kind{timeparse.Moment, timeparse.TimeOfDay}, l.kind(finer[0])) {
			return role.errEither(l, found[0], found[1])
		}
		found = finer
	}
	if found == nil {
		return l.doubtNoTime()
	}
	l.Time = found[0]
	if l.holdsDays(l.Time) {
		return l.refineDays(role)
	}
	if l.kind(l.Time) == timeparse.TimeOfDay {
		if days := l.spareOfKind(timeparse.Day); len(days) > 0 {
			return l.errDayAndTime(days[0], l.Time)
		}
	}
	return nil
}

// refineDays looks for a finer time beside a column of whole days.
func (l *Layout) refineDays(role Role) error {
	moments := l.spareOfKind(timeparse.Moment)
	named := slices.DeleteFunc(slices.Clone(moments), func(column int) bool { return !momentName.MatchString(plainName(string(l.names[column]))) })
	switch {
	case len(named) == 1:
		l.Time = named[0]
		return nil
	case len(named) > 1:
		return role.errEither(l, named[0], named[1])
	}
	if i := slices.IndexFunc(moments, l.fallsOnDays); i >= 0 {
		return fmt.Errorf("column %s has whole days, and column %s has times within them; choose with Options.Time=%[2]s or Options.Time=%[1]s", l.Name(l.Time), l.Name(moments[i]))
	}
	for _, column := range l.spareOfKind(timeparse.TimeOfDay) {
		if !notTimeName.Match(l.names[column]) {
			return l.errDayAndTime(l.Time, column)
		}
	}
	return nil
}

// fallsOnDays reports whether most of a column's moments lie in their rows' days.
func (l *Layout) fallsOnDays(column int) bool {
	days, agreeing := l.values(l.Time), 0
	for row, value := range l.values(column) {
		if l.prober.Probe(value).FallsOn(l.prober.Probe(days[min(row, len(days)-1)])) {
			agreeing++
		}
	}
	return 2*agreeing > len(l.filled(column))
}

func (l *Layout) errDayAndTime(day, timeOfDay int) error {
	return fmt.Errorf("column %s has days and column %s times of day; join them with Options.Time=%d+%d, or choose with Options.Time=%[1]s",
		l.Name(day), l.Name(timeOfDay), day+1, timeOfDay+1)
}

// doubtNoTime fails if a column without a usual name may be the time.
func (l *Layout) doubtNoTime() error {
	if column := l.likeliestTime(); column != Absent {
		return fmt.Errorf("column %s may be the time of the event, since it holds %s; say so with Options.Time=%[1]s, or give Options.Time=none",
			l.Name(column), scan.Excerpt(l.filled(column)[0]))
	}
	for column, name := range l.names {
		if timeName.Match(name) && !notTimeName.Match(name) && column != l.User && column != l.Item && column != l.Order {
			return fmt.Errorf("column %s may be the time of the event by its name, but it holds %s; if so give Options.Time=%[1]s, or give Options.Time=none",
				l.Name(column), scan.Excerpt(scan.Cell(l.filled(column), 0)))
		}
	}
	return nil
}

// likeliestTime finds a spare column that holds times. Moments go before days, a telling name before another, and then the last.
func (l *Layout) likeliestTime() int {
	best, bestRank := Absent, 0
	for _, column := range l.spare() {
		kind := l.kind(column)
		if !kind.IsTime() {
			continue
		}
		rank := int(kind) << 2
		if timeName.Match(l.names[column]) {
			rank += 2
		}
		if l.holdsDates(column) { // a long number may be an id
			rank++
		}
		if rank >= bestRank {
			best, bestRank = column, rank
		}
	}
	return best
}

func (l *Layout) suggestOrder() {
	for _, names := range orderNames {
		for _, column := range l.spare() {
			if name := l.names[column]; names.Match(name) && !notTimeName.Match(name) && l.kind(column) == timeparse.Number {
				l.OrderHint = fmt.Sprintf("column %s has whole days, so a day's events keep the order of the file; if column %s orders them, give Options.Order=%[2]s",
					l.Name(l.Time), l.Name(column))
				return
			}
		}
	}
}
