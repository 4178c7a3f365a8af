package valkey

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	client "github.com/valkey-io/valkey-go"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
)

// Long reads go in parts of these sizes, so that the server answers others in between.
const (
	scanKeys       = 256
	scanEvents     = 1024
	journalEntries = 256
)

func (s *remoteStore) slice(key string, first, last int) client.Completed {
	return s.client.B().Lrange().Key(key).Start(int64(first)).Stop(int64(last)).Build()
}

func eventsOf(result client.ValkeyResult) ([]model.Event, error) {
	records, err := result.AsStrSlice()
	events := make([]model.Event, 0, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		events, err = record.Events(events, records[i])
	}
	return events, err
}

func (s *remoteStore) History(ctx context.Context, user string, limit int) ([]model.Event, int, error) {
	key := historyPrefix + user
	results := s.client.DoMulti(ctx, s.slice(key, -max(limit, 1), -1), s.client.B().Llen().Key(key).Build())
	events, err := eventsOf(results[0])
	total, lengthErr := results[1].AsInt64()
	if err := cmp.Or(err, lengthErr); err != nil {
		return nil, 0, err
	}
	if len(events) < limit { // the length may be of a moment later
		return events, len(events), nil
	}
	return events[len(events)-limit:], max(int(total), len(events)), nil
}

func (s *remoteStore) Each(ctx context.Context, visit func(store.Event) error) error {
	met := map[[2]uint64]bool{} // a scan can give a key twice
	for cursor := uint64(0); ; {
		scanned, err := s.client.Do(ctx, s.client.B().Scan().Cursor(cursor).Match(historyPrefix+"*").Count(scanKeys).Build()).AsScanEntry()
		if err != nil {
			return err
		}
		var keys []string
		var starts []client.Completed
		for _, key := range scanned.Elements {
			if hash := [2]uint64{keyed.Hash(key), keyed.Hash(key[len(historyPrefix):])}; !met[hash] {
				met[hash], keys, starts = true, append(keys, key), append(starts, s.slice(key, 0, scanEvents-1))
			}
		}
		for i, start := range s.client.DoMulti(ctx, starts...) {
			if err := s.visitHistory(ctx, keys[i], start, visit); err != nil {
				return err
			}
		}
		if cursor = scanned.Cursor; cursor == 0 {
			return nil
		}
	}
}

// visitHistory is given the history's first part.
func (s *remoteStore) visitHistory(ctx context.Context, key string, part client.ValkeyResult, visit func(store.Event) error) error {
	for next := scanEvents; ; next += scanEvents {
		events, err := eventsOf(part)
		if err == nil {
			err = record.Visit(strings.TrimPrefix(key, historyPrefix), events, visit)
		}
		if err != nil || len(events) < scanEvents {
			return err
		}
		part = s.client.Do(ctx, s.slice(key, next, next+scanEvents-1))
	}
}

func (s *remoteStore) Changes(ctx context.Context, after store.Cursor) (changes []store.Change, _ store.Cursor, err error) {
	start := fmt.Sprintf("(%d-%d", max(after.Millis, 0), after.Serial)
	entries, err := s.client.Do(ctx, s.client.B().Xrange().Key(journalKey).Start(start).End("+").Count(journalEntries).Build()).AsXRange()
	for _, entry := range entries {
		if _, err := fmt.Sscanf(entry.ID, "%d-%d", &after.Millis, &after.Serial); err != nil {
			return nil, after, record.ErrDamaged
		}
		if changes, err = record.Changes(changes, after, entry.FieldValues["c"]); err != nil {
			return nil, after, err
		}
	}
	return changes, after, err
}
