package embedded

import (
	"bytes"
	"context"
	"encoding/binary"

	bolt "go.etcd.io/bbolt"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
)

// pageBytes is about the most that a long read takes in one transaction, since the file cannot grow during one.
const pageBytes = 256 << 10

// userPrefix starts the keys of a user's chunks and ids.
func userPrefix(user string) []byte {
	return append(binary.BigEndian.AppendUint16(make([]byte, 0, len(user)+10), uint16(len(user))), user...)
}

func chunkKey(prefix []byte, number uint32) []byte {
	return binary.BigEndian.AppendUint32(prefix[:len(prefix):len(prefix)], number)
}

// lastChunk returns the number and value of a user's newest chunk, or nil.
func lastChunk(histories *bolt.Cursor, prefix []byte) (number uint32, chunk []byte) {
	key, _ := histories.Seek(chunkKey(prefix, ^uint32(0)))
	if key == nil {
		key, chunk = histories.Last()
	} else {
		key, chunk = histories.Prev()
	}
	if !bytes.HasPrefix(key, prefix) || len(key) != len(prefix)+4 || len(chunk) == 0 {
		return 0, nil
	}
	return binary.BigEndian.Uint32(key[len(prefix):]), chunk
}

func history(tx *bolt.Tx, user string, limit int) (events []model.Event, total int, err error) {
	histories, prefix := tx.Bucket(historiesBucket).Cursor(), userPrefix(user)
	last, chunk := lastChunk(histories, prefix)
	if chunk == nil {
		return nil, 0, nil
	}
	total = int(last)*record.ChunkEvents + int(chunk[0])
	first := max(total-limit, 0) / record.ChunkEvents
	events = make([]model.Event, 0, total-first*record.ChunkEvents)
	for key, chunk := histories.Seek(chunkKey(prefix, uint32(first))); bytes.HasPrefix(key, prefix); key, chunk = histories.Next() {
		if events, err = record.Events(events, string(chunk)); err != nil {
			return nil, 0, err
		}
	}
	if len(events) != cap(events) {
		return nil, 0, record.ErrDamaged
	}
	return events[max(len(events)-limit, 0):], total, nil
}

func (s *folderStore) History(_ context.Context, user string, limit int) (events []model.Event, total int, err error) {
	if len(user) > store.MaxText {
		return nil, 0, nil
	}
	err = s.view(func(tx *bolt.Tx) error {
		events, total, err = history(tx, user, limit)
		return err
	})
	return events, total, err
}

type pair struct{ key, value string }

// page copies the entries of a bucket that follow a key.
func (s *folderStore) page(ctx context.Context, bucket, after []byte) (pairs []pair, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	err = s.view(func(tx *bolt.Tx) error {
		pairs = pageOf(tx, bucket, after)
		return nil
	})
	return pairs, err
}

// pageOf never ends within a history, whose chunks may be numbered afresh before the next page.
func pageOf(tx *bolt.Tx, bucket, after []byte) (pairs []pair) {
	entries, size := tx.Bucket(bucket).Cursor(), 0
	goesOn := func(key []byte) bool {
		return bytes.Equal(bucket, historiesBucket) && !bytes.HasSuffix(key, chunkKey(nil, 0))
	}
	for key, value := entries.Seek(append(after, 0)); key != nil && (size < pageBytes || goesOn(key)); key, value = entries.Next() {
		pairs, size = append(pairs, pair{string(key), string(value)}), size+len(key)+len(value)
	}
	return pairs
}

func (s *folderStore) Each(ctx context.Context, visit func(store.Event) error) error {
	var events []model.Event
	for after := ""; ; {
		chunks, err := s.page(ctx, historiesBucket, []byte(after))
		if len(chunks) == 0 {
			return err
		}
		for _, chunk := range chunks {
			if after = chunk.key; len(after) <= 2+4 {
				return record.ErrDamaged
			}
			if events, err = record.Events(events[:0], chunk.value); err != nil {
				return err
			}
			if err := record.Visit(after[2:len(after)-4], events, visit); err != nil {
				return err
			}
		}
	}
}
