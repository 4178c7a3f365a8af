package store

import (
	"context"
	"iter"
)

// loadBatch is about how many events go in one call. A server that holds them answers nobody else meanwhile.
const loadBatch = 4096

// Load merges a log into a store, and counts the events that were missing. Each user's events must come together, in order of time.
// Loading a log again adds nothing, and neither do events that were posted as well as logged, or those of deleted users.
func Load(ctx context.Context, into Store, log iter.Seq[Event]) (added int, err error) {
	var batch []Event
	merge := func() error {
		more, err := into.Merge(ctx, batch)
		added, batch = added+more, batch[:0]
		return err
	}
	for event := range log {
		if len(batch) >= loadBatch {
			// Merging reads a user's history, so a long one is cut seldom, and never between equal events.
			last := batch[len(batch)-1]
			if event.User != last.User || len(batch) >= 64*loadBatch && event.Time.Unix() != last.Time.Unix() {
				if err := merge(); err != nil {
					return added, err
				}
			}
		}
		batch = append(batch, event)
	}
	err = merge()
	return added, err
}
