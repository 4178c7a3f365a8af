package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// dropped marks an event, in place of its user.
const dropped = -1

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
		b.dropEvents(end, b.unwantedItems(options.DropItems))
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

func (b *builder) drop(c chunk, event int) {
	if user := &c.numbers[userText][event]; *user != dropped {
		b.counts[*user]--
		*user = dropped
	}
}

func (b *builder) dropEvents(end int64, unwanted []bool) {
	for c := range b.eachChunk {
		for i, item := range c.numbers[itemText] {
			if c.times.at(i) >= end {
				b.summary.LateEvents++
				b.drop(c, i)
			} else if unwanted[item] {
				b.summary.UnwantedEvents++
				b.drop(c, i)
			}
		}
	}
}

// unwantedItems marks the items that have the ids, and notes the ids that match none.
func (b *builder) unwantedItems(ids []string) []bool {
	unwanted := make([]bool, b.vocabularies[itemText].len())
	if len(ids) == 0 {
		return unwanted
	}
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
