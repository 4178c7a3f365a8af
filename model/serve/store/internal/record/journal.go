package record

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/serve/store"
)

// The sizes of a [UserKey] and of a [Place].
const (
	UserKeyBytes = keyBytes
	PlaceBytes   = 16
)

// UserKey stands for a user in the journal's index, and once deleted.
func UserKey(user string) []byte { return binary.BigEndian.AppendUint64(nil, keyed.Hash(user)) }

// Deletion is the change that deletes a user.
func Deletion(userKey []byte) []byte {
	return slices.Concat(appendHead(nil, 0, ""), []byte{0, 0}, userKey)
}

// Place encodes a cursor so that later ones sort later.
func Place(at store.Cursor) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(max(at.Millis, 0))), at.Serial)
}

// CursorAt reads the place that a text starts with.
func CursorAt(text string) (at store.Cursor, err error) {
	if _, err := binary.Decode([]byte(text[:min(len(text), PlaceBytes)]), binary.BigEndian, &at); err != nil {
		return at, ErrDamaged
	}
	return at, nil
}

func firstChange(records string) (change store.Change, rest string, err error) {
	event, rest, whole := first(records)
	if !whole || len(rest) < keyBytes {
		return change, "", ErrDamaged
	}
	return store.Change{Item: event.Item, Action: event.Action, Time: event.Time.Unix(), Key: binary.BigEndian.Uint64([]byte(rest[:keyBytes]))}, rest[keyBytes:], nil
}

// Changes appends the changes that lie at one place of the journal.
func Changes(to []store.Change, at store.Cursor, records string) ([]store.Change, error) {
	for records != "" {
		change, rest, err := firstChange(records)
		if err != nil {
			return nil, err
		}
		change.Stored = at.Millis / 1000
		to, records = append(to, change), rest
	}
	return to, nil
}

// Run is some changes in a row that are all events of one user, or else one deletion.
type Run struct {
	UserKey, Records string
	Deletes          bool
}

// Runs divides the changes that lie at one place of the journal.
func Runs(records string) (runs []Run, err error) {
	for at, start := 0, 0; at < len(records); {
		change, rest, err := firstChange(records[at:])
		if err != nil {
			return nil, err
		}
		user, deletes := change.Key, change.Item == ""
		if !deletes {
			user = learnt.Owner(change.Key, change.Item, change.Time)
		}
		key := string(binary.BigEndian.AppendUint64(nil, user))
		if last := len(runs) - 1; last < 0 || deletes || runs[last].Deletes || runs[last].UserKey != key {
			runs, start = append(runs, Run{UserKey: key, Deletes: deletes}), at
		}
		at = len(records) - len(rest)
		runs[len(runs)-1].Records = records[start:at]
	}
	return runs, nil
}

// Expire finds the users who have events from before a time's second, and gives them to remove in small batches. It sums what that returns.
func Expire(ctx context.Context, from store.Store, before time.Time, remove func(users []string) (int, error)) (removed int, err error) {
	const batch = 128
	var users []string
	flush := func() error {
		more, err := remove(users)
		removed, users = removed+more, nil
		return err
	}
	err = from.Each(ctx, func(event store.Event) (err error) {
		if event.Time.Unix() >= before.Unix() || len(users) > 0 && users[len(users)-1] == event.User {
			return nil
		}
		if len(users) == batch {
			err = flush()
		}
		users = append(users, event.User)
		return err
	})
	if err == nil && users != nil {
		err = flush()
	}
	return removed, err
}
