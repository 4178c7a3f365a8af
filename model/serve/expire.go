package serve

import (
	"context"
	"fmt"
	"time"

	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/serve/store"
)

// sweepInterval is how often to remove what is kept for so long. An event's sweep reads the whole store.
func sweepInterval(kept time.Duration) time.Duration {
	return min(max(kept/100, time.Millisecond), 24*time.Hour)
}

// startExpiring sweeps at once too, or a server that is often restarted never would.
func (s *Server) startExpiring(expirer store.Expirer) {
	repeat := func(kept time.Duration, sweep func(context.Context, store.Expirer) error) {
		chore := func() {
			started := time.Now()
			if err := s.usedStore("expire", started, sweep(s.running, expirer)); err != nil && s.running.Err() == nil {
				s.options.Logger.Error(fmt.Sprintf("old events could not be removed, and stay until the next try: %v", err))
			}
		}
		s.chores.Go(chore)
		s.every(sweepInterval(kept), chore)
	}
	if s.options.KeepJournal > 0 {
		repeat(s.options.KeepJournal, s.trimJournal)
	}
	if s.options.KeepEvents > 0 {
		repeat(s.options.KeepEvents, s.expireEvents)
	}
}

// trimJournal keeps what any of the models would read after a restart, and more for the older ones of other replicas or of a rollback.
func (s *Server) trimJournal(ctx context.Context, from store.Expirer) error {
	needed := time.Now()
	for _, m := range s.models {
		if first, reads := firstUncounted(inside.Contents(m.model)); reads && first.Before(needed) {
			needed = first
		}
	}
	return from.TrimJournal(ctx, needed.Add(-s.options.KeepJournal))
}

func (s *Server) expireEvents(ctx context.Context, from store.Expirer) error {
	before := time.Now().Add(-s.options.KeepEvents)
	if err := from.TrimJournal(ctx, before); err != nil {
		return err
	}
	removed, err := from.Expire(ctx, before)
	if s.metrics.store.expired.Add(float64(removed)); removed > 0 {
		s.options.Logger.Info(fmt.Sprintf("removed %d events from before %s", removed, before.UTC().Format(time.RFC3339)))
	}
	return err
}
