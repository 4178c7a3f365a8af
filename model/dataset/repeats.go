package dataset

import (
	"fmt"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// watchedUsers bounds the lists that are kept: repeating is a habit of a whole export.
const watchedUsers = 4096

// repeats finds a log whose rows each hold the user's history so far, as those made for training a ranker do.
// Reading it would count an event once for each later row.
type repeats struct {
	lastLists        map[string][]uint64 // of each watched user, as hashes of the events
	laterRows        int                 // that follow another of their user
	repeating        int                 // among those
	certain, baskets bool
	example          string
	// watched is set once no user can join them. Parts that wait for their turn then keep no list of any other.
	watched atomic.Pointer[map[string]bool]
}

// itemLists are the rows of a part whose item is a list.
type itemLists struct {
	users  scan.Texts
	rows   []listRow
	hashes []uint64 // of their events
}

type listRow struct {
	record, events int
	timed          bool
}

var listSeed = maphash.MakeSeed()

func (r *partReader) noteList(fields []schema.Field, record int) {
	l, lists := r.layout, &r.lists
	isList := func(column int) bool { return column != schema.Absent && column < l.Width && fields[column].IsList }
	if watched := r.watched.Load(); isList(l.User) || watched != nil && !(*watched)[string(l.Cell(r.cells, l.User))] {
		return
	}
	timed := isList(l.Time)
	for i, item := range fields[l.Item].Values {
		hash := maphash.Bytes(listSeed, item)
		if timed {
			hash = 31*hash + maphash.Bytes(listSeed, fields[l.Time].Values[i])
		}
		lists.hashes = append(lists.hashes, hash)
	}
	lists.users.Add(l.Cell(r.cells, l.User))
	lists.rows = append(lists.rows, listRow{record, len(fields[l.Item].Values), timed})
}

// add takes the lists of the log's next part.
func (w *repeats) add(lists *itemLists, path string, l *schema.Layout) {
	hashes := lists.hashes
	for i, row := range lists.rows {
		w.watch(lists.users.At(i), hashes[:row.events], row, path, l)
		hashes = hashes[row.events:]
	}
	if len(w.lastLists) == watchedUsers && w.watched.Load() == nil {
		users := make(map[string]bool, watchedUsers)
		for user := range w.lastLists {
			users[user] = true
		}
		w.watched.Store(&users)
	}
}

func (w *repeats) watch(user []byte, list []uint64, row listRow, path string, l *schema.Layout) {
	if w.lastLists == nil {
		w.lastLists = map[string][]uint64{}
	}
	last, watched := w.lastLists[string(user)]
	if !watched && len(w.lastLists) == watchedUsers {
		return
	}
	if w.lastLists[string(user)] = slices.Clone(list); !watched || max(len(list), len(last)) < 2 {
		return
	}
	w.laterRows++
	// A basket may be bought again, but an event with its own time happens once.
	w.baskets = !row.timed && l.MayHoldBaskets()
	if !continues(list, last) && !continues(last, list) || w.baskets && slices.Equal(list, last) {
		return
	}
	if w.repeating++; w.example == "" {
		w.example = fmt.Sprintf("%s: %s %d: the list in column %s repeats that of an earlier %[2]s of the user %[5]s", path, l.Record, row.record, l.Name(l.Item), scan.Excerpt(user))
	}
	w.certain = w.certain || row.timed && min(len(list), len(last)) > 1
}

// continues reports whether a list starts with an earlier one, or is that window moved on by one event.
func continues(list, earlier []uint64) bool {
	n := len(earlier)
	return len(list) >= n && slices.Equal(list[:n], earlier) || len(list) == n && n > 2 && slices.Equal(list[:n-1], earlier[1:])
}

func (w *repeats) err() error {
	if !w.certain && (2*w.repeating <= w.laterRows || w.baskets && w.repeating < 2) {
		return nil
	}
	return fmt.Errorf("%s, so its events would count again for each row; keep one history for each user, or name the column that has each row's new item with Options.Item", w.example)
}
