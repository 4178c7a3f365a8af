package embedded

import (
	"bytes"
	"cmp"
	"context"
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
	millis := t.now()
	for _, w := range group {
		if err := w.apply(t); err != nil {
			return err
		}
	}
	if t.changes == nil {
		return nil
	}
	return t.journal(millis)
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

// withNewIDs records the IDs of one user's entries, and leaves out those that were known or may have been deleted.
func (t *transaction) withNewIDs(entries []record.Entry) (_ []record.Entry, err error) {
	ids, deleted := t.Bucket(idsBucket), t.Bucket(deletedBucket).Get(record.UserKey(entries[0].User))
	entries = slices.DeleteFunc(entries, func(e record.Entry) bool {
		if e.ID == nil {
			return false
		}
		key := append(userPrefix(e.User), e.ID...)
		if bytes.Compare(e.Second(), deleted) < 0 || ids.Get(key) != nil {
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
	number, last := lastChunk(t.Bucket(historiesBucket).Cursor(), userPrefix(entries[0].User))
	chunk := []byte{0}
	if last != nil && last[0] < record.ChunkEvents {
		chunk = slices.Clone(last)
	} else if last != nil {
		number++
	}
	for _, e := range entries {
		t.changes = append(t.changes, e.Change...)
	}
	return t.putChunks(number, chunk, entries)
}

// putChunks fills up a user's chunk with entries, and then the next ones.
func (t *transaction) putChunks(number uint32, chunk []byte, entries []record.Entry) error {
	for i, e := range entries {
		chunk = append(chunk, e.Event...)
		if chunk[0]++; chunk[0] == record.ChunkEvents || i == len(entries)-1 {
			if err := t.Bucket(historiesBucket).Put(chunkKey(userPrefix(e.User), number), chunk); err != nil {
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
		_, err := t.deletePrefix(historiesBucket, userPrefix(user))
		_, idsErr := t.deletePrefix(idsBucket, userPrefix(user))
		key := record.UserKey(user)
		t.changes = append(t.changes, record.Deletion(key)...)
		return cmp.Or(err, idsErr, t.Bucket(deletedBucket).Put(key, record.Seconds(nil, time.Now().Unix())))
	})
}

func (s *folderStore) Expire(ctx context.Context, before time.Time) (int, error) {
	return record.Expire(ctx, s, before, func(users []string) (int, error) {
		removed := 0
		err := s.write(ctx, groupEvents, func(t *transaction) (err error) {
			removed, err = t.expire(users, before)
			return err
		})
		if err != nil {
			return 0, err
		}
		return removed, nil
	})
}

// expire reads all of the histories before it changes any, for the sake of the cursors that go back.
func (t *transaction) expire(users []string, before time.Time) (removed int, err error) {
	kept := make([][]store.Event, len(users))
	for i, user := range users {
		events, _, err := history(t.Tx, user, math.MaxInt)
		if err != nil {
			return 0, err
		}
		for _, event := range events {
			if event.Time.Unix() >= before.Unix() {
				kept[i] = append(kept[i], store.Event{User: user, Item: event.Item, Time: event.Time, Action: event.Action})
			}
		}
		removed += len(events) - len(kept[i])
	}
	for i, user := range users {
		entries, encodeErr := record.Encode(kept[i])
		_, deleteErr := t.deletePrefix(historiesBucket, userPrefix(user))
		if len(entries) == 0 {
			_, err = t.deletePrefix(idsBucket, userPrefix(user))
		}
		if err := cmp.Or(encodeErr, deleteErr, err, t.putChunks(0, []byte{0}, entries)); err != nil {
			return 0, err
		}
	}
	return removed, nil
}
