package serve

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

const (
	// quietTime is how long connections must all have gone unused before a stopping server closes them.
	quietTime = time.Second
	// The listener's backlog counts as empty after some waits in vain, since on a busy machine one can
	// expire before it has looked, or after backlogTime in all.
	backlogMisses, backlogWait, backlogTime = 3, 5 * time.Millisecond, 500 * time.Millisecond
)

// connections is a listener that lets a server stop without resetting a request. [http.Server.Shutdown]
// alone resets two kinds: those on their way over a kept connection, and those in the listener's backlog.
type connections struct {
	net.Listener
	open    atomic.Int64
	closed  atomic.Bool // the listener
	changed chan struct{}
	backlog []net.Conn
}

type deadliner interface{ SetDeadline(time.Time) error }

func newConnections(listener net.Listener) *connections {
	return &connections{Listener: listener, changed: make(chan struct{}, 1)}
}

// stopAccepting makes Accept return the backlog, and then fail.
func (c *connections) stopAccepting() {
	if listener, can := c.Listener.(deadliner); !can || listener.SetDeadline(time.Unix(1, 0)) != nil {
		_ = c.Close() // Accept reports it
	}
}

func (c *connections) Accept() (net.Conn, error) {
	if !c.closed.Load() {
		connection, err := c.Listener.Accept()
		listener, can := c.Listener.(deadliner)
		if !can || !errors.Is(err, os.ErrDeadlineExceeded) {
			return connection, err
		}
		c.takeBacklog(listener)
	}
	if len(c.backlog) == 0 {
		return nil, net.ErrClosed
	}
	connection := c.backlog[0]
	c.backlog = c.backlog[1:]
	return connection, nil
}

// takeBacklog closes the listener before any of the backlog is served, so that those clients do not come back with more.
func (c *connections) takeBacklog(listener deadliner) {
	for misses, end := 0, time.Now().Add(backlogTime); misses < backlogMisses && time.Now().Before(end); {
		_ = listener.SetDeadline(time.Now().Add(backlogWait)) // it took one already
		if connection, err := c.Listener.Accept(); err != nil {
			misses++
		} else {
			misses, c.backlog = 0, append(c.backlog, connection)
		}
	}
	_ = c.Close() // the backlog is to be served regardless
}

func (c *connections) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	return c.Listener.Close()
}

// dismissing tells each client to close its connection, once it could not open another.
func (c *connections) dismissing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.closed.Load() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

func (c *connections) track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		c.open.Add(1)
	case http.StateClosed:
		c.open.Add(-1)
	}
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// awaitQuiet returns when every connection is closed, or none has begun or ended a request for quietTime.
func (c *connections) awaitQuiet(ctx context.Context) {
	for c.open.Load() > 0 {
		select {
		case <-c.changed:
		case <-time.After(quietTime):
			return
		case <-ctx.Done():
			return
		}
	}
}
