package embedded

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
)

// groupEvents is about the most events in one commit. bbolt splits no page before it commits, so larger ones get slower.
const groupEvents = 1 << 13

// write is one call's part of a commit.
type write struct {
	apply  func(*transaction) error
	events int
	done   chan error
}

// transaction gathers the changes of a commit, which take one place in the journal.
type transaction struct {
	*bolt.Tx
	changes []byte
}

func (s *folderStore) write(ctx context.Context, events int, apply func(*transaction) error) error {
	w := &write{apply, events, make(chan error, 1)}
	select {
	case s.writes <- w:
	case <-s.closing:
		return bolterrors.ErrDatabaseNotOpen
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// commitAll has no timer: a commit takes whatever arrived during the one before.
func (s *folderStore) commitAll() {
	for {
		var group []*write
		select {
		case first := <-s.writes:
			group = append(group, first)
		case <-s.closing:
			return
		}
		for events := group[0].events; events < groupEvents; {
			select {
			case w := <-s.writes:
				group, events = append(group, w), events+w.events
			default:
				events = groupEvents
			}
		}
		err := surviving(func() error {
			return s.db.Update(func(tx *bolt.Tx) error { return (&transaction{Tx: tx}).run(group) })
		})
		for _, w := range group {
			w.done <- err
		}
	}
}

func (t *transaction) run(group []*write) error {
	for _, w := range group {
		if err := w.apply(t); err != nil {
			return err
		}
	}
	if t.changes == nil {
		return nil
	}
	journal := t.Bucket(journalBucket)
	journal.FillPercent = 1 // it grows only at its end
	serial, err := journal.NextSequence()
	at := store.Cursor{Millis: time.Now().UnixMilli(), Serial: serial}
	if last, _ := journal.Cursor().Last(); len(last) >= 8 { // a clock can go back
		at.Millis = max(at.Millis, int64(binary.BigEndian.Uint64(last)))
	}
	return cmp.Or(err, journal.Put(journalKey(at), t.changes))
}

func (s *folderStore) Append(ctx context.Context, events []store.Event) (int, error) {
	return s.add(ctx, events, (*transaction).withNewIDs)
}

func (s *folderStore) Merge(ctx context.Context, events []store.Event) (int, error) {
	return s.add(ctx, events, (*transaction).missing)
}

// add stores those of each user's entries that choose returns.
func (s *folderStore) add(ctx context.Context, events []store.Event, choose func(*transaction, []record.Entry) ([]record.Entry, error)) (int, error) {
	entries, err := record.Encode(events)
	if err != nil || len(entries) == 0 {
		return 0, err
	}
	added, users := 0, record.ByUser(entries)
	err = s.write(ctx, len(entries), func(t *transaction) error {
		for _, given := range users {
			chosen, err := choose(t, given)
			if err := cmp.Or(err, t.extend(chosen)); err != nil {
				return err
			}
			added += len(chosen)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return added, nil
}

// withNewIDs records the IDs of one user's entries, and leaves out those that were known.
func (t *transaction) withNewIDs(entries []record.Entry) (_ []record.Entry, err error) {
	ids := t.Bucket(idsBucket)
	entries = slices.DeleteFunc(entries, func(e record.Entry) bool {
		if e.ID == nil {
			return false
		}
		key := append(userPrefix(e.User), e.ID...)
		if ids.Get(key) != nil {
			return true
		}
		err = cmp.Or(err, ids.Put(key, []byte{1}))
		return false
	})
	return entries, err
}

// missing leaves out those of one user's entries that are stored or were deleted.
func (t *transaction) missing(entries []record.Entry) ([]record.Entry, error) {
	user := entries[0].User
	stored, _, err := history(t.Tx, user, math.MaxInt)
	unmatched, deleted := map[string]int{}, t.Bucket(deletedBucket).Get(record.UserKey(user))
	for _, event := range stored {
		unmatched[record.Identity(event)]++
	}
	return slices.DeleteFunc(entries, func(e record.Entry) bool {
		if unmatched[string(e.Identity())] > 0 {
			unmatched[string(e.Identity())]--
			return true
		}
		return bytes.Compare(e.Second(), deleted) <= 0
	}), err
}

// extend appends entries to their one user's history.
func (t *transaction) extend(entries []record.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	histories, prefix := t.Bucket(historiesBucket), userPrefix(entries[0].User)
	number, last := lastChunk(histories.Cursor(), prefix)
	chunk := []byte{0}
	if last != nil && last[0] < record.ChunkEvents {
		chunk = slices.Clone(last)
	} else if last != nil {
		number++
	}
	for i, e := range entries {
		chunk, t.changes = append(chunk, e.Event...), append(t.changes, e.Change...)
		if chunk[0]++; chunk[0] == record.ChunkEvents || i == len(entries)-1 {
			if err := histories.Put(chunkKey(prefix, number), chunk); err != nil {
				return err
			}
			number, chunk = number+1, []byte{0}
		}
	}
	return nil
}

func (s *folderStore) Delete(ctx context.Context, user string) error {
	if len(user) > store.MaxText {
		return nil
	}
	// It ends its group, since a cursor that goes back stops at a page that its own transaction has emptied.
	return s.write(ctx, groupEvents, func(t *transaction) error {
		prefix := userPrefix(user)
		for _, name := range [][]byte{historiesBucket, idsBucket} {
			var keys [][]byte
			bucket := t.Bucket(name)
			cursor := bucket.Cursor()
			for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
				keys = append(keys, key)
			}
			for _, key := range keys {
				if err := bucket.Delete(key); err != nil {
					return err
				}
			}
		}
		t.changes = append(t.changes, record.Deletion(user)...)
		return t.Bucket(deletedBucket).Put(record.UserKey(user), record.Seconds(nil, time.Now().Unix()))
	})
}
