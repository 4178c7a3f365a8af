package dataset

import (
	"fmt"
	"time"
)

// Event is one row of a log that is held in memory.
type Event struct {
	User, Item string
	Label      string    // optional
	Time       time.Time // zero in every event, or in none
}

// FromEvents makes a log of events that are in memory. Of the options, only the
// filters apply.
func FromEvents(events []Event, options Options) (*Log, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	b := newBuilder()
	timed := false
	for i, event := range events {
		if event.User == "" || event.Item == "" {
			b.summary.SkippedRows++
			continue
		}
		if len(b.users) == 0 {
			timed = !event.Time.IsZero()
		}
		if event.Time.IsZero() == timed {
			return nil, fmt.Errorf("events[%d]: some events have a time and some have none", i)
		}
		var micros int64
		if timed {
			micros = event.Time.UnixMicro()
		}
		if err := b.add([]byte(event.User), []byte(event.Item), []byte(event.Label), micros); err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
	}
	if err := b.endSource("events", timed); err != nil {
		return nil, err
	}
	return b.finish(options)
}
