package dataset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	yearSeconds = 365 * daySeconds
	// Misdated events are left out while they are at most one in this many.
	tinyShare = 100
	// namedEvents is how many of them a message names.
	namedEvents = 3
	// periodBits of microseconds are 204 days.
	periodBits = 44
)

// dropMisdated leaves out the few events that cannot have happened when the log says. One of them would become the log's
// end, and a model trained through 2099 finds nothing new until then.
func (b *builder) dropMisdated(options Options, zone *time.Location, now time.Time) error {
	year, month, day := now.In(zone).Date()
	end := startOfDay(year, month, day+2, zone) * 1e6 // tomorrow allows for a wrong zone
	periods, events, future := b.countPeriods(end)
	if future > max(events/tinyShare, namedEvents) || 2*future > events {
		return b.errFuture(options, future, events, end, now.In(zone))
	}
	first, outliers := periods.lateOutliers()
	if outliers > 0 {
		end = first
	}
	if b.summary.MisdatedEvents = future + outliers; future+outliers == 0 {
		return nil
	}
	named, last := b.nameEvents(end)
	b.dropEvents(end, nil)
	b.summary.Notes = append(b.summary.Notes, fmt.Sprintf("left out %s dated in the future or long after the rest of the log: %s; if that is right, Options.Until=%s keeps all",
		count(future+outliers, "event"), named, last.In(zone).Format(time.DateOnly)))
	return nil
}

// countPeriods has the events before a time in periods, and counts all events and the later ones.
func (b *builder) countPeriods(end int64) (all periods, events, future int) {
	var merging sync.Mutex
	chunks := b.chunks()
	b.cores.share(len(chunks), func(_, first, last int) {
		var own periods
		kept, late := 0, 0
		for _, c := range chunks[first:last] {
			if m := c.times; b.keepsAll(&c) && m.latest < end && m.earliest>>periodBits == m.latest>>periodBits {
				kept += m.len()
				own.of(m.earliest).add(m.earliest, m.latest, m.len())
				continue
			}
			for i := range c.times.len() {
				if !b.keeps(&c, i) {
					continue
				}
				kept++
				if micros := c.times.at(i); micros >= end {
					late++
				} else {
					own.of(micros).add(micros, micros, 1)
				}
			}
		}
		merging.Lock()
		defer merging.Unlock()
		events, future = events+kept, future+late
		for _, p := range own.byIndex {
			all.of(p.first).add(p.first, p.last, p.events)
		}
	})
	return all, events, future
}

func (b *builder) errFuture(options Options, future, events int, end int64, now time.Time) error {
	named, last := b.nameEvents(end)
	var cause string
	switch {
	case options.DateOrder != "" && last.Year() <= now.Year():
		cause = fmt.Sprintf("the day and the month may be swapped: they were read as %s, and Options.DateOrder sets that", options.DateOrder)
	case last.Year() > now.Year()+100:
		cause = "the column may hold a counter or a time in another unit: Options.Time names another column, and Options.Time=none with Options.Order only sorts by it"
	default:
		cause = "the column may hold a planned date, and Options.Time names another; or this machine's clock is wrong"
	}
	return fmt.Errorf("%d of %s are dated after tomorrow (%s); %s. Options.Until=%s leaves them out, and Options.Until=%s keeps them",
		future, count(events, "event"), named, cause, now.Format(time.DateOnly), last.In(now.Location()).Format(time.DateOnly))
}

// nameEvents says where the first few events from a time on are, and finds the latest.
func (b *builder) nameEvents(from int64) (named string, last time.Time) {
	var places []string
	latest := from
	for _, s := range b.sources {
		for _, c := range s.chunks {
			for i, micros := range c.times.all() {
				if micros < from || !b.keeps(&c, i) {
					continue
				}
				if latest = max(latest, micros); len(places) < namedEvents {
					places = append(places, fmt.Sprintf("%s, %s UTC", s.place(c.record(i)), dateTime(time.UnixMicro(micros).Unix())))
				} else if len(places) == namedEvents {
					places = append(places, "...")
				}
			}
		}
	}
	return strings.Join(places, "; "), time.UnixMicro(latest)
}

// periods counts events by spans of time that are shorter than a year, so that a longer gap lies between two of them.
type periods struct {
	byIndex map[int64]*period
	recent  [16]*period // by the low bits of the index
}

type period struct {
	index, first, last int64
	events             int
}

func (p *periods) of(micros int64) *period {
	index := micros >> periodBits
	recent := &p.recent[uint64(index)%uint64(len(p.recent))]
	if *recent == nil || (*recent).index != index {
		if p.byIndex == nil {
			p.byIndex = map[int64]*period{}
		}
		if p.byIndex[index] == nil {
			p.byIndex[index] = &period{index: index, first: micros, last: micros}
		}
		*recent = p.byIndex[index]
	}
	return *recent
}

func (p *period) add(first, last int64, events int) {
	p.first, p.last, p.events = min(p.first, first), max(p.last, last), p.events+events
}

// lateOutliers finds a tiny share of events that lies more than a year, and more than the span of the rest, after all others.
func (p *periods) lateOutliers() (first int64, outliers int) {
	const fewestEvents = 20 // for one of them to be a tiny share
	sorted := slices.SortedFunc(maps.Values(p.byIndex), func(a, b *period) int { return cmp.Compare(a.index, b.index) })
	events := 0
	for _, period := range sorted {
		events += period.events
	}
	later := events
	for i := 1; i < len(sorted) && events >= fewestEvents; i++ {
		before := sorted[i-1]
		later -= before.events
		if gap := sorted[i].first - before.last; later <= max(events/tinyShare, 1) && gap > max(yearSeconds*1e6, before.last-sorted[0].first) {
			return sorted[i].first, later
		}
	}
	return 0, 0
}
