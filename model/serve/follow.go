package serve

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/learnt"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/model/serve/store"
)

const (
	// clockSlack allows for a store whose clock is behind this machine's.
	clockSlack = 10 * time.Minute
	// fewChanges is less than any part of the journal but its last.
	fewChanges = 64
	// refreshShare bounds the share of one core that goes to laying new counts over a large catalogue.
	refreshShare = 0.1
	// uncountShare likewise bounds that of counting afresh, which deletions call for.
	uncountShare = 0.02
)

// journal is how far the server has read the store's deletions.
type journal struct {
	cursor    store.Cursor
	down      bool
	deletions atomic.Int64 // read so far
}

// liveCounts are a model file's trend counts, with the stored events that the file has not counted.
type liveCounts struct {
	sync.Mutex
	countState
}

type countState struct {
	deletions int64               // of the journal's, those that came before its start
	contents  *modelfile.Contents // of the file
	cursor    store.Cursor
	counted   *learnt.Matcher
	running   *blend.Running
	added     int // to the file's
	served    int // of those, or −1 if the model has other counts
	rest      time.Time
}

func (s *Server) startFollowing(ctx context.Context) {
	s.journal.cursor.Millis = time.Now().Add(-clockSlack).UnixMilli()
	s.follow(ctx)
	interval := DefaultOptions().Refresh
	if s.options.Refresh > 0 {
		interval = min(interval, s.options.Refresh)
	}
	s.every(interval, func() { s.follow(s.running) })
	var rest time.Time
	s.every(interval, func() {
		if started := time.Now(); started.After(rest) {
			for _, m := range s.models {
				s.uncount(s.running, m)
			}
			rest = started.Add(time.Duration(float64(time.Since(started)) / uncountShare))
		}
	})
}

// follow brings the caches and the counts up to date with what every replica has stored.
func (s *Server) follow(ctx context.Context) {
	err := s.readJournal(ctx, &s.journal.cursor, func(changes []store.Change) {
		var users []uint64
		for _, change := range changes {
			if change.Item == "" {
				users = append(users, change.Key)
			}
		}
		if users != nil {
			s.forget(users...)
			s.journal.deletions.Add(int64(len(users)))
		}
	})
	for _, m := range s.models {
		if err == nil {
			err = s.recount(ctx, m)
		}
	}
	switch {
	case ctx.Err() != nil:
	case err != nil:
		if s.metrics.store.up.Set(0); !s.journal.down {
			s.options.Logger.Error(err.Error())
		}
	default:
		if s.metrics.store.up.Set(1); s.journal.down {
			s.options.Logger.Info("the event store is back")
		}
	}
	s.journal.down = err != nil
}

// readJournal moves a cursor to the journal's end. Reading is far faster than storing, so it gets there.
func (s *Server) readJournal(ctx context.Context, cursor *store.Cursor, visit func([]store.Change)) error {
	for {
		var changes []store.Change
		var next store.Cursor
		err := s.useStore(ctx, "changes", func(ctx context.Context) (err error) {
			changes, next, err = s.options.Store.Changes(ctx, *cursor)
			return err
		})
		if err != nil {
			return err
		}
		visit(changes)
		if *cursor = next; len(changes) < fewChanges {
			return nil
		}
	}
}

// forget drops users, by the hashes of their ids, from every cache.
func (s *Server) forget(users ...uint64) {
	for _, m := range s.models {
		for _, part := range m.parts() {
			inside.Forget(part.model, users)
		}
	}
}

// recount adds the store's new events to a model's trend counts. After a reload it starts again from the new file's.
func (s *Server) recount(ctx context.Context, m *served) error {
	if s.options.Store == nil || s.options.Refresh < 0 {
		return nil
	}
	c := &m.counts
	c.Lock()
	defer c.Unlock()
	if contents := inside.Contents(m.model); contents != c.contents {
		c.countState = s.startCounting(contents)
		m.metrics.counted.Set(0)
	}
	if c.running == nil || time.Now().Before(c.rest) {
		return nil
	}
	err := s.readJournal(ctx, &c.cursor, func(changes []store.Change) { m.metrics.unknownInEvents.Add(float64(c.add(changes))) })
	if err != nil || c.served == c.added {
		return err
	}
	started := time.Now()
	inside.Recount(m.model, c.contents, c.running.Counts())
	c.served, c.rest = c.added, started.Add(max(time.Duration(float64(time.Since(started))/refreshShare), s.options.Refresh-time.Second))
	m.metrics.counted.Set(float64(c.served))
	return nil
}

// uncount takes deleted users' events out of a model's counts, by counting what the journal has left. So a
// replica that was running agrees with one that starts later. The counts that are served move on meanwhile.
func (s *Server) uncount(ctx context.Context, m *served) {
	c := &m.counts
	c.Lock()
	contents, isStale := c.contents, c.running != nil && c.deletions != s.journal.deletions.Load()
	c.Unlock()
	if !isStale {
		return
	}
	afresh := s.startCounting(contents)
	if s.readJournal(ctx, &afresh.cursor, func(changes []store.Change) { afresh.add(changes) }) != nil {
		return // follow reports it
	}
	c.Lock()
	defer c.Unlock()
	if afresh.served = -1; c.contents == contents {
		c.countState = afresh
	}
}

// startCounting leaves running nil for a model whose counts cannot move.
func (s *Server) startCounting(contents *modelfile.Contents) countState {
	c := countState{deletions: s.journal.deletions.Load(), contents: contents}
	if first, moves := firstUncounted(contents); moves {
		c.counted, c.running = cmp.Or(contents.Counted, contents.Learnt).Matcher(), blend.NewRunning(contents.Blend.Counts)
		c.cursor.Millis = first.UnixMilli()
	}
	return c
}

// firstUncounted is the earliest that an event can have been stored and be newer than a model's counts.
// A model without times cannot tell which events it has.
func firstUncounted(contents *modelfile.Contents) (first time.Time, moves bool) {
	if contents.Blend == nil || !contents.Timed {
		return first, false
	}
	return time.Unix(contents.Blend.Counts.Time, 0).Add(-maxAhead - clockSlack), true
}

func (c *countState) add(changes []store.Change) (unknown int) {
	through := c.contents.Blend.Counts.Time
	for _, change := range changes {
		if change.Item == "" || c.counted.Match(change.Key, change.Time) || !c.contents.Actions.Named(change.Action).Predicted {
			continue
		}
		// The training log reached past this event's arrival. It has the event under a time of its own, or left it out on purpose.
		if change.Time <= through && change.Stored < through {
			continue
		}
		item, known := c.contents.Vocabulary.Find(change.Item)
		if !known {
			unknown++
			continue
		}
		c.running.Add(blend.Event{Item: item, Time: min(change.Time, change.Stored)}) // a clock that is ahead must not age the others
		c.added++
	}
	return unknown
}
