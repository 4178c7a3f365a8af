// Package record is the bytes that every store keeps. docs/events.md describes them.
package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/serve/store"
)

// Format is the version of the records, and of the keys that the stores put them under.
const Format = "2"

// OldFormat has the same records, and a journal from which no event can be erased. A store upgrades it.
const OldFormat = "1"

// CheckFormat refuses a store of an unknown version.
func CheckFormat(found string) error {
	if found == Format || found == OldFormat {
		return nil
	}
	if _, err := strconv.Atoi(found); err != nil {
		return ErrDamaged
	}
	return fmt.Errorf("it has format %s, and this release reads formats 1 to %s: upgrade the program", found, Format)
}

// ErrDamaged is the error of bytes that no release wrote.
var ErrDamaged = errors.New("the store is damaged")

const (
	secondsBytes = 5
	secondsBias  = 1 << (8*secondsBytes - 1)
	headBytes    = secondsBytes + 2
	keyBytes     = 8
)

// Seconds encodes a time so that later ones sort later.
func Seconds(to []byte, seconds int64) []byte {
	biased := uint64(seconds + secondsBias)
	return binary.BigEndian.AppendUint32(append(to, byte(biased>>32)), uint32(biased))
}

func appendHead(to []byte, seconds int64, item string) []byte {
	return append(binary.BigEndian.AppendUint16(Seconds(to, seconds), uint16(len(item))), item...)
}

// first reads the event that some records start with. Its texts are parts of theirs.
func first(records string) (event model.Event, rest string, whole bool) {
	if len(records) < headBytes {
		return event, "", false
	}
	seconds := int64(records[0])<<32 | int64(records[1])<<24 | int64(records[2])<<16 | int64(records[3])<<8 | int64(records[4])
	end := min(headBytes+(int(records[5])<<8|int(records[6])), len(records))
	nanoseconds, rest, hasTime := uvarint(records[end:])
	length, rest, hasAction := uvarint(rest)
	if !hasTime || !hasAction || length > uint64(len(rest)) {
		return event, "", false
	}
	return model.Event{Item: records[headBytes:end], Time: time.Unix(seconds-secondsBias, int64(nanoseconds)), Action: rest[:length]}, rest[length:], true
}

// Entry is an event, ready to be stored.
type Entry struct {
	User          string
	ID            []byte // a hash, or nil
	Event, Change []byte // for the history and for the journal
	head          int
}

// Second is the event's, as [Seconds] gives it.
func (e *Entry) Second() []byte { return e.Event[:secondsBytes] }

// Identity is the event's second and item.
func (e *Entry) Identity() []byte { return e.Event[:e.head] }

// Identity is that of [Entry.Identity] for an event that was read.
func Identity(event model.Event) string {
	return string(appendHead(nil, event.Time.Unix(), event.Item))
}

// Encode refuses events that a record cannot hold.
func Encode(events []store.Event) ([]Entry, error) {
	entries := make([]Entry, len(events))
	for i, event := range events {
		if err := check(event); err != nil {
			return nil, &model.FieldError{Field: fmt.Sprintf("events[%d]", i), Message: err.Error()}
		}
		seconds, e := event.Time.Unix(), &entries[i]
		e.User, e.head = event.User, headBytes+len(event.Item)
		e.Event = binary.AppendUvarint(appendHead(make([]byte, 0, e.head+len(event.Action)+7+keyBytes), seconds, event.Item), uint64(event.Time.Nanosecond()))
		e.Event = append(binary.AppendUvarint(e.Event, uint64(len(event.Action))), event.Action...)
		e.Change = binary.BigEndian.AppendUint64(e.Event, learnt.Identity(event.User, event.Item, seconds))
		if event.ID != "" {
			digest := sha256.Sum256([]byte(event.ID))
			e.ID = digest[:keyBytes] // enough, since only one user's are compared
		}
	}
	return entries, nil
}

// ByUser divides entries among their users, and keeps each one's in order.
func ByUser(entries []Entry) (users [][]Entry) {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.User, b.User) })
	for first, i := 0, 1; i <= len(entries); i++ {
		if i == len(entries) || entries[i].User != entries[first].User {
			users, first = append(users, entries[first:i:i]), i
		}
	}
	return users
}

func check(event store.Event) error {
	switch seconds := event.Time.Unix(); {
	case event.User == "" || event.Item == "":
		return errors.New("it needs a user and an item")
	case max(len(event.User), len(event.Item), len(event.Action), len(event.ID)) > store.MaxText:
		return fmt.Errorf("user %.40q has an event of item %.40q with a text of more than %d bytes", event.User, event.Item, store.MaxText)
	case event.Time.IsZero() || seconds < -secondsBias || seconds >= secondsBias:
		return errors.New("its time is missing or out of range")
	}
	return nil
}

// ChunkEvents is the size of a history's chunks, which are all full but the last. So appending
// costs the same at any length, and reading takes few values. The Valkey store's script knows it too.
const ChunkEvents = 64

// Events appends the events of a chunk: their number, and then their records. Their texts are parts of the chunk.
func Events(to []model.Event, chunk string) ([]model.Event, error) {
	if chunk == "" {
		return nil, ErrDamaged
	}
	records, length := chunk[1:], len(to)+int(chunk[0])
	for records != "" {
		event, rest, whole := first(records)
		if !whole {
			return nil, ErrDamaged
		}
		to, records = append(to, event), rest
	}
	if len(to) != length {
		return nil, ErrDamaged
	}
	return to, nil
}

func uvarint(text string) (value uint64, rest string, whole bool) {
	if text != "" && text[0] < 0x80 {
		return uint64(text[0]), text[1:], true
	}
	value, read := binary.Uvarint([]byte(text[:min(len(text), binary.MaxVarintLen64)]))
	return value, text[max(read, 0):], read > 0
}

// Visit gives each of a user's events to a visitor of [store.Store.Each].
func Visit(user string, events []model.Event, visit func(store.Event) error) error {
	for _, event := range events {
		if err := visit(store.Event{User: user, Item: event.Item, Time: event.Time, Action: event.Action}); err != nil {
			return err
		}
	}
	return nil
}
