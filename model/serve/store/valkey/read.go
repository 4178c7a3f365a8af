package valkey

import (
	"cmp"
	"context"
	"strings"

	client "github.com/valkey-io/valkey-go"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
)

// Long reads go in parts of these sizes, so that the server answers others in between.
const (
	scanKeys   = 256
	scanChunks = 16
)

func (s *remoteStore) slice(key string, first, last int) client.Completed {
	return s.client.B().Lrange().Key(key).Start(int64(first)).Stop(int64(last)).Build()
}

func eventsOf(result client.ValkeyResult) (events []model.Event, chunks int, err error) {
	values, err := result.AsStrSlice()
	events = make([]model.Event, 0, len(values)*record.ChunkEvents)
	for i := 0; i < len(values) && err == nil; i++ {
		events, err = record.Events(events, values[i])
	}
	return events, len(values), err
}

func (s *remoteStore) History(ctx context.Context, user string, limit int) ([]model.Event, int, error) {
	key, wanted := historyPrefix+user, limit/record.ChunkEvents+2
	results := s.client.DoMulti(ctx, s.slice(key, -wanted, -1), s.client.B().Llen().Key(key).Build())
	events, chunks, err := eventsOf(results[0])
	all, lengthErr := results[1].AsInt64()
	if err := cmp.Or(err, lengthErr); err != nil {
		return nil, 0, err
	}
	total := len(events)
	if chunks == wanted { // otherwise these are all, whatever was stored between the two commands
		total += max(int(all)-chunks, 0) * record.ChunkEvents
	}
	return events[max(len(events)-limit, 0):], total, nil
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
				met[hash], keys, starts = true, append(keys, key), append(starts, s.slice(key, 0, scanChunks-1))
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

// visitHistory is given the history's first part. A longer one is read again whole, since its chunks may be cut afresh between two commands.
func (s *remoteStore) visitHistory(ctx context.Context, key string, start client.ValkeyResult, visit func(store.Event) error) error {
	events, chunks, err := eventsOf(start)
	if chunks == scanChunks {
		events, _, err = eventsOf(s.client.Do(ctx, s.slice(key, 0, -1)))
	}
	if err != nil {
		return err
	}
	return record.Visit(strings.TrimPrefix(key, historyPrefix), events, visit)
}
