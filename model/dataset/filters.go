package dataset

import (
	"errors"
	"fmt"
	"math"
	"time"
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
		return 0, fmt.Errorf("--until: %w", err)
	}
	if isWholeDay(o.Until) {
		noon := last.Add(12 * time.Hour)
		return startOfDay(noon.Year(), noon.Month(), noon.Day()+1, last.Location()) * 1e6, nil
	}
	return (last.Unix() + 1) * 1e6, nil
}

// dropEvents applies the filters that wait for the whole log: only then is the order of day and month known.
func (b *builder) dropEvents(options Options) error {
	if options.Until == "" && len(options.DropItems) == 0 {
		return nil
	}
	end, err := options.end()
	if err != nil {
		return err
	}
	if options.Until != "" && !b.timed {
		return errors.New("--until needs times, and this log has none")
	}
	items := b.vocabularies[itemText]
	unwanted := make([]bool, items.len())
	for _, id := range options.DropItems {
		if item, known := items.find([]byte(id)); known {
			unwanted[item] = true
		}
	}
	for c := range b.eachChunk {
		for i, user := range c.numbers[userText] {
			switch {
			case c.times[i] >= end:
				b.summary.LateEvents++
			case unwanted[c.numbers[itemText][i]]:
				b.summary.UnwantedEvents++
			default:
				continue
			}
			c.numbers[userText][i] = dropped
			b.counts[user]--
		}
	}
	if len(options.DropItems) > 0 && b.summary.UnwantedEvents == 0 {
		b.summary.Notes = append(b.summary.Notes, fmt.Sprintf("--drop-items dropped nothing: the log has ids such as %s, and the list such as %s",
			excerpt(items.texts.at(0)), excerpt([]byte(options.DropItems[0]))))
	}
	return nil
}
