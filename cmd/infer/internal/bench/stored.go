package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve"
	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/embedded"
)

// Each event is posted alone, with an id, by one of so many writers.
const eventsPerSecond, writers = 5000, 256

// storedClient asks by user id, while writers post more events of the same users.
type storedClient struct {
	*httpClient
	folder  string
	store   store.Store
	whole   []model.Request // the caller's, which finish gives the posted events
	posted  [][]model.Event // of each user
	writing errgroup.Group
	started time.Time
	ending  atomic.Bool
}

func callByUser(connect func(address string) poster) func(context.Context, *model.Model, []model.Request) (client, error) {
	return func(ctx context.Context, m *model.Model, requests []model.Request) (_ client, err error) {
		c := &storedClient{whole: requests, posted: make([][]model.Event, len(requests))}
		if c.folder, err = os.MkdirTemp("", "infer-bench"); err != nil {
			return nil, err
		}
		if c.store, err = embedded.Open(c.folder); err != nil {
			return nil, errors.Join(err, os.RemoveAll(c.folder))
		}
		var events []store.Event
		byUser := make([]model.Request, len(requests))
		for user, request := range requests {
			requests[user].Now, byUser[user] = time.Time{}, model.Request{User: strconv.Itoa(user), Top: request.Top}
			for _, event := range request.History {
				events = append(events, store.Event{User: byUser[user].User, Item: event.Item, Time: event.Time})
			}
		}
		if _, err = c.store.Append(ctx, events); err == nil {
			c.httpClient, err = startServer(ctx, m, serve.Options{Store: c.store}, connect, byUser)
		}
		if err != nil {
			return nil, errors.Join(err, c.store.Close(), os.RemoveAll(c.folder))
		}
		c.started = time.Now()
		count := min(writers, len(requests))
		for writer := range count {
			c.writing.Go(func() error { return c.write(ctx, connect(c.address), writer, count) })
		}
		return c, nil
	}
}

// write posts every so many of the events, each when it is due. A writer that falls behind catches up.
func (c *storedClient) write(ctx context.Context, p poster, first, every int) (err error) {
	defer func() { err = errors.Join(err, p.Close()) }()
	var reply bytes.Buffer
	for turn := first; ; turn += every {
		if time.Sleep(time.Until(c.started.Add(time.Duration(turn) * time.Second / eventsPerSecond))); c.ending.Load() {
			return nil
		}
		user := turn % len(c.whole)
		history := c.whole[user].History
		event := model.Event{Item: history[turn%len(history)].Item, Time: history[len(history)-1].Time.Add(time.Duration(turn) * time.Second)}
		body := fmt.Appendf(nil, `{"events":[{"id":"%d","user":"%d","item":%q,"time":%d}]}`, turn, user, event.Item, event.Time.Unix())
		if err := postInto(ctx, p, 0, "/v1/events", body, &reply); err != nil {
			return err
		}
		c.posted[user] = append(c.posted[user], event)
	}
}

// finish asks for every user once more, so that the replies can be checked against all that was posted.
func (c *storedClient) finish(ctx context.Context, timed *result) ([]model.Reply, error) {
	c.ending.Store(true)
	elapsed := time.Since(c.started)
	err := c.writing.Wait()
	for user, events := range c.posted {
		c.whole[user].History = append(c.whole[user].History, events...)
		if timed.eventsPerSecond += float64(len(events)) / elapsed.Seconds(); err == nil {
			err = c.ask(ctx, 0, user)
		}
	}
	replies, stopErr := c.httpClient.finish(ctx, timed)
	return replies, errors.Join(err, stopErr, c.store.Close(), os.RemoveAll(c.folder))
}
