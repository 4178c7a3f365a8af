// Package store is where a server keeps its users' events.
//
// It has only the interface. Package embedded keeps events in a folder, for one process, and package
// valkey in Valkey or Redis, for many replicas. A program links the database of the one that it imports.
// Give either to package serve as Options.Store, which checks events before it appends them.
//
// A store has two views of its events. Each user has a history. The journal lists what has changed, in
// order and with only hashes of users' ids, and is how every replica keeps its trend counts and its cache up to date.
package store

import (
	"context"
	"time"

	"github.com/transducer/transducer/model"
)

// MaxText is the most bytes in each text of an [Event].
const MaxText = 1024

// Event is one thing that a user did.
type Event struct {
	// ID is optional. An event is not stored if its user has one with the same ID, so a retry is harmless.
	// Nor is one with an ID that happened before the second in which its user was deleted.
	ID         string
	User, Item string
	Time       time.Time
	Action     string // optional
}

// Store is safe for concurrent use. A change is durable once its call has returned nil, and is made whole or
// not at all. After an error it may have been made, as when the reply of a database is lost.
type Store interface {
	// Append stores events, and counts those that were not repeats by their ID.
	Append(ctx context.Context, events []Event) (added int, err error)
	// Merge stores those of one log's events that are missing, and counts them. Events are compared by user, item and second,
	// so all equal ones must come in one call. Those from before their user was deleted are left out. See [Load].
	Merge(ctx context.Context, events []Event) (added int, err error)
	// History returns the events of a user that were stored last, at most limit and in
	// the order of storing, and how many the user has in all. An unknown user has none.
	History(ctx context.Context, user string, limit int) (events []model.Event, total int, err error)
	// Delete removes a user's events and their IDs, from the journal too. The user need not exist.
	Delete(ctx context.Context, user string) error
	// Each visits every event once, without its ID, until visit fails. A user's events come together, in the
	// order of storing. It may miss those that are stored or deleted meanwhile.
	Each(ctx context.Context, visit func(Event) error) error
	// Changes returns the next part of the journal, and the cursor to go on from. A part has at least 64 changes, unless it is the last.
	Changes(ctx context.Context, after Cursor) ([]Change, Cursor, error)
	Close() error
}

// Expirer is a [Store] that can remove what is old, as both of ours can. Each call works in small steps, and may be stopped between them.
type Expirer interface {
	// TrimJournal removes the changes that were made before a time. Histories stay as they are.
	TrimJournal(ctx context.Context, before time.Time) error
	// Expire removes from histories the events that happened before a time's second, and counts them.
	// A user's IDs go with the last event. It reads the whole store.
	Expire(ctx context.Context, before time.Time) (removed int, err error)
}

// Cursor is a place in the journal. The zero Cursor is its start, and one with only Millis is about that time.
type Cursor struct {
	Millis int64 // since 1970, by the store's clock
	Serial uint64
}

// Change is an entry of the journal: a stored event or, if Item is empty, a deleted user.
type Change struct {
	Item, Action string
	Time, Stored int64 // when the event happened, and when the change was made, in Unix seconds
	// Key is a hash of an event's user, item and time, by which a model tells whether it has counted it; or a hash of the user.
	Key uint64
}
