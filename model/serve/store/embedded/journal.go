package embedded

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
)

func (s *folderStore) Changes(ctx context.Context, after store.Cursor) (changes []store.Change, _ store.Cursor, err error) {
	entries, err := s.page(ctx, journalBucket, record.Place(after))
	for i := 0; i < len(entries) && err == nil; i++ {
		if after, err = record.CursorAt(entries[i].key); err == nil {
			changes, err = record.Changes(changes, after, entries[i].value)
		}
	}
	return changes, after, err
}

// now is the time of a commit's place.
func (t *transaction) now() int64 {
	last, _ := t.Bucket(journalBucket).Cursor().Last()
	newest, _ := record.CursorAt(string(last))        // an empty journal has none
	return max(time.Now().UnixMilli(), newest.Millis) // a clock can go back
}

// journal gives a commit's changes the next place.
func (t *transaction) journal(millis int64) error {
	journal := t.Bucket(journalBucket)
	journal.FillPercent = 1 // it grows only at its end
	serial, err := journal.NextSequence()
	place := record.Place(store.Cursor{Millis: millis, Serial: serial})
	return cmp.Or(err, journal.Put(place, t.changes), t.index(place, string(t.changes)))
}

// index notes which users have events at a place. A deletion, which is always the last change there, erases its user's instead.
func (t *transaction) index(place []byte, changes string) error {
	runs, err := record.Runs(changes)
	for i := 0; i < len(runs) && err == nil; i++ {
		if user := []byte(runs[i].UserKey); runs[i].Deletes {
			err = t.erase(user)
		} else {
			err = t.Bucket(placesBucket).Put(append(user, place...), nil)
		}
	}
	return err
}

// erase takes a user's events out of the journal. Blanking only their keys would not do:
// the events of no user would be those of a deleted one.
func (t *transaction) erase(user []byte) error {
	journal := t.Bucket(journalBucket)
	keys, err := t.deletePrefix(placesBucket, user)
	for i := 0; i < len(keys) && err == nil; i++ {
		place := keys[i][record.UserKeyBytes:]
		var runs []record.Run
		var kept []byte
		if runs, err = record.Runs(string(journal.Get(place))); err != nil {
			break
		}
		for _, run := range runs {
			if run.Deletes || run.UserKey != string(user) {
				kept = append(kept, run.Records...)
			}
		}
		if kept == nil {
			err = journal.Delete(place)
		} else {
			err = journal.Put(place, kept)
		}
	}
	return err
}

// deletePrefix returns the keys that it has deleted.
func (t *transaction) deletePrefix(name, prefix []byte) (keys [][]byte, err error) {
	bucket := t.Bucket(name)
	cursor := bucket.Cursor()
	for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		keys = append(keys, slices.Clone(key))
	}
	for _, key := range keys {
		err = cmp.Or(err, bucket.Delete(key))
	}
	return keys, err
}

func (s *folderStore) TrimJournal(ctx context.Context, before time.Time) error {
	end := string(record.Place(store.Cursor{Millis: before.UnixMilli()}))
	for {
		entries, err := s.page(ctx, journalBucket, nil)
		if entries = slices.DeleteFunc(entries, func(e pair) bool { return e.key >= end }); len(entries) == 0 {
			return err
		}
		err = s.write(ctx, groupEvents, func(t *transaction) (err error) {
			for _, entry := range entries {
				runs, runsErr := record.Runs(entry.value)
				for _, run := range runs {
					err = cmp.Or(err, t.Bucket(placesBucket).Delete([]byte(run.UserKey+entry.key)))
				}
				err = cmp.Or(err, runsErr, t.Bucket(journalBucket).Delete([]byte(entry.key)))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

// upgrade gives a store of format 1 the journal's index, and so erases the events of the users who were deleted from it.
// Until it ends the store has the old format, and it can start again.
func upgrade(db *bolt.DB) error {
	err := db.Update(func(tx *bolt.Tx) error {
		_ = tx.DeleteBucket(placesBucket) // if there is one
		_, err := tx.CreateBucket(placesBucket)
		return err
	})
	for after, done := "", false; err == nil && !done; {
		err = db.Update(func(tx *bolt.Tx) error {
			entries := pageOf(tx, journalBucket, []byte(after))
			for _, entry := range entries {
				if err := (&transaction{Tx: tx}).index([]byte(entry.key), entry.value); err != nil {
					return err
				}
				after = entry.key
			}
			if done = entries == nil; done {
				return tx.Bucket(metaBucket).Put(formatKey, []byte(record.Format))
			}
			return nil
		})
	}
	return err
}
