package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// A batch ends at the first of these limits. With maxBatchesAhead they bound the memory, whatever the log's size.
const (
	maxBatchUsers   = 4096
	maxBatchEvents  = 1 << 18
	maxBatchItems   = 1 << 17 // in its replies
	maxBatchesAhead = 8
)

// userBatch is some users on their way from the log to the output.
type userBatch struct {
	users    []userHistory
	before   int // the users of earlier batches
	replies  []model.Reply
	write    func() error
	answered chan struct{}
}

// users writes a reply for each user of a log, in order. Several batches are under way at once, so that the device
// works while other cores make requests and encode replies.
func (a answerer) users(ctx context.Context, source *histories, top int, output replyWriter, console *console) error {
	group, ctx := errgroup.WithContext(ctx)
	batches := make(chan *userBatch, min(runtime.GOMAXPROCS(0), maxBatchesAhead))
	group.Go(func() error {
		defer close(batches)
		before := 0
		for users := range source.batches(min(maxBatchUsers, max(maxBatchItems/top, 1)), maxBatchEvents) {
			batch := &userBatch{users: users, before: before, answered: make(chan struct{})}
			select {
			case batches <- batch:
				group.Go(func() error { return batch.answer(ctx, a, source, output) })
			case <-ctx.Done():
				return ctx.Err()
			}
			before += len(users)
		}
		return nil
	})
	var failures tally
	progress := newUserMeter(len(source.log.Users), console)
	group.Go(func() error {
		defer progress.clear()
		for batch := range batches {
			select {
			case <-batch.answered:
			case <-ctx.Done():
				return ctx.Err()
			}
			progress.clear()
			if err := batch.write(); err != nil {
				return err
			}
			failures.add(batch.replies)
			progress.update(batch.users[len(batch.users)-1].user + 1)
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	source.noteLosses(console)
	console.notef("answered %d users, took %s", failures.replies-failures.failed, time.Since(progress.start).Round(redrawInterval))
	return failures.err("--logs")
}

func (b *userBatch) answer(ctx context.Context, answer answerer, source *histories, output replyWriter) (err error) {
	memory := spareRequests.Get().(*requestMemory)
	if b.replies, err = answer(ctx, source.requests(b.users, memory)); err != nil {
		return err
	}
	spareRequests.Put(memory)
	for i := range b.replies {
		b.replies[i].Line = b.before + i + 1
	}
	b.write = output.encode(b.replies)
	close(b.answered)
	return nil
}

// batches cuts the users into runs of at most so many, each of which ends once it has so many events.
func (h *histories) batches(maxUsers, maxEvents int) func(func([]userHistory) bool) {
	return func(yield func([]userHistory) bool) {
		var users []userHistory
		events := 0
		for user := range h.all {
			users, events = append(users, user), events+len(user.Items)
			if len(users) < maxUsers && events < maxEvents {
				continue
			}
			if !yield(users) {
				return
			}
			users, events = nil, 0
		}
		if users != nil {
			yield(users)
		}
	}
}

// requestMemory serves one batch after another. Its events are most of what a run would allocate.
type requestMemory struct {
	requests []model.Request
	events   []model.Event
}

var spareRequests = sync.Pool{New: func() any { return new(requestMemory) }}

// requests are those that infer histories prints for the users.
func (h *histories) requests(users []userHistory, memory *requestMemory) []model.Request {
	total := 0
	for _, user := range users {
		total += len(user.Items)
	}
	memory.requests, memory.events = number.Resized(memory.requests, len(users)), number.Resized(memory.events, total)
	requests, events := memory.requests, memory.events
	for i, user := range users {
		count := len(user.Items)
		requests[i], events = model.Request{User: h.log.Users[user.user], History: events[:count:count]}, events[count:]
		if fillEvents(requests[i].History, h.log, user.History); h.log.Timed {
			requests[i].Now = time.Unix(h.now, 0)
		}
	}
	return requests
}

func fillEvents(events []model.Event, log *dataset.Log, history dataset.History) {
	for i, item := range history.Items {
		if events[i] = (model.Event{Item: log.Items[item]}); log.Timed {
			events[i].Time = time.Unix(history.Times[i], 0)
		}
		if history.Actions != nil {
			events[i].Action = log.Actions[history.Actions[i]]
		}
	}
}

// userMeter shows how many users have their replies, as [meter] shows training.
type userMeter struct {
	*meter
	users int
}

func newUserMeter(users int, console *console) userMeter { return userMeter{newMeter(console), users} }

func (m userMeter) update(done int) {
	if m.bar == nil && !m.due() { // a bar was cleared for the batch's notes, and comes back at once
		return
	}
	spent := m.now().Sub(m.start).Seconds()
	left := time.Duration(spent * float64(m.users-done) / float64(done) * float64(time.Second))
	m.show(done, m.users, fmt.Sprintf("%d of %d users, %.0f users/s, %s left", done, m.users, float64(done)/spent, left.Round(time.Second)))
}
