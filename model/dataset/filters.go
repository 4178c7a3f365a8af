package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// end is the first microsecond that Until drops.
func (o Options) end() (int64, error) {
	if o.Until == "" {
		return math.MaxInt64, nil
	}
	last, err := o.ParseTime(o.Until)
	if err != nil {
		return 0, fmt.Errorf("Options.Until: %w", err)
	}
	if timeparse.IsWholeDay(o.Until) {
		noon := last.Add(12 * time.Hour)
		return startOfDay(noon.Year(), noon.Month(), noon.Day()+1, last.Location()) * 1e6, nil
	}
	return (last.Unix() + 1) * 1e6, nil
}

// filter applies what waits for the whole log: only then is the order of day and month known.
func (b *builder) filter(options Options, zone *time.Location) error {
	if options.Until != "" && !b.timed {
		return errors.New("Options.Until needs times, and this log has none")
	}
	if options.Until != "" || len(options.DropItems) > 0 {
		end, err := options.end()
		if err != nil {
			return err
		}
		b.summary.LateEvents, b.summary.UnwantedEvents = b.dropEvents(end, b.unwantedItems(options.DropItems))
	}
	if options.Until == "" && b.timed {
		if err := b.dropMisdated(options, zone, time.Now()); err != nil {
			return err
		}
	}
	if slices.Contains(options.Missing, noMissingWords) {
		return nil
	}
	return b.refuseNullUsers()
}

// keeps reports whether an event has not been dropped.
func (b *builder) keeps(c *chunk, event int) bool {
	return c.times.at(event) < b.end && (b.unwanted == nil || !b.unwanted[c.numbers[itemText][event]])
}

// keepsAll reports whether that is sure to hold for a whole chunk.
func (b *builder) keepsAll(c *chunk) bool { return c.times.latest < b.end && b.unwanted == nil }

// dropEvents drops those from a time on, and those of some items unless that is nil. It counts the ones that were kept before.
func (b *builder) dropEvents(end int64, unwanted []bool) (late, ofItems int) {
	var merging sync.Mutex
	chunks := b.chunks()
	b.cores.share(len(chunks), func(_, first, last int) {
		ownLate, ownOfItems := 0, 0
		for _, c := range chunks[first:last] {
			if c.times.latest < end && unwanted == nil {
				continue
			}
			for i, item := range c.numbers[itemText] {
				switch {
				case !b.keeps(&c, i):
					continue
				case c.times.at(i) >= end:
					ownLate++
				case unwanted != nil && unwanted[item]:
					ownOfItems++
				default:
					continue
				}
				atomic.AddInt32(&b.counts[c.numbers[userText][i]], -1)
			}
		}
		merging.Lock()
		defer merging.Unlock()
		late, ofItems = late+ownLate, ofItems+ownOfItems
	})
	if b.end = end; unwanted != nil {
		b.unwanted = unwanted
	}
	return late, ofItems
}

// unwantedItems marks the items that have the ids, and notes the ids that match none.
func (b *builder) unwantedItems(ids []string) []bool {
	if len(ids) == 0 {
		return nil
	}
	unwanted := make([]bool, b.vocabularies[itemText].len())
	find := b.itemFinder()
	var unmatched []string
	for _, id := range ids {
		if item, known := find(id); known {
			unwanted[item] = true
		} else {
			b.summary.UnmatchedItems, unmatched = append(b.summary.UnmatchedItems, id), append(unmatched, scan.Excerpt([]byte(id)))
		}
	}
	if unmatched != nil {
		b.summary.Notes = append(b.summary.Notes, fmt.Sprintf("Options.DropItems has %s that the log does not: %s; the log has ids such as %s",
			count(len(unmatched), "id"), firstFew(unmatched), b.firstItem()))
	}
	return unwanted
}

// refuseNullUsers stops where a model would mostly learn from one user who is really all the unknown ones.
func (b *builder) refuseNullUsers() error {
	var words []string
	events, nulls := b.events-b.summary.LateEvents-b.summary.UnwantedEvents-b.summary.MisdatedEvents, 0
	for _, word := range nullWords {
		if user, known := b.vocabularies[userText].find([]byte(word)); known && b.counts[user] > 0 {
			words, nulls = append(words, word), nulls+int(b.counts[user])
		}
	}
	if 2*nulls <= events {
		return nil
	}
	return fmt.Errorf("%d of %s have the user %q; if that stands for an unknown user, Options.Missing=%[3]s skips those rows, and if it is an id, give Options.Missing=none",
		nulls, count(events, "event"), strings.Join(words, ","))
}
