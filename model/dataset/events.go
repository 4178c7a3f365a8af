package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Event is one row of a log that is held in memory.
type Event struct {
	User, Item string
	Action     string    // in every event or in none, unless Options.Action is AutoAction
	Label      string    // optional
	Cells      []string  // one for each of Options.Columns
	Time       time.Time // zero in every event, or in none
}

// FromEvents makes a log of events that are in memory. Of the options, only the
// time zone, Columns, Missing, Memory and the filters apply, and Where does not.
func FromEvents(events []Event, options Options) (*Log, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if len(options.Where) > 0 {
		return nil, errors.New("events in memory have no columns for Options.Where to test")
	}
	b := newBuilder(slices.ContainsFunc(events, func(event Event) bool { return event.Action != "" }), options)
	defer b.space.Close()
	b.guessing = options.Action == AutoAction
	g := b.newGatherer()
	g.start(contents{acted: b.acted, needsAction: b.acted && !b.guessing, labelled: slices.ContainsFunc(events, func(event Event) bool { return event.Label != "" })})
	cells := make([][]byte, len(options.Columns))
	timed := false
	for i, event := range events {
		if event.User == "" || event.Item == "" || options.isMissing(event.User) || options.isMissing(event.Item) {
			b.summary.SkippedRows++
			continue
		}
		if g.events == 0 {
			timed = !event.Time.IsZero()
		}
		if event.Time.IsZero() == timed {
			return nil, fmt.Errorf("events[%d]: some events have a time and some have none", i)
		}
		if len(event.Cells) != len(cells) {
			return nil, fmt.Errorf("events[%d]: %s for %s", i, count(len(event.Cells), "cell"), count(len(cells), "column"))
		}
		for column, text := range event.Cells {
			cells[column] = []byte(text)
		}
		var micros int64
		if timed {
			micros = event.Time.UnixMicro()
		}
		if err := g.add(&row{user: []byte(event.User), item: []byte(event.Item), action: []byte(event.Action), label: []byte(event.Label), cells: cells, micros: micros, record: i}); err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
	}
	chunks, err := g.take()
	if err = cmp.Or(err, b.add(chunks)); err != nil {
		return nil, fmt.Errorf("events: %w", err)
	}
	if err := b.endSource(source{name: "events"}, timed); err != nil {
		return nil, err
	}
	return b.finish(context.Background(), options)
}
