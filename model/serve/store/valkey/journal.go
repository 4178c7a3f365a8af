package valkey

import (
	"context"
	"strconv"
	"time"

	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
)

// journalMembers is how many one command reads or removes, so that the server answers others in between.
const journalMembers = 256

func (s *remoteStore) Changes(ctx context.Context, after store.Cursor) (changes []store.Change, _ store.Cursor, err error) {
	const head = record.PlaceBytes + record.UserKeyBytes
	start := "[" + string(record.Place(store.Cursor{Millis: after.Millis, Serial: after.Serial + 1}))
	members, err := s.client.Do(ctx, s.client.B().Zrange().Key(journalKey).Min(start).Max("+").Bylex().Limit(0, journalMembers).Build()).AsStrSlice()
	for i := 0; i < len(members) && err == nil; i++ {
		if len(members[i]) < head {
			return nil, after, record.ErrDamaged
		}
		if after, err = record.CursorAt(members[i]); err == nil {
			changes, err = record.Changes(changes, after, members[i][head:])
		}
	}
	return changes, after, err
}

func (s *remoteStore) TrimJournal(ctx context.Context, before time.Time) error {
	arguments := []string{string(record.Place(store.Cursor{Millis: before.UnixMilli()})), strconv.Itoa(journalMembers)}
	for {
		if removed, err := trimScript.Exec(ctx, s.client, []string{journalKey}, arguments).AsInt64(); err != nil || removed < journalMembers {
			return err
		}
	}
}

// upgrade empties the stream that was the journal of format 1, and from which one user's events could not be taken. It erases those
// of the users who were deleted there. Every start does this, since a replica of an earlier release may have gone on writing.
func (s *remoteStore) upgrade(ctx context.Context) error {
	const entriesAtOnce = 32
	for {
		entries, err := s.client.Do(ctx, s.client.B().Xrange().Key(streamKey).Start("-").End("+").Count(entriesAtOnce).Build()).AsXRange()
		if len(entries) == 0 {
			return err
		}
		var arguments []string
		for _, entry := range entries {
			runs, err := record.Runs(entry.FieldValues["c"])
			if err != nil {
				return err
			}
			arguments = append(arguments, entry.ID, strconv.Itoa(len(runs)))
			for _, run := range runs {
				arguments = append(arguments, run.UserKey, run.Records, strconv.FormatBool(run.Deletes))
			}
		}
		if err := upgradeScript.Exec(ctx, s.client, []string{journalKey, streamKey, deletedKey}, arguments).Error(); err != nil {
			return err
		}
	}
}
